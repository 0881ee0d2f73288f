"""The distance-transform op.

Every back end has one function, ``nearest(masks, keep_index)``, from contiguous ``(B, H, W)`` masks
that are not empty to the distances and the indices (empty unless ``keep_index``). It finds the
nearest background pixel in each column, and then the best column for each pixel of a row.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_tensor
from gesturetorch.ops.devices import compute_device
from gesturetorch.ops.registry import back_end, register_op

# The tensor back end packs a squared distance and a column into 63 bits.
_MAX_SIDE = 1 << 19


class Nearest(NamedTuple):
    """Each pixel's nearest background pixel.

    Attributes:
        distance: ``(..., H, W)`` ``float32``; infinite in a mask with no background.
        index: ``(..., H, W)`` ``int64``, ``y * W + x``; of equally near pixels the leftmost, then
            the upper one. In a mask with no background it is 0.
    """

    distance: Tensor
    index: Tensor  # type: ignore[assignment]


def distance_transform(masks: Tensor) -> Tensor:
    """The exact Euclidean distance from each pixel to the nearest false one.

    Args:
        masks: ``(..., H, W)`` ``bool``, or numbers of any type, where zero is false. What lies
            beyond the edge is not background.

    Returns:
        ``(..., H, W)`` ``float32``: 0 on false pixels, and infinite in a mask that has none.

    Example:
        >>> distance_transform(torch.tensor([[False, True, True]]))
        tensor([[0., 1., 2.]])
    """
    return _checked_nearest(masks, False).distance


def nearest_background(masks: Tensor) -> Nearest:
    """:func:`distance_transform` that also says which false pixel is the nearest."""
    return _checked_nearest(masks, True)


def _checked_nearest(masks: Tensor, keep_index: bool) -> Nearest:
    height, width = check_tensor(masks, "masks", "... H W").shape[-2:]
    if max(height, width) > _MAX_SIDE:
        raise ValueError(f"a mask's sides must be at most {_MAX_SIDE}, not {width}×{height}")
    if masks.is_floating_point() and not torch.compiler.is_compiling() and masks.isnan().any():
        raise ValueError("masks contain NaN")
    results = _op(masks.to(compute_device(masks.device), torch.bool), keep_index)
    return Nearest(*(result.to(masks.device) for result in results))


def _outputs(masks: Tensor, keep_index: bool) -> tuple[Tensor, Tensor]:
    index = masks.new_empty(masks.shape if keep_index else (0,), dtype=torch.int64)
    return masks.new_empty(masks.shape, dtype=torch.float32), index


def _dispatch(masks: Tensor, keep_index: bool) -> tuple[Tensor, Tensor]:
    if not masks.numel():
        return _outputs(masks, keep_index)
    distance, index = back_end(__package__, masks.device).nearest(
        masks.contiguous().view(-1, *masks.shape[-2:]), keep_index
    )
    return distance.view(masks.shape), index.view(masks.shape if keep_index else (0,))


_op = register_op(
    "distance_transform", "(Tensor masks, bool keep_index) -> (Tensor, Tensor)", _dispatch, _outputs
)
