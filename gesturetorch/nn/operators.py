"""Stateless functions as modules. Each takes its function's options, with the same defaults."""

from collections.abc import Callable
from inspect import signature
from typing import Any, ClassVar

from torch import Tensor, nn

from gesturetorch import ops
from gesturetorch.recognition.svm import squared_hinge_loss


class Operator(nn.Module):
    """Calls ``function`` on ``inputs`` tensors, with the options that it was built with."""

    function: ClassVar[Callable[..., Tensor]]
    inputs: ClassVar[int] = 1

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        bound = signature(type(self).function).bind(*[None] * self.inputs, *args, **kwargs)
        self.options = dict(list(bound.arguments.items())[self.inputs :])

    def forward(self, *tensors: Tensor, **named: Tensor) -> Tensor:
        return type(self).function(*tensors, **named, **self.options)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.options.items())


class RGBToGray(Operator):
    """:func:`gesturetorch.ops.rgb_to_gray`."""

    function = staticmethod(ops.rgb_to_gray)


class RGBToHSV(Operator):
    """:func:`gesturetorch.ops.rgb_to_hsv`."""

    function = staticmethod(ops.rgb_to_hsv)


class RGBToYCbCr(Operator):
    """:func:`gesturetorch.ops.rgb_to_ycbcr`."""

    function = staticmethod(ops.rgb_to_ycbcr)


class SkinDistance(Operator):
    """:func:`gesturetorch.ops.skin_distance`."""

    function = staticmethod(ops.skin_distance)


class SkinScore(Operator):
    """:func:`gesturetorch.ops.skin_score`."""

    function = staticmethod(ops.skin_score)


class SkinEllipse(Operator):
    """:func:`gesturetorch.ops.skin_ellipse`."""

    function = staticmethod(ops.skin_ellipse)


class SkinHSV(Operator):
    """:func:`gesturetorch.ops.skin_hsv`."""

    function = staticmethod(ops.skin_hsv)


class HOG(Operator):
    """:func:`gesturetorch.ops.hog`."""

    function = staticmethod(ops.hog)


class HOGCells(Operator):
    """:func:`gesturetorch.ops.hog_cells`."""

    function = staticmethod(ops.hog_cells)


class HOGBlocks(Operator):
    """:func:`gesturetorch.ops.hog_blocks`."""

    function = staticmethod(ops.hog_blocks)


class HuMoments(Operator):
    """:func:`gesturetorch.ops.hu_moments`."""

    function = staticmethod(ops.hu_moments)


class Dilate(Operator):
    """:func:`gesturetorch.ops.dilate`."""

    function = staticmethod(ops.dilate)


class Erode(Operator):
    """:func:`gesturetorch.ops.erode`."""

    function = staticmethod(ops.erode)


class Closing(Operator):
    """:func:`gesturetorch.ops.closing`."""

    function = staticmethod(ops.closing)


class Opening(Operator):
    """:func:`gesturetorch.ops.opening`."""

    function = staticmethod(ops.opening)


class Median(Operator):
    """:func:`gesturetorch.ops.median`."""

    function = staticmethod(ops.median)


class ConnectedComponents(Operator):
    """:func:`gesturetorch.ops.connected_components`."""

    function = staticmethod(ops.connected_components)


class LargestComponent(Operator):
    """:func:`gesturetorch.ops.largest_component`."""

    function = staticmethod(ops.largest_component)


class FillHoles(Operator):
    """:func:`gesturetorch.ops.fill_holes`."""

    function = staticmethod(ops.fill_holes)


class MaskBoxes(Operator):
    """:func:`gesturetorch.ops.mask_boxes`."""

    function = staticmethod(ops.mask_boxes)


class DistanceTransform(Operator):
    """:func:`gesturetorch.ops.distance_transform`."""

    function = staticmethod(ops.distance_transform)


class GeodesicDistance(Operator):
    """:func:`gesturetorch.ops.geodesic_distance`."""

    function = staticmethod(ops.geodesic_distance)
    inputs = 2


class MinCut(Operator):
    """:func:`gesturetorch.ops.min_cut`."""

    function = staticmethod(ops.min_cut)
    inputs = 2


class SVMLoss(Operator):
    """:func:`gesturetorch.recognition.squared_hinge_loss`."""

    function = staticmethod(squared_hinge_loss)
    inputs = 2
