"""Geodesic star convexity (Gulshan, Rother, Criminisi, Blake and Zisserman, CVPR 2010).

A cut on the colour mixtures of the strokes, under one constraint: with each pixel, the object
holds that pixel's whole shortest path to the foreground strokes.
"""

import torch
from torch import Tensor

from gesturetorch.ops.geodesic import geodesic_distance
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.mincut.op import MAX_LINK, solve
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.baselines.seeded import run_seeded
from gesturetorch.segmentation.colours import Palette, colour_preference, fit_models
from gesturetorch.segmentation.options import CutOptions

_MIXTURES = CutOptions(components=5, iterations=4)
_COLOUR_LIMIT = 2.0
# Only the ratio of these two shapes the mask. Both are small beside MAX_LINK, which stands for
# an infinite link.
_COLOUR_WEIGHT = 0.025
_SMOOTHNESS = 4.0
_CONTRAST = 20.0
# How much of a step's squared length is its change of colour; the rest is its length in pixels.
_GEODESIC_SHARE = 0.7
_LENGTH_SCALE = 64


def geodesic_star(images: Tensor, seeds: Tensor) -> Tensor:
    """``(B, H, W)`` masks of ``(B, 3, H, W)`` images, star-convex about the foreground seeds."""
    return run_seeded(_cut, images, seeds, bytes_per_pixel=240)


def _cut(images: Tensor, seeds: Tensor) -> Tensor:
    sides = torch.stack([seeds == FOREGROUND, seeds == BACKGROUND], 1)
    palette = Palette.of(images, _MIXTURES.bits)
    models = fit_models(palette, sides, None, _MIXTURES)
    preference = colour_preference(palette, models, _COLOUR_LIMIT).nan_to_num_() * _COLOUR_WEIGHT

    contrasts = energy.colour_steps(images)
    contrasts *= energy.contrast_scale(contrasts).view(-1, 1, 1, 1)
    links = energy.links(energy.contrast_weights(contrasts * _CONTRAST, _SMOOTHNESS))
    forward, backward = _star_links(sides[:, 0], _step_lengths(contrasts), links)
    return solve(energy.terminals(preference, seeds), forward, backward).mask


def _step_lengths(contrasts: Tensor) -> Tensor:
    # β makes the mean contrast one half.
    squares = contrasts * (2 * _GEODESIC_SHARE) + (1 - _GEODESIC_SHARE)
    squares[:, 2:] += 1 - _GEODESIC_SHARE
    return squares.sqrt_().mul_(_LENGTH_SCALE).int()


def _star_links(centres: Tensor, lengths: Tensor, links: Tensor) -> tuple[Tensor, Tensor]:
    """The forward and backward links, with each pixel tied to the next one on its shortest path."""
    distance = geodesic_distance(centres, lengths)
    untied = ~centres
    directed = links.clone(), links
    for direction, step in enumerate(FORWARD):
        length = link_ends(lengths[:, direction], *step)[0]
        ends, untied_ends = link_ends(distance, *step), link_ends(untied, *step)
        for way in (0, 1):
            tied = (ends[way] == ends[1 - way] + length) & untied_ends[way]
            untied_ends[way].logical_xor_(tied)
            link_ends(directed[way][:, direction], *step)[0].masked_fill_(tied, MAX_LINK)
    return directed
