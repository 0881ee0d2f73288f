"""The labelling op, and the mask filters built on it.

Every back end has one function, ``label(masks, diagonal)``, from contiguous ``(B, H, W)`` masks
that are not empty to ``int32`` labels.
"""

from functools import partial
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.checks import check_choice, check_masks, check_tensor
from gesturetorch.ops.chunks import map_chunks
from gesturetorch.ops.devices import compute_device, uses_cpu_kernels
from gesturetorch.ops.registry import register_op


def connected_components(masks: Tensor, connectivity: int = 8) -> Tensor:
    """Number the connected regions of each mask.

    Args:
        masks: ``(..., H, W)`` ``bool``.
        connectivity: 8 if pixels that touch at a corner are joined, and otherwise 4.

    Returns:
        ``(..., H, W)`` ``int32``: 0 for the background, and 1 to n for an image's regions, in the
        raster order of their first pixels.

    Example:
        >>> connected_components(torch.tensor([[True, False, True, True]]))
        tensor([[1, 0, 2, 2]], dtype=torch.int32)
    """
    height, width = check_masks(masks).shape[-2:]
    check_choice(connectivity, "connectivity", (4, 8))
    if height * width >= 1 << 31:
        raise ValueError(f"a mask must have under 2³¹ pixels, not {width}×{height}")
    return _op(masks.to(compute_device(masks.device)), connectivity == 8).to(masks.device)


def component_areas(labels: Tensor) -> Tensor:
    """The area of each pixel's component, and 0 for the background.

    Args:
        labels: ``(..., H, W)`` from :func:`connected_components`.

    Returns:
        ``(..., H, W)`` ``int32``, so that ``component_areas(labels) >= 50`` drops the specks.
    """
    if check_tensor(labels, "labels", "... H W").dtype not in (torch.int32, torch.int64):
        raise TypeError(f"labels must be integers from connected_components, not {labels.dtype}")

    def areas(chunk: Tensor) -> Tensor:
        index = chunk.flatten(1).long()
        return _area_table(index).gather(1, index).view(chunk.shape)

    return map_chunks(areas, labels, 2, 16)


def largest_component(masks: Tensor, connectivity: int = 8) -> Tensor:
    """Each ``(..., H, W)`` mask's largest region; of equal ones the first. Empty stays empty."""

    def largest(chunk: Tensor) -> Tensor:
        labels = connected_components(chunk, connectivity)
        winners = _area_table(labels.flatten(1).long()).argmax(1).clamp_min(1).int()
        return labels.eq_(winners[:, None, None]).bool()

    return map_chunks(largest, check_masks(masks), 2, 16)


def fill_holes(masks: Tensor) -> Tensor:
    """``(..., H, W)`` masks plus the background that no 4-connected path joins to the edge."""
    # A frame of background comes first in raster order, so the outside has the label 1.
    framed = F.pad(~check_masks(masks), (1, 1, 1, 1), value=True)
    return connected_components(framed, 4).sub_(1)[..., 1:-1, 1:-1].bool()


def _area_table(labels: Tensor) -> Tensor:
    """The area of each label in ``(n, pixels)``, with 0 for the background."""
    count, pixels = labels.shape
    highest = pixels
    # Reading the true number of labels is free on a CPU, but a wait on any other device.
    if not torch.compiler.is_compiling() and uses_cpu_kernels(labels.device) and labels.numel():
        lowest, highest = map(int, labels.aminmax())
        if lowest < 0 or highest > pixels:
            raise ValueError(f"labels must lie in 0–{pixels}, but span {lowest} to {highest}")
    table = labels.new_zeros((count, highest + 1), dtype=torch.int32)
    table.scatter_add_(1, labels, table.new_ones(()).expand(labels.shape))
    table[:, 0].zero_()
    return table


def _output(masks: Tensor, diagonal: bool) -> Tensor:
    return masks.new_empty(masks.shape, dtype=torch.int32)


def _dispatch(masks: Tensor, diagonal: bool) -> Tensor:
    if not masks.numel():
        return _output(masks, diagonal)
    masks = masks.contiguous()
    if uses_cpu_kernels(masks.device):
        label = import_module(f"{__package__}.numba_backend").label
        return label(masks.view(-1, *masks.shape[-2:]), diagonal).view(masks.shape)
    label = import_module(f"{__package__}.tensor_backend").label
    return map_chunks(partial(label, diagonal=diagonal), masks, 2, 128)


_op = register_op(
    "connected_components", "(Tensor masks, bool diagonal) -> Tensor", _dispatch, _output
)
