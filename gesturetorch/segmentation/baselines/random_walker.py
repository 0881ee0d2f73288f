"""Grady's random walker (PAMI 2006), with the weights of scikit-image's."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.checks import check_tensor
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, UNKNOWN
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.baselines.dissection import source_probabilities
from gesturetorch.segmentation.baselines.seeded import run_seeded

#: The exact solution takes about a kilobyte a pixel.
MAX_PIXELS = 4_000_000
#: Its dense matrices grow with the square of the longer side, however thin the image is.
MAX_SIDE = 4096
# Keeps every pixel joined to the seeds, however large β is.
_LEAST_WEIGHT = 1e-10
_BETA = 2000.0


def random_walker(images: Tensor, seeds: Tensor) -> Tensor:
    """``(B, H, W)`` masks of the pixels whose :func:`walker_probabilities` exceed one half."""
    return walker_probabilities(images, seeds) > 0.5


def walker_probabilities(images: Tensor, seeds: Tensor, beta: float = _BETA) -> Tensor:
    """The chance that a walk from each pixel meets a foreground seed before a background one.

    Args:
        images: ``(B, 3, H, W)``, of at most 4 megapixels each, and sides of at most 4096.
        seeds: ``(B, H, W)``, with at least one seed in each image.
        beta: How much a change of colour deters the walker, as in scikit-image.

    Returns:
        ``(B, H, W)`` ``float32`` in 0–1.
    """
    height, width = check_tensor(seeds, "seeds", "... H W").shape[-2:]
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise ValueError(
            f"the random walker takes at most 4 megapixels and sides of {MAX_SIDE}, "
            f"not {width}×{height}"
        )
    if not 0 <= beta <= 1e100:
        raise ValueError(f"beta must be finite and not negative, not {beta}")
    if seeds.numel() and not seeds.any((-2, -1)).all():
        raise ValueError("the random walker needs at least one seed in each image")
    return run_seeded(partial(_walk, beta=beta), images, seeds, bytes_per_pixel=1200).float()


def _walk(images: Tensor, seeds: Tensor, beta: float) -> Tensor:
    weights, free = _weights(images, beta), seeds == UNKNOWN
    # Seeds leave the grid: a link to one becomes a link to its terminal.
    sides = torch.stack([seeds == FOREGROUND, seeds == BACKGROUND], 1)
    terminals = sides.double()
    for direction, step in enumerate(FORWARD[:2]):
        weight = link_ends(weights[:, direction], *step)[0]
        free_ends, side_ends = link_ends(free, *step), link_ends(sides, *step)
        for end, totals in enumerate(link_ends(terminals, *step)):
            totals.addcmul_(weight[:, None], side_ends[1 - end] & free_ends[end][:, None])
        weight *= free_ends[0] & free_ends[1]
    return source_probabilities(weights, terminals).clamp_(0, 1).float()


def _weights(images: Tensor, beta: float) -> Tensor:
    """``(B, 2, H, W)`` weights of the links to the right and below; zero off the grid."""
    spread = images.double().std((1, 2, 3), correction=0, keepdim=True).clamp_min(1e-9)
    rate = beta / (10 * 3**0.5 * 255 * spread)
    weights = (energy.colour_steps(images)[:, :2] * -rate).clamp_min_(-60).exp_() + _LEAST_WEIGHT
    right, below = weights[:, 0, :, :-1], weights[:, 1, :-1]
    return torch.stack([F.pad(right, (0, 1)), F.pad(below, (0, 0, 0, 1))], 1)
