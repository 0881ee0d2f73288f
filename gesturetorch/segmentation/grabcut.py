"""Cut out any object from a box, seeds or both."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from gesturetorch.ops.boxes import Boxes, box_masks
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, ImageBatch, Images, Seeds
from gesturetorch.segmentation import priors
from gesturetorch.segmentation.focus import on_crops
from gesturetorch.segmentation.options import PAPER, CutOptions, from_preset
from gesturetorch.segmentation.parts import touching
from gesturetorch.segmentation.pipeline import Sample, segment_batch, segment_stacks
from gesturetorch.segmentation.rounds import Grid, Sketch, both_sides, run_rounds
from gesturetorch.segmentation.window import Window

PRESETS = {"default": CutOptions(), "paper": PAPER}
# The nats that a cell on the edge of the frame pays to be foreground.
_EDGE_TOLL = 10.0
# The nats against each cell of a box, once the colour models know the object.
_BOX_DOUBT = 0.6


def grabcut(
    images: Images,
    boxes: Boxes | None = None,
    seeds: Seeds | None = None,
    preset: str | CutOptions = "default",
) -> Tensor | list[Tensor]:
    """Segment one object in each image, by colour models and graph cuts.

    An image with no box and no foreground seed is treated as if its box were the whole frame.

    Args:
        images: RGB, as ``(B, 3, H, W)``, ``(3, H, W)`` or a list of any sizes.
        boxes: ``x0, y0, x1, y1`` around each object, or ``None`` in a list. What lies outside a
            box is background.
        seeds: Maps of 0 (unknown), 1 (foreground) and 2 (background), or ``None`` in a list. The
            mask obeys them, even against a box.
        preset: ``"default"``, ``"paper"`` or a :class:`CutOptions`.

    Returns:
        ``bool`` masks, arranged like the images.

    Example:
        >>> image = torch.zeros(3, 40, 40)
        >>> image[0, 10:30, 15:25] = 1
        >>> int(grabcut(image, boxes=(8, 5, 32, 35)).sum())
        200
    """
    options = from_preset(preset, PRESETS)
    if boxes is None and seeds is None:
        raise ValueError("grabcut needs boxes, seeds or both; segment_hands needs neither")

    def sketcher(sample: Sample) -> Sketch:
        return sketch_object(Grid.of(sample.pixels, sample.colours, options), sample, options)

    work = partial(segment_stacks, sketcher=sketcher, options=options)
    return segment_batch(ImageBatch(images, boxes, seeds), partial(on_crops, work), options)


def sketch_object(
    grid: Grid, sample: Sample, options: CutOptions, earlier: Sketch | None = None
) -> Sketch:
    """Run the rounds from a sample's boxes and seeds.

    Args:
        earlier: The sketch before the latest seeds, to go on from.
    """
    whole = Window.whole(sample.pixels, grid.shape).boxes
    boxes = torch.zeros_like(whole) if sample.boxes is None else sample.boxes
    seeds = torch.zeros_like(sample.pixels[:, 0]) if sample.seeds is None else sample.seeds
    boxed, marked = boxes.any(1, keepdim=True), (seeds & FOREGROUND).bool()
    # (B, 1, 1): the images whose strokes are all that is known of their object.
    alone = marked.any((1, 2), keepdim=True) & ~boxed[..., None]

    frames = torch.where(boxed, boxes, whole)
    prior = priors.box_prior(grid, frames)
    # What a box says for the foreground is only a start, and at last it leans a little against.
    fading = (
        (prior.bias.relu() + _BOX_DOUBT) * options.prior * (box_masks(frames, grid.shape) & ~alone)
    )
    if sample.seeds is not None:
        prior = priors.stroke_prior(grid, seeds, prior, alone)
    if earlier:
        sides = both_sides(earlier.mask) * priors.GUESS_WEIGHT
    else:
        sides = prior.sides if options.prior else _plain_sides(prior.sides, seeds, alone)

    # With strokes alone, an object pays for running off the frame, and each part needs a stroke.
    bias = prior.bias * options.prior
    toll = (priors.frame_edge(bias) & alone) * (_EDGE_TOLL * options.prior)
    sketch = _seeded_rounds(grid, sample, sides, bias - toll, options, earlier, fading)
    if sample.seeds is None or not options.prior:
        return sketch
    return replace(sketch, bias=sketch.bias + toll, mask=touching(sketch.mask, marked | ~alone))


def sketch_correction(
    grid: Grid, sample: Sample, masks: Tensor, options: CutOptions, earlier: Sketch | None
) -> Sketch:
    """:func:`sketch_object` from ``(B, h, w)`` masks, which a sample's seeds correct."""
    bias, sides = priors.correction_prior(grid, sample.seeds, masks)
    if not options.prior and not earlier:
        sides = sides.ceil()
    return _seeded_rounds(grid, sample, sides, bias * options.prior, options, earlier)


def _seeded_rounds(
    grid: Grid,
    sample: Sample,
    sides: Tensor,
    bias: Tensor,
    options: CutOptions,
    earlier: Sketch | None,
    fading: Tensor | None = None,
) -> Sketch:
    """The cells that seeds or a box fix count in full towards their own side's first model."""
    fixed = sample.fixed()
    if fixed is not None:
        known = torch.stack([fixed == FOREGROUND, fixed == BACKGROUND], 1)
        sides = torch.where(fixed[:, None] > 0, known, sides)
    return run_rounds(grid, sides, bias, fixed, options, earlier, fading)


def _plain_sides(sides: Tensor, seeds: Tensor, alone: Tensor) -> Tensor:
    """The paper's first models: all that a box holds, or no guess beside both kinds of stroke."""
    both_kinds = (seeds == BACKGROUND).any((1, 2), keepdim=True)
    return torch.where(alone[:, None], sides * ~both_kinds[:, None], sides.ceil())
