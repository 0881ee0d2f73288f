"""Paper 2's feature: the profile mold of a hand, and its weighted 8-bin HOG."""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch import ops
from gesturetorch.recognition.skin import crop_foreground, tones

MOLD_SIDE = 64

_CLOSING, _MEDIAN = 3, 3
_BINS, _CELL, _GRADIENT_FLOOR = 8, 8, 0.1
_LESSER_WEIGHT = 0.5


class MoldHog(nn.Module):
    """The feature for a photo's crops, which come without a tracker's mask."""

    def forward(self, crops: Tensor) -> Tensor:
        masks = crop_foreground(crops, tones(crops))
        return mold_features(profile_molds(masks, ops.mask_boxes(masks > 0.5)))


def profile_molds(masks: Tensor, boxes: Tensor) -> Tensor:
    """Stretch each box to a square, and smooth its mask: closing, median, Gaussian, threshold.

    Args:
        masks: ``(B, H, W)``, ``bool`` or floats that are over ½ on the hand.
        boxes: ``(B, 4)`` best-fit boxes.

    Returns:
        ``(B, 64, 64)`` ``bool``.
    """
    inside = box_crops(masks.float()[:, None], boxes, MOLD_SIDE)[:, 0].gt_(0.5).byte()
    return smoothed(ops.median(ops.closing(inside, _CLOSING), _MEDIAN).float()) > 0.5


def mold_features(molds: Tensor) -> Tensor:
    """``(B, 392)`` unit vectors: 8 directions in each of 7×7 cells, which overlap by half."""
    outlines = smoothed(molds.float())[:, None]
    cells = ops.hog_cells(
        outlines, _BINS, _CELL, signed=True, interpolate=True, floor=_GRADIENT_FLOOR
    )
    weighted = F.avg_pool2d(cells, 2, stride=1).sqrt_() * _cell_weights(molds.device)
    return F.normalize(weighted.permute(0, 2, 3, 1).flatten(1))


def box_crops(maps: Tensor, boxes: Tensor, side: int) -> Tensor:
    """``(B, C, side, side)`` bilinear views of ``(B, 4)`` boxes; zero outside the maps."""
    height, width = maps.shape[-2:]
    steps = (torch.arange(side, device=maps.device).float() + 0.5) / side
    x0, y0, x1, y1 = boxes.float()[..., None].unbind(1)
    xs, ys = x0.lerp(x1, steps) * (2 / width) - 1, y0.lerp(y1, steps) * (2 / height) - 1
    grid = torch.view_as_real(torch.complex(xs[:, None], ys[:, :, None]))
    return F.grid_sample(maps, grid, align_corners=False)


def smoothed(maps: Tensor) -> Tensor:
    """Float ``(..., H, W)`` maps after a 3×3 Gaussian filter, with zeros beyond the edge."""
    maps = F.pad(maps, (1, 1, 1, 1))
    maps = (maps[..., :-2, :] + maps[..., 2:, :]).add_(maps[..., 1:-1, :], alpha=2)
    return (maps[..., :-2] + maps[..., 2:]).add_(maps[..., 1:-1], alpha=2).mul_(1 / 16)


@cache
def _cell_weights(device: torch.device) -> Tensor:
    """Corners hold what the box caught by chance, and the centre what the hand is holding."""
    offsets = (torch.arange(7, device=device) - 3).abs()
    lesser = (offsets[:, None] + offsets >= 5) | (offsets[:, None].maximum(offsets) <= 1)
    return torch.where(lesser, _LESSER_WEIGHT, 1.0)
