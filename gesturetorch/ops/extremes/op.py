"""The op behind dilation and erosion.

Every back end has one function, ``extremes(maps, reach, smallest)``, for contiguous ``(B, H, W)``
bytes that are not empty. Each doubles the span that a pixel covers, so that a side of ``k`` takes
``log2(k)`` steps.
"""

import torch
from torch import Tensor

from gesturetorch.ops.registry import back_end, register_op


def window_extremes(maps: Tensor, reach: list[int], smallest: bool) -> Tensor:
    """The maximum, or the minimum, around each pixel. Pixels outside the image are ignored.

    Args:
        maps: ``(B, H, W)`` ``uint8``.
        reach: How far the window extends to the left, right, top and bottom of its pixel.
    """
    return _op(maps, reach, smallest)


def _output(maps: Tensor, reach: list[int], smallest: bool) -> Tensor:
    return torch.empty_like(maps, memory_format=torch.contiguous_format)


def _dispatch(maps: Tensor, reach: list[int], smallest: bool) -> Tensor:
    _, height, width = maps.shape
    reach = [min(r, side) for r, side in zip(reach, (width, width, height, height), strict=True)]
    extremes = back_end(__package__, maps.device).extremes
    return extremes(maps.contiguous(), reach, smallest)


_op = register_op(
    "window_extremes", "(Tensor maps, int[] reach, bool smallest) -> Tensor", _dispatch, _output
)
