"""The geodesic distance op. Lengths are integers, so that every back end agrees exactly."""

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_masks, check_tensor
from gesturetorch.ops.registry import back_end, register_op

#: The distance where there is no source. Longer paths and links are cut down to it.
UNREACHED = (1 << 30) - 1


def geodesic_distance(sources: Tensor, lengths: Tensor) -> Tensor:
    """The length of the shortest 8-connected path from each pixel to a source.

    Args:
        sources: ``(B, H, W)`` ``bool``.
        lengths: ``(B, 4, H, W)`` ``int32`` lengths of the links, laid out like the ``edges`` of
            :func:`min_cut`. A negative length counts as zero.

    Returns:
        ``(B, H, W)`` ``int32`` distances, at most :data:`UNREACHED`.
    """
    batch, height, width = check_masks(sources, "sources", "B H W").shape
    check_tensor(lengths, "lengths", f"{batch} 4 {height} {width}")
    if lengths.dtype != torch.int32:
        raise TypeError(f"lengths must be int32, not {lengths.dtype}; scale and round them")
    return _op(sources, lengths)


def _output(sources: Tensor, lengths: Tensor) -> Tensor:
    return lengths.new_empty(sources.shape)


def _dispatch(sources: Tensor, lengths: Tensor) -> Tensor:
    if not sources.numel():
        return _output(sources, lengths)
    distance = (~sources.contiguous()).int() * UNREACHED
    lengths = lengths.clamp(0, UNREACHED).contiguous()
    return back_end(__package__, sources.device).relax(distance, lengths)


_op = register_op(
    "geodesic_distance", "(Tensor sources, Tensor lengths) -> Tensor", _dispatch, _output
)
