"""Feature extractors: ``(N, 3, S, S)`` crops in 0–1 to ``(N, F)`` rows."""

from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.ops import hog, hog_blocks, hog_cells, hu_moments
from gesturetorch.ops.checks import known_pixels
from gesturetorch.ops.chunks import map_chunks
from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.recognition.mold import MoldHog
from gesturetorch.recognition.skin import box_mean, crop_foreground, tones

HU_COUNT = 7
_LEAST_MOMENT = 1e-12


class HandHog(nn.Module):
    """Signed HOGs of three views of a crop.

    The first is the grey crop with its background faded out, which counts most. The plain grey
    crop stands in where the colours do not part hand and background. The redness shows the outline
    without shadows.
    """

    def forward(self, crops: Tensor) -> Tensor:
        return map_chunks(self._describe, crops, 3, 4)

    def _describe(self, crops: Tensor) -> Tensor:
        colours, grey = tones(crops), brightness(crops)
        hand = grey * box_mean(crop_foreground(crops, colours), 3)[:, None]
        blocks = [
            hog_blocks(overlapping(directions(hand, 16, 4))),
            hog_blocks(overlapping(directions(grey, 12, 4))),
            local_contrast(overlapping(directions(halved(redness(colours)), 12, 2)), 0.006),
        ]
        rows = [block.permute(0, 2, 3, 1).flatten(1) for block in blocks]
        return torch.cat([rows[0], 0.7 * rows[1], 0.7 * rows[2]], 1)


class HogHu(nn.Module):
    """Paper 1's features: the HOG of the grey crop, then its signed-log Hu moments."""

    @known_pixels()
    def forward(self, crops: Tensor) -> Tensor:
        grey = brightness(crops)
        moments = hu_moments((grey / grey.amax((2, 3), keepdim=True).clamp_min(1e-6))[:, 0])
        # This is ±log|h| up to a constant, but continuous where a moment changes its sign.
        return torch.cat([hog(grey), (moments / _LEAST_MOMENT).asinh()], 1)


FEATURES: dict[str, type[nn.Module]] = {"hog": HandHog, "hog_hu": HogHu, "mold": MoldHog}


def brightness(images: Tensor) -> Tensor:
    """``(n, 1, h, w)`` luma. Unlike ``rgb_to_gray`` it reads no range, so the host never waits."""
    red, green, blue = images.split(1, 1)
    return (red * 0.299).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def redness(colours: Tensor) -> Tensor:
    """The first of the :func:`tones` as an ``(n, 1, h, w)`` picture in 0–1."""
    return (0.5 + 0.5 * colours[:, :1]).clamp_(0, 1)


def halved(maps: Tensor) -> Tensor:
    """The means of 2 × 2 pixels."""
    height, width = maps.shape[-2] // 2 * 2, maps.shape[-1] // 2 * 2
    rows = maps[..., :height:2, :width] + maps[..., 1::2, :width]
    return (rows[..., ::2] + rows[..., 1::2]).mul_(0.25)


def directions(pictures: Tensor, bins: int, cell: int) -> Tensor:
    """Signed, interpolated HOG cells."""
    whole_cells = not (pictures.shape[-2] % cell or pictures.shape[-1] % cell)
    if _suits_numba(pictures) and whole_cells and pictures.shape[1] == 1:
        return import_module(f"{__package__}.directions_numba").directions(pictures, bins, cell)
    with known_pixels():
        return hog_cells(pictures, bins, cell, signed=True, interpolate=True)


def local_contrast(cells: Tensor, floor: float) -> Tensor:
    """Square roots of cells over the gradient energy around them; below ``floor`` that is noise."""
    if _suits_numba(cells):
        return import_module(f"{__package__}.contrast_numba").local_contrast(cells, floor)
    return (cells / (box_mean(cells.sum(1), 3)[:, None] + floor)).sqrt_()


def overlapping(cells: Tensor) -> Tensor:
    """Cells of twice the side, with soft borders, so that a small shift changes them little."""
    cells = F.pad(cells.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    for dim in (1, 2):
        taps = cells.unfold(dim, 4, 2)
        cells = (taps[..., 0] + taps[..., 3]).add_(taps[..., 1] + taps[..., 2], alpha=3)
    return cells.permute(0, 3, 1, 2) / 64


def _suits_numba(maps: Tensor) -> bool:
    plain = maps.dtype == torch.float32 and not maps.requires_grad
    return uses_cpu_kernels(maps.device) and plain and maps.numel() > 0
