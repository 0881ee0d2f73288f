"""Boykov and Jolly's graph cut (ICCV 2001): grey histograms of the strokes, and one cut."""

import torch
from torch import Tensor

from gesturetorch.ops.color import rgb_to_gray
from gesturetorch.ops.mincut.op import solve
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.baselines.seeded import run_seeded

_BINS = 32
# This share of each histogram is spread evenly, so that no grey level is impossible.
_UNIFORM = 0.5
_SMOOTHNESS = 1000.0
_CONTRAST = 3.0


def boykov_jolly(images: Tensor, seeds: Tensor) -> Tensor:
    """``(B, H, W)`` masks from the grey levels of ``(B, 3, H, W)`` images and their seeds."""
    return run_seeded(_cut, images, seeds, bytes_per_pixel=160)


def _cut(images: Tensor, seeds: Tensor) -> Tensor:
    grey = rgb_to_gray(images).mul_(255).round_()
    steps = energy.colour_steps(grey)
    steps *= energy.contrast_scale(steps).view(-1, 1, 1, 1) * _CONTRAST
    links = energy.links(energy.contrast_weights(steps, _SMOOTHNESS))
    return solve(energy.terminals(_preference(grey[:, 0], seeds), seeds), links).mask


def _preference(grey: Tensor, seeds: Tensor) -> Tensor:
    """By how many nats each pixel's grey level is commoner under the foreground strokes."""
    bins = (grey * (_BINS / 256)).long().flatten(1)
    cells = bins.add(seeds.flatten(1), alpha=_BINS)
    counts = bins.new_zeros(len(bins), 3 * _BINS).scatter_add_(1, cells, torch.ones_like(cells))
    counts = counts.view(-1, 3, _BINS).double()
    shares = counts / counts.sum(2, keepdim=True).clamp_min(1)
    nats = (shares * (1 - _UNIFORM) + _UNIFORM / _BINS).log()
    return (nats[:, FOREGROUND] - nats[:, BACKGROUND]).float().gather(1, bins).view_as(grey)
