"""*Halves* of maps: every second pixel of every second row. Most of tracking needs no more."""

import torch
from torch import Tensor


def half(maps: Tensor) -> Tensor:
    """``(B, h, w)`` maps as ``(B, h / 2, w / 2)``."""
    return maps[:, ::2, ::2].contiguous()


def doubled(halves: Tensor) -> Tensor:
    """Each value four times. Pairing them as complex numbers is the fastest copy on a CPU."""
    rows = torch.complex(halves, halves).view(torch.float32)
    return torch.cat([rows, rows], 2).view(len(rows), -1, rows.shape[2])
