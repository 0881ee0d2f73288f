"""GrabCut's loop (paper 1, §3.3): fit the colour models, cut, and repeat."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.mincut import solve
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.colours import Palette, colour_preference, fit_models
from gesturetorch.segmentation.options import CutOptions

# The colours are trusted in full when this share of a box favours the foreground by this much.
_SURE_SHARE, _SURE_NATS = 0.25, 4.0


@dataclass(frozen=True)
class Grid:
    """What the rounds need to know of a batch of images. None of it changes between rounds.

    Attributes:
        colours: ``(B, 3, h, w)`` float, each cell's mean colour in 0–255.
        palette: The colours of single pixels, one a cell: averaging would invent colours.
        contrasts: ``(B, 4, h, w)`` squared colour steps, times β.
        edges: ``(B, 4, h, w)`` link capacities.
    """

    colours: Tensor
    palette: Palette
    contrasts: Tensor
    edges: Tensor

    @classmethod
    def of(cls, pixels: Tensor, colours: Tensor, options: CutOptions) -> "Grid":
        steps = energy.colour_steps(colours - options.shading / 3 * colours.sum(1, keepdim=True))
        contrasts = steps * energy.contrast_scale(steps).view(-1, 1, 1, 1)
        weights = energy.contrast_weights(contrasts * options.contrast, options.smoothness)
        return cls(colours, Palette.of(pixels, options.bits), contrasts, energy.links(weights))

    @property
    def shape(self) -> tuple[int, int]:
        return self.colours.shape[-2], self.colours.shape[-1]


@dataclass(frozen=True)
class Sketch:
    """A segmentation on a grid. ``...`` stands for alternatives tried on each image.

    Attributes:
        mask: ``(B, ..., h, w)`` ``bool``.
        bias: ``(B, ..., h, w)``: the nats that its place adds to each cell's case for foreground.
        models: ``(B, ..., 2, K, 4, 4)``, the colour models that the mask was cut with.
        flow: The last cut's flow.
    """

    mask: Tensor
    bias: Tensor
    models: Tensor
    flow: Tensor | None


def run_rounds(
    grid: Grid,
    sides: Tensor,
    bias: Tensor,
    seeds: Tensor | None,
    options: CutOptions,
    earlier: Sketch | None = None,
    fading: Tensor | None = None,
) -> Sketch:
    """Alternate between the colour models and the cut.

    Args:
        sides: ``(B, ..., 2, h, w)``: how much each cell counts as foreground and as background
            for the first models.
        bias: As in :class:`Sketch`; it is broadcast over the alternatives.
        seeds: ``(B, ..., h, w)`` cells whose side is fixed.
        earlier: A sketch whose models and flow to go on from.
        fading: ``(B, h, w)`` nats of ``bias`` that go as the colours alone come to find an object
            among these cells. A prior that stayed would hold on to background between its parts.
    """
    models, flow = (earlier.models, earlier.flow) if earlier else (None, None)
    alternatives = sides.shape[1:-3].numel()
    edges = grid.edges.repeat_interleave(alternatives, 0) if alternatives > 1 else grid.edges
    for _ in range(options.rounds):
        models = fit_models(grid.palette, sides, models, options)
        colour = colour_preference(grid.palette, models, options.colour_limit)
        faded = bias if fading is None else bias - fading * _trust(colour, fading > 0)
        terminal = energy.terminals(colour + faded, seeds)
        mask, flow = solve(terminal.flatten(0, -3), edges, flow=flow, keep_flow=True)
        mask = mask.view_as(terminal)
        sides = both_sides(mask)
    assert models is not None
    return Sketch(mask, faded, models, flow)


def _trust(colour: Tensor, cells: Tensor) -> Tensor:
    """``(B, 1, 1)``, from 0 to 1 as more of ``cells`` are foreground by their colour alone."""
    sure = ((colour > _SURE_NATS) & cells).sum((1, 2), keepdim=True)
    return (sure / (_SURE_SHARE * cells.sum((1, 2), keepdim=True)).clamp_min(1)).clamp_max_(1)


def both_sides(mask: Tensor) -> Tensor:
    """A mask and its complement, as the ``sides`` of :func:`run_rounds`."""
    return torch.stack([mask, ~mask if mask.dtype == torch.bool else 1 - mask], -3)
