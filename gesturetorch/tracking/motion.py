"""Where skin moved last."""

import torch
from torch import Tensor

from gesturetorch.recognition.algebra import matmul
from gesturetorch.recognition.features import halved

_CELL = 4
_SPREAD_PIXELS = 8.0
# Old motion fades by 1 / e for this many pixels of new motion, and barely at all without any.
_FADE_PIXELS, _IDLE_MEMORY = 100.0, 0.99
_CLEAR_MOTION_PIXELS = 20.0


class MotionHeat:
    """A memory of motion that only newer motion displaces, so a hand that stops stays warm."""

    def __init__(self, streams: int, size: tuple[int, int], device: torch.device):
        self._cells = torch.zeros(
            streams, size[0] // _CELL, size[1] // _CELL, device=device
        ).float()
        self._down, self._across = _spread(size[0], device), _spread(size[1], device).T

    def update(self, stir: Tensor) -> tuple[Tensor, Tensor]:
        """Take in a map of moving skin, at every second pixel of every second row.

        Returns:
            The heat of those pixels in 0–1, all 1 before any motion; and ``(B, 1, 1)`` in 0–1, how
            clearly something moves now.
        """
        fresh = halved(stir).sub_(0.15).clamp_min_(0)
        pixels = fresh.sum((1, 2), keepdim=True) * _CELL**2
        kept = (pixels / -_FADE_PIXELS).clamp_min_(-0.7).exp_().mul_(_IDLE_MEMORY)
        self._cells = fresh.addcmul_(self._cells, kept).add_(1e-9)
        heat = matmul(self._down, matmul(self._cells, self._across)).add_(0.5)
        heat = heat.div_(heat.amax((1, 2), keepdim=True) * 0.5 + 0.25).clamp_max_(1)
        return heat, (pixels / _CLEAR_MOTION_PIXELS).clamp_max_(1)


def _spread(side: int, device: torch.device) -> Tensor:
    """Gaussian weights from each cell to every second pixel."""
    pixels = torch.arange(0, side, 2, device=device)
    cells = torch.arange(1, side, _CELL, device=device)
    return (
        (-0.5 * ((pixels[:, None] - cells).float() / _SPREAD_PIXELS).square()).clamp_min(-30).exp()
    )
