"""What a cell's place says about its side, before any colour model exists."""

from typing import NamedTuple

import torch
from torch import Tensor

from gesturetorch.ops.boxes import box_masks
from gesturetorch.ops.components import fill_holes
from gesturetorch.ops.geodesic import geodesic_distance
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND
from gesturetorch.segmentation.rounds import Grid, both_sides

# Geodesic lengths are integers, this many to a unit of contrast.
_UNIT = 256
# In those units: the length of a step across no edge, and the least and the most that a
# correcting stroke reaches.
_STEP, _REACH, _FARTHEST = 0.4, 8.0, 40.0
# Nats for each factor of e between the distances to the two kinds of stroke.
_STROKE_NATS = 3.0
# A box that covers more of its grid than this leaves too little outside to learn from.
_CROWDED = 0.85
#: How much a guessed cell counts towards a colour model, where a seed counts 1.
GUESS_WEIGHT = 0.2


class Prior(NamedTuple):
    """A first guess on a grid.

    Attributes:
        bias: ``(B, h, w)`` nats for foreground.
        sides: ``(B, 2, h, w)``: how much each cell counts towards the first two colour models.
    """

    bias: Tensor
    sides: Tensor


def frame_edge(like: Tensor, width: int = 1) -> Tensor:
    """``(h, w)``: the outermost cells of a grid shaped like ``(..., h, w)``."""
    edge = torch.ones(like.shape[-2:], dtype=torch.bool, device=like.device)
    edge[width:-width, width:-width] = False
    return edge


def centrality(boxes: Tensor, shape: tuple[int, int]) -> Tensor:
    """``(B, h, w)``: 0.7 at each box's centre, falling by 1 to the ellipse that the box holds."""
    squares = []
    for axis, count in enumerate(shape):
        start, stop = boxes[:, 1 - axis, None], boxes[:, 3 - axis, None]
        centres = torch.arange(1, 2 * count, 2, device=boxes.device)
        squares.append(((centres - start - stop) / (stop - start).clamp_min(1)).square())
    return 0.7 - (squares[0][:, :, None] + squares[1][:, None]).sqrt_()


def enclosure(grid: Grid, outside: Tensor, inside: Tensor) -> Tensor:
    """From -1 to 1: how much edges wall a cell off from ``outside``; 0 at ``inside``'s mean."""
    distance = geodesic_distance(outside, (grid.contrasts.sqrt() * _UNIT).int() + 1)
    total = (distance * inside).sum((1, 2), keepdim=True)
    mean = total / inside.sum((1, 2), keepdim=True).clamp_min(1) + 1
    return (distance - mean) / (distance + mean)


def box_prior(grid: Grid, boxes: Tensor) -> Prior:
    """An object tends to lie at its box's centre, behind edges that part it from the outside."""
    inside = box_masks(boxes, grid.shape)
    crowded = inside.sum((1, 2), keepdim=True) > _CROWDED * inside[0].numel()
    outside = ~inside | frame_edge(inside) & crowded
    central, enclosed = centrality(boxes, grid.shape), enclosure(grid, outside, inside)
    likely = torch.sigmoid(4 * central + 2 * enclosed) * inside
    return Prior(central.clamp_min(-0.6) + enclosed, torch.stack([likely, outside], 1))


def stroke_prior(grid: Grid, seeds: Tensor, framed: Prior, alone: Tensor) -> Prior:
    """A cell tends to the side of the stroke that it can reach across the fewest edges.

    Args:
        framed: The prior of a box. Strokes within a box correct it, and reach only so far.
        alone: ``(B, 1, 1)``: images with no box, whose strokes are all that is known.
    """
    marked, excluded = _kinds(seeds)
    excluded |= frame_edge(seeds) & alone & ~excluded.any((1, 2), keepdim=True)
    reach = torch.where(alone, torch.inf, _REACH)
    lean = _lean(*_distances(grid, marked, excluded), reach)
    guess = both_sides(torch.sigmoid(3 * lean - 2)).square_() * GUESS_WEIGHT
    bias, sides = _corrected(framed, lean)
    return Prior(
        torch.where(alone, _STROKE_NATS * lean - 0.4, bias),
        torch.where(alone[:, None], guess, sides),
    )


def correction_prior(grid: Grid, seeds: Tensor | None, masks: Tensor) -> Prior:
    """``(B, h, w)`` masks are right, except around the strokes that contradict them.

    The deeper a stroke lies in the wrong side, the larger the error that it means. Holes, such
    as the eyes of a face, do not make it shallower.
    """
    prior = Prior(2.0 * masks - 1, both_sides(masks).float())
    if seeds is None:
        return prior
    marked, excluded = _kinds(seeds)
    near, far = _distances(grid, marked & ~masks, excluded & masks)
    outside = far.masked_fill(fill_holes(masks), torch.inf)
    depth = torch.where(masks, near, outside).amin((1, 2), keepdim=True)
    return _corrected(prior, _lean(near, far, (_REACH + 2 * depth).clamp_max(_FARTHEST)))


def _kinds(seeds: Tensor) -> tuple[Tensor, Tensor]:
    return (seeds & FOREGROUND).bool(), (seeds & BACKGROUND).bool()


def _distances(grid: Grid, marked: Tensor, excluded: Tensor) -> tuple[Tensor, Tensor]:
    lengths = grid.contrasts.sqrt() + _STEP
    lengths[:, 2:] += _STEP * (2**0.5 - 1)
    lengths = lengths.mul_(_UNIT).int()
    return geodesic_distance(marked, lengths) / _UNIT, geodesic_distance(excluded, lengths) / _UNIT


def _lean(near: Tensor, far: Tensor, reach: Tensor) -> Tensor:
    """The log ratio of the distances to the two kinds of stroke; zero out of the reach of both."""
    return ((far.minimum(reach) + _STEP) / (near.minimum(reach) + _STEP)).log_()


def _corrected(prior: Prior, lean: Tensor) -> Prior:
    """The colour models learn from the cells around a stroke too, or they would outvote it."""
    pull = (2 * lean).abs().tanh()[:, None]
    sides = prior.sides.to(pull).lerp(both_sides(lean > 0).to(pull), pull)
    return Prior(prior.bias + _STROKE_NATS * lean, sides)
