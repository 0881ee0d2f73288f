"""The Gibbs energy (paper 1, Eq. 21–25 and Table 1), and its integer form for the cut."""

import torch
from torch import Tensor

from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.mincut import HARD
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND

# Integer capacity per nat. It is fixed, so that one round's flow fits the next round's graph.
_CAPACITY_SCALE = 256
# No pixel's links come near this many nats, so a larger preference changes nothing.
_MAX_NATS = 1e6


def colour_steps(images: Tensor) -> Tensor:
    """``(B, 4, H, W)`` squared colour differences to the forward neighbours; zero off the grid."""
    colours = images if images.is_floating_point() else images.float()
    steps = colours.new_zeros(len(images), 4, *images.shape[-2:])
    for direction, step in enumerate(FORWARD):
        total = link_ends(steps[:, direction], *step)[0]
        for difference in torch.sub(*link_ends(colours, *step)).unbind(1):
            total.addcmul_(difference, difference)
    return steps


def contrast_scale(steps: Tensor) -> Tensor:
    """``(B,)`` values of β (Eq. 25); finite on a constant image.

    Args:
        steps: The :func:`colour_steps` of each image, or of several patches of it, joined on dim 1.
    """
    patches, height, width = steps.shape[1] // 4, *steps.shape[-2:]
    count = patches * sum((height - dy) * (width - abs(dx)) for dy, dx in FORWARD)
    # Whole-number steps sum exactly in float64, so β is the same on every device.
    total = steps.sum((1, 2, 3), dtype=torch.float64)
    return (count / (2 * total).clamp_min(1e-9)).to(steps.dtype)


def contrast_weights(contrasts: Tensor, smoothness: float) -> Tensor:
    """The cost of separating each pixel from its four forward neighbours (Eq. 24).

    Args:
        contrasts: :func:`colour_steps` times β.
        smoothness: The cost between two equal colours, γ.
    """
    weights = contrasts.clamp_max(20).neg_().exp_() * smoothness
    weights[:, 2:] *= 0.5**0.5
    return weights


def links(weights: Tensor) -> Tensor:
    """:func:`contrast_weights` as the ``edges`` of a cut."""
    return (weights * _CAPACITY_SCALE).int()


def terminals(preference: Tensor, seeds: Tensor | None) -> Tensor:
    """The ``terminal`` of a cut, from how many nats cheaper each pixel is as foreground."""
    terminal = preference.clamp(-_MAX_NATS, _MAX_NATS).mul_(_CAPACITY_SCALE).int()
    if seeds is None:
        return terminal
    side = (seeds == FOREGROUND).view(torch.int8) - (seeds == BACKGROUND).view(torch.int8)
    # Twice HARD outweighs any preference, and stays within int32.
    return terminal.add_(side.int(), alpha=2 * HARD)
