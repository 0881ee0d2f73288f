"""Snap a network's soft masks to the image's edges."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_tensor
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, ImageBatch, Images, Stack
from gesturetorch.segmentation import energy, large, outline
from gesturetorch.segmentation.colours import Palette, fit_models, look_up, preference_table
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.rounds import both_sides
from gesturetorch.segmentation.window import Window

_COLOUR_GRID = (64, 64)
# A logit this far from zero settles its pixel.
_CERTAIN = 6.0
# The most that a pixel's colour can add to its logit, or take from it.
_COLOUR_LIMIT = 2.5


def refine(images: Images, logits: Images, smoothness: float = 8.0) -> Tensor | list[Tensor]:
    """Turn a network's logits into masks whose outlines follow the images' edges.

    One cut weighs the logits against colour models fitted to them, and against the length of the
    outline. Where a logit is beyond ±6 it stands. No gradient flows through the result.

    Args:
        images: RGB, as ``(B, 3, H, W)``, ``(3, H, W)`` or a list of any sizes.
        logits: Float maps of the images' sizes and arrangement, positive for foreground.
            They may have one channel, as in ``(B, 1, H, W)``.
        smoothness: The cost, in logits, of parting two neighbours of equal colour.

    Returns:
        ``bool`` masks, arranged like the images.
    """
    if isinstance(logits, list | tuple):
        logits = [_checked(each, 2) for each in logits]
    else:
        logits = _checked(logits, 3)
    options = CutOptions(iterations=2, colour_limit=_COLOUR_LIMIT, pixel_smoothness=smoothness)
    batch = ImageBatch(images, logits=logits)
    return batch.masks(partial(_refine_stacks, options=options), bytes_per_pixel=160)


def _checked(logits: object, dims: int) -> Tensor:
    """Float logits, without the channel dimension that a network's output has."""
    logits = check_tensor(logits, "logits", "... H W")
    if not logits.is_floating_point():
        raise TypeError(f"logits must be floats, not {logits.dtype}")
    return logits.squeeze(-3) if logits.ndim == dims + 1 else logits


def _refine_stacks(stacks: list[Stack], options: CutOptions) -> list[Tensor]:
    pixels, logits = map(torch.cat, zip(*map(_on_grid, stacks), strict=True))
    sides = both_sides(logits.sigmoid()).pow(4)
    models = fit_models(Palette.of(pixels, options.bits), sides, None, options)
    pairs = list(zip(stacks, models.split([len(stack) for stack in stacks]), strict=True))
    masks = outline.cut_graphs([_graph(*pair, options) for pair in pairs])
    return [
        _enlarged(stack, mask, colours, options)
        for (stack, colours), mask in zip(pairs, masks, strict=True)
    ]


def _on_grid(stack: Stack) -> tuple[Tensor, Tensor]:
    assert stack.logits is not None
    window = Window.whole(stack.images, _COLOUR_GRID)
    return window.sample(stack.images), window.sample(stack.logits)


def _graph(stack: Stack, models: Tensor, options: CutOptions) -> outline.Graph:
    assert stack.logits is not None
    images, logits = large.reduce_maps(stack.images), large.reduce_maps(stack.logits)
    colour = look_up(preference_table(models, options.colour_limit), images)
    terminal = energy.terminals(logits + colour, threshold_certain_logits(logits))
    edges = outline.pixel_links(images, terminal, outline.pixel_contrast(images), options)
    return outline.Graph(terminal, edges, (0, 0), (images.shape[-2], images.shape[-1]))


def _enlarged(stack: Stack, masks: Tensor, models: Tensor, options: CutOptions) -> Tensor:
    """The reduced copy of a large image has left out most of its certain logits."""
    assert stack.logits is not None
    if large.reduction(stack.size) == 1:
        return masks
    return large.enlarge(
        replace(stack, seeds=threshold_certain_logits(stack.logits)), masks, models, options
    )


def threshold_certain_logits(logits: Tensor) -> Tensor:
    """The logits that stand, as seeds."""
    seeds = (logits > _CERTAIN).view(torch.uint8) * FOREGROUND
    return seeds.add_(logits < -_CERTAIN, alpha=BACKGROUND)
