"""Morphology and the median with rectangular windows, on ``bool`` masks and ``uint8`` maps.

As in OpenCV, a window of ``k`` pixels covers the offsets ``-(k // 2)`` to ``(k - 1) // 2``.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_count, check_tensor
from gesturetorch.ops.chunks import map_chunks
from gesturetorch.ops.extremes import window_extremes

Size = int | tuple[int, int]
_Window = tuple[int, int]
_Filter = Callable[[Tensor, _Window], Tensor]

_MAX_MAJORITY_SIDE, _MAX_MEDIAN_SIDE = 1023, 63


def dilate(masks: Tensor, size: Size) -> Tensor:
    """The maximum in each pixel's window. Pixels outside the image are ignored.

    Args:
        masks: ``(..., H, W)`` ``bool`` or ``uint8``.
        size: The window's side, or its height and width.

    Returns:
        A new tensor like ``masks``.

    Example:
        >>> dilate(torch.tensor([[False, True, False, False]]), 2)
        tensor([[False,  True,  True, False]])
    """
    return _apply(masks, size, _maximum)


def erode(masks: Tensor, size: Size) -> Tensor:
    """The minimum in each pixel's window. The image's edge erodes nothing. See :func:`dilate`."""
    return _apply(masks, size, _minimum)


def closing(masks: Tensor, size: Size) -> Tensor:
    """Fill gaps narrower than the window: dilate, then erode. An even window shifts nothing."""
    return _apply(masks, size, _maximum, partial(_minimum, mirrored=True))


def opening(masks: Tensor, size: Size) -> Tensor:
    """Drop parts narrower than the window: erode, then dilate. An even window shifts nothing."""
    return _apply(masks, size, _minimum, partial(_maximum, mirrored=True))


def median(masks: Tensor, size: Size) -> Tensor:
    """The median in each pixel's window, the lower one if the window's area is even.

    Edge pixels are repeated outwards, as in ``cv2.medianBlur``. A side may be up to 1023 for
    ``bool``, and up to 63 for ``uint8``, whose time grows with the area. See :func:`dilate`.
    """
    binary = isinstance(masks, Tensor) and masks.dtype == torch.bool
    if max(_check_size(size)) > (limit := _MAX_MAJORITY_SIDE if binary else _MAX_MEDIAN_SIDE):
        raise ValueError(f"a median's size must be at most {limit} for this type, not {size}")
    return _apply(masks, size, _majority if binary else _byte_median)


def _check_size(size: Size) -> _Window:
    sides = size if isinstance(size, tuple | list) else (size, size)
    if len(sides) != 2:
        raise ValueError(f"size must be an integer or (height, width), not {size}")
    return check_count(sides[0], "size"), check_count(sides[1], "size")


def _apply(masks: Tensor, size: Size, *filters: _Filter) -> Tensor:
    """Check the arguments, and run ``filters`` in turn on ``(n, H, W)`` bytes."""
    if check_tensor(masks, "masks", "... H W").dtype not in (torch.bool, torch.uint8):
        raise TypeError(
            f"masks must be bool or uint8, not {masks.dtype}; compare it first, as in x > 0"
        )
    window = _check_size(size)
    if not masks.numel():
        return masks.clone()

    def run(maps: Tensor) -> Tensor:
        return reduce(lambda result, step: step(result, window), filters, maps)

    return map_chunks(run, masks.view(torch.uint8), 2, 8).view(masks.dtype)


def _extreme(smallest: bool, maps: Tensor, window: _Window, mirrored: bool = False) -> Tensor:
    height, width = window
    return window_extremes(maps, [*_reach(width, mirrored), *_reach(height, mirrored)], smallest)


_maximum, _minimum = partial(_extreme, False), partial(_extreme, True)


def _majority(maps: Tensor, window: _Window) -> Tensor:
    area = window[0] * window[1]
    # Pillow's 1-bit images store True as 255.
    counts = _repeat_edges(maps, window).clamp_max_(1).to(_counter_type(area))
    counts = _running_sums(_running_sums(counts, 1, window[0]), 2, window[1])
    return counts.gt_(area // 2).to(torch.uint8)


def _running_sums(values: Tensor, dim: int, side: int) -> Tensor:
    """Sums of ``side`` consecutive values, from spans that double."""
    if side == 1:
        return values
    length = values.shape[dim] - side + 1
    halves = _running_sums(values, dim, side // 2)
    sums = halves.narrow(dim, 0, length) + halves.narrow(dim, side // 2, length)
    return sums.add_(values.narrow(dim, side - 1, length)) if side % 2 else sums


def _byte_median(maps: Tensor, window: _Window) -> Tensor:
    """Settles the median's bits from the highest: a bit stays if most of the window reaches it."""
    padded = _repeat_edges(maps, window)
    # On the flat buffer a shift is contiguous. What wraps around lands in the padding.
    offsets = [y * padded.shape[2] + x for y, x in product(*map(range, window))]
    length = padded.numel() - offsets[-1]
    shifts = [padded.view(-1)[offset : offset + length] for offset in offsets]
    medians = torch.zeros_like(padded)
    known, reaches = medians.view(-1)[:length], maps.new_empty(length)
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):
        trial = known + bit
        counts = torch.zeros_like(known, dtype=_counter_type(len(shifts)))
        for shifted in shifts:
            counts += torch.ge(shifted, trial, out=reaches)
        known.add_(counts.gt_(len(shifts) // 2).to(torch.uint8), alpha=bit)
    return medians[:, : maps.shape[1], : maps.shape[2]].contiguous()


def _reach(side: int, mirrored: bool = False) -> tuple[int, int]:
    """How far a window extends before and after its pixel."""
    before, after = side // 2, (side - 1) // 2
    return (after, before) if mirrored else (before, after)


def _repeat_edges(maps: Tensor, window: _Window) -> Tensor:
    """Replicate padding, which ``F.pad`` does a byte at a time."""
    for dim, side in enumerate(window, 1):
        before, after = _reach(side)
        first, last = maps.narrow(dim, 0, 1), maps.narrow(dim, -1, 1)
        maps = torch.cat([*[first] * before, maps, *[last] * after], dim)
    return maps


def _counter_type(area: int) -> torch.dtype:
    return torch.uint8 if area < 256 else torch.int32
