"""The simulated user of paper 1, section 4, who corrects a mask one dot at a time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.checks import check_masks
from gesturetorch.ops.components import largest_component
from gesturetorch.ops.distance import distance_transform
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND

DOT_WIDTH = 8


def next_dot(mask: Tensor, truth: Tensor, scored: Tensor | None = None) -> Tensor | None:
    """A dot, 8 pixels across, at the innermost point of the largest connected error.

    Missed object and false object are separate errors, even where they touch. The dot takes the
    true label, and covers only scored pixels that have that label.

    Args:
        mask: ``(H, W)`` ``bool``, the segmentation so far.
        truth: The same.
        scored: The same. Only its pixels can be errors.

    Returns:
        ``(H, W)`` seeds for :meth:`InteractiveSegmenter.add_seeds`; ``None`` if nothing is wrong.
    """
    layout = "{} {}".format(*check_masks(mask, "mask", "H W").shape)
    sides = torch.stack([check_masks(truth, "truth", layout), ~truth])
    if scored is not None:
        sides &= check_masks(scored, "scored", layout)
    errors = sides & (mask ^ truth)
    x0, y0, x1, y1 = mask_boxes(errors[:1] | errors[1:])[0].tolist()
    if x1 == x0:
        return None
    # One image for both kinds, each framed by a pixel that is no error.
    framed = F.pad(errors[:, y0:y1, x0:x1], (1, 1, 1, 1))
    row, column = _innermost(largest_component(framed.flatten(0, 1)))
    side, row = divmod(row, framed.shape[1])
    dot = _disc(x0 + column - 1, y0 + row - 1, sides[side])
    return dot.to(torch.uint8) * (FOREGROUND, BACKGROUND)[side]


def _innermost(area: Tensor) -> tuple[int, int]:
    """The row and column of the deepest pixel of an area that does not touch the edge."""
    x0, y0, x1, y1 = mask_boxes(area[None])[0].tolist()
    depth = distance_transform(area[y0 - 1 : y1 + 1, x0 - 1 : x1 + 1])
    row, column = divmod(int(depth.argmax()), depth.shape[1])
    return y0 - 1 + row, x0 - 1 + column


def _disc(x: int, y: int, within: Tensor) -> Tensor:
    """An even width needs its centre between pixels: at the upper left corner of this one."""
    radius = DOT_WIDTH // 2
    rows = slice(max(y - radius, 0), y + radius)
    columns = slice(max(x - radius, 0), x + radius)
    ys, xs = (torch.arange(length, device=within.device) + 0.5 for length in within.shape)
    inside = (ys[rows, None] - y) ** 2 + (xs[columns] - x) ** 2 <= radius**2
    disc = torch.zeros_like(within)
    disc[rows, columns] = inside & within[rows, columns]
    return disc
