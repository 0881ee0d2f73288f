"""Windows: the turned rectangles of a photo that the recogniser looks through.

A window is five numbers: centre x, centre y, width, height and a clockwise angle in radians.
Lengths are in *photo units*, in which every photo has the area 1, so that they do not depend on
its resolution. A negative width mirrors the view. A row of zeros is no window.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

#: A window's side over the longer side of the hand's box.
MARGIN = 1.1


def squares(x: Tensor, y: Tensor, side: Tensor) -> Tensor:
    """Upright square windows."""
    x, y, side = torch.broadcast_tensors(x, y, side)
    return torch.stack([x, y, side, side, torch.zeros_like(side)], -1)


def around(boxes: Tensor, margin: float = MARGIN) -> Tensor:
    """The square window around each ``(..., 4)`` box."""
    x, y = ((boxes[..., :2] + boxes[..., 2:]) / 2).unbind(-1)
    return squares(x, y, (boxes[..., 2:] - boxes[..., :2]).amax(-1) * margin)


def upright(windows: Tensor) -> Tensor:
    """The upright squares with the windows' centres and longer sides."""
    return squares(windows[..., 0], windows[..., 1], windows[..., 2:4].abs().amax(-1))


def exists(windows: Tensor) -> Tensor:
    """Which rows are windows."""
    return windows[..., 3] > 0


def mirrored(windows: Tensor) -> Tensor:
    """The same windows, seen in a mirror."""
    return torch.cat([windows[..., :2], -windows[..., 2:3], windows[..., 3:]], -1)


def zoomed(windows: Tensor, factor: float) -> Tensor:
    """The windows with sides that are ``factor`` times as long."""
    return torch.cat([windows[..., :2], factor * windows[..., 2:4], windows[..., 4:]], -1)


def moved(windows: Tensor, moves: Tensor) -> Tensor:
    """Windows after ``(..., 5)`` moves: shifts in sides, log zooms of width and height, a turn."""
    centres = windows[..., :2] + moves[..., :2] * windows[..., 3:4]
    sides = windows[..., 2:4] * moves[..., 2:4].exp()
    return torch.cat([centres, sides, windows[..., 4:] + moves[..., 4:]], -1)


def moves_between(windows: Tensor, goals: Tensor) -> Tensor:
    """``(..., 3)``: the centres and log sides of square ``goals``, as crops of windows see them."""
    x, y = (goals[..., :2] - windows[..., :2]).unbind(-1)
    width, height, angle = windows[..., 2:].unbind(-1)
    across, down = angle.cos() * x + angle.sin() * y, angle.cos() * y - angle.sin() * x
    zoom = goals[..., 3] / (width * height).abs().sqrt()
    return torch.stack([across / width, down / height, zoom.log()], -1)


def overlap(first: Tensor, second: Tensor, of_smaller: bool = False) -> Tensor:
    """The area that windows share, over that of their union or of the smaller; angles aside."""
    # Each number gets a plane of its own: ops along a last axis of two are several times slower.
    (x, y, width, height), (u, v, across, down) = (
        windows[..., :4].movedim(-1, 0).contiguous() for windows in (first, second)
    )
    width, height, across, down = width.abs(), height.abs(), across.abs(), down.abs()
    shared = _shared_length(x, width, u, across).mul_(_shared_length(y, height, v, down))
    areas = width * height, across * down
    whole = areas[0].minimum(areas[1]) if of_smaller else (areas[0] + areas[1]).sub_(shared)
    return shared.div_(whole.clamp_min_(1e-12))


def _shared_length(centre: Tensor, side: Tensor, other: Tensor, other_side: Tensor) -> Tensor:
    ends = (centre + side / 2).minimum(other + other_side / 2)
    return ends.sub_((centre - side / 2).maximum(other - other_side / 2)).clamp_min_(0)


def peaks(
    responses: Tensor, count: int, side: float, extents: Tensor, first: float, grid: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Squares of one ``side`` at the ``count`` highest of ``(n, h, w)`` responses, and these.

    The responses are spaced like the cells of a ``grid`` of rows and columns over photos with
    ``(n, 2)`` ``extents``. The first lies ``first`` cells from the corner.
    """
    values, places = responses.flatten(1).topk(min(count, responses[0].numel()))
    x = (places % responses.shape[2] + first) * (extents[:, :1] / grid[1])
    y = (places // responses.shape[2] + first) * (extents[:, 1:] / grid[0])
    return squares(x, y, torch.full_like(x, side)), values


def strongest(
    windows: Tensor, scores: Tensor, count: int, limit: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Greedy non-maximum suppression of ``(n, K, 5)`` windows with ``(n, K)`` scores.

    Returns:
        ``(n, count, 5)`` windows, best first, no two of which overlap by more than ``limit``, their
        scores and their places. Where a photo has too few, the rest are zeros that score ``-inf``.
    """
    clashes = overlap(windows[:, :, None], windows[:, None]) > limit
    scores = scores.where(exists(windows), -torch.inf)
    picks, values = [], []
    for _ in range(count):
        value, pick = scores.max(1, keepdim=True)
        scores = scores.masked_fill(clashes.take_along_dim(pick[..., None], 1)[:, 0], -torch.inf)
        picks.append(pick)
        values.append(value)
    places, scores = torch.cat(picks, 1), torch.cat(values, 1)
    kept = windows.take_along_dim(places[..., None], 1) * scores.isfinite()[..., None]
    return kept, scores, places
