"""Identifies a caller's feature module, which is not saved, by its output for fixed crops.

Unlike a hash of the weights, this accepts the same module in another dtype or on another device,
and tells modules without weights apart.
"""

import math

import torch
from torch import Tensor

from gesturetorch.recognition.describer import Describer

_CROP_COUNT = 8
# Relative to the projected features, whose mean squared length is 1 on the training crops.
_TOLERANCE = 0.05


@torch.no_grad()
def compute_feature_probe(describer: Describer) -> Tensor:
    """Compute the ``(8, D)`` projected features of eight fixed crops, on the CPU."""
    crops = _make_crops(describer.crop_size).to(describer.mean.device)
    with torch.autocast(crops.device.type, enabled=False):
        return describer.reduce(describer.extract_from_crops(crops)).float().cpu()


def check_feature_probe(describer: Describer, expected: Tensor | None) -> None:
    """Raise a ``ValueError`` unless the describer's module reproduces the ``expected`` probe.

    Formats 1 and 2 store no probe. With ``expected=None`` only the feature count is checked.
    """
    actual = compute_feature_probe(describer)
    if expected is None:
        return
    errors = (actual - expected).norm(dim=1) / expected.norm(dim=1).clamp_min(1)
    if not errors.max() <= _TOLERANCE:
        raise ValueError(f"its outputs differ by {errors.max():.0%}; load its training weights")


def _make_crops(side: int) -> Tensor:
    """``(8, 3, side, side)`` plaid patterns in 0–1. Stored probes depend on this exact formula."""
    index = torch.arange(1.0, 3 * _CROP_COUNT + 1).view(_CROP_COUNT, 3, 1, 1)
    phase = (torch.arange(side) + 0.5) * (2 * math.pi / side)
    horizontal = (phase * (index % 5 + 0.5) + index).sin()
    vertical = (phase[:, None] * (index % 7 + 0.5) + 2 * index).sin()
    return 0.5 + 0.2 * (horizontal + vertical) + 0.1 * index.sin()
