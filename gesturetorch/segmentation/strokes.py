"""Draw brush strokes as seed maps."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND

Points = Tensor | Sequence[Sequence[float]]


def draw_stroke(size: tuple[int, int], points: Points, foreground: bool, width: float) -> Tensor:
    """Return the ``(H, W)`` seeds under a round brush that moves along ``(x, y)`` points.

    Whole coordinates are the centres of pixels. What falls outside the image is dropped.
    """
    path = torch.as_tensor(points, dtype=torch.float64, device="cpu")
    if path.ndim != 2 or path.shape[1] != 2 or not len(path) or not path.isfinite().all():
        raise ValueError("points must be one or more finite (x, y) pairs")
    if not 0 < width < math.inf:
        raise ValueError(f"width must be positive and finite, not {width}")
    # Even the thinnest brush reaches the nearest pixel.
    radius = max(width / 2, 0.71)
    seeds = torch.zeros(size, dtype=torch.uint8, device="cpu")
    corners = path.tolist()
    for (x0, y0), (x1, y1) in pairwise([corners[0], *corners]):
        rows, columns = (
            _get_pixel_range(y0, y1, radius, size[0]),
            _get_pixel_range(x0, x1, radius, size[1]),
        )
        ys = torch.arange(rows.start, rows.stop, device="cpu")[:, None] - y0
        xs = torch.arange(columns.start, columns.stop, device="cpu") - x0
        length = math.hypot(x1 - x0, y1 - y0)
        dx, dy = ((x1 - x0) / length, (y1 - y0) / length) if length else (0.0, 0.0)
        along = (xs * dx + ys * dy).clamp_(0, min(length, 1e30))
        under = torch.hypot(xs - along * dx, ys - along * dy) <= radius
        seeds[rows, columns].masked_fill_(under, FOREGROUND if foreground else BACKGROUND)
    return seeds


def _get_pixel_range(first: float, second: float, radius: float, length: int) -> slice:
    ends = min(first, second) - radius, max(first, second) + radius + 1
    return slice(*(int(min(max(end, 0), length)) for end in ends))
