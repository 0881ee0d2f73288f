"""The connected regions of a skin mask, and which of them is most likely a hand."""

import torch
from torch import Tensor

_MOST_REGIONS = 255
_LEAST_PIXELS, _MOST_SHARE, _MOST_RIM_SHARE = 30, 0.6, 0.3
# Beyond this many pixels, size no longer speaks for a region.
_AMPLE_PIXELS, _SIZE_GAIN = 1200, 0.4
# Maps are summed in whole multiples of 1 / this, which is exact in any order.
_QUANTUM = 64


def choose_regions(
    labels: Tensor, skin: Tensor, rim: Tensor, merit: Tensor, last: Tensor, loyalty: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Pick the best region of each stream. The maps hold every second pixel of every second row.

    Args:
        labels: ``(B, h, w)`` from ``connected_components``.
        skin: 1 on the pixels that count.
        rim: 1 at the frame's edge.
        merit: What speaks for each pixel being a hand's. A region has its pixels' mean.
        last: 0–1, where this hand was in the frame before.
        loyalty: The merit of being the same hand as before.

    Returns:
        The ``(B, 1)`` label, or -1 if no region will do; ``(B, 1)`` 1 if it continues ``last``;
        and a map with 1 on all regions that have a hand's size and are not a wall.
    """
    height, width = labels.shape[1:]
    index = labels.flatten(1).clamp_max(_MOST_REGIONS).long()
    maps = torch.stack([skin, rim * skin, merit * skin, last * skin], 1).flatten(2)
    sums = maps.new_zeros(*maps.shape[:2], _MOST_REGIONS + 1)
    sums.scatter_add_(2, index[:, None].expand_as(maps), maps.mul_(_QUANTUM).round_())
    area, contact, merits, shared = sums.div_(_QUANTUM).unbind(1)

    plausible = area.gt(_LEAST_PIXELS / 4) & area.lt(_MOST_SHARE * height * width)
    plausible = (plausible & contact.lt(_MOST_RIM_SHARE * 2 * (height + width))).float()
    plausible[:, -1].zero_()  # The last label gathers all the regions that found no room.
    overlap = (shared / (0.2 * area + 1).maximum(0.4 * last.sum((1, 2))[:, None])).clamp_max_(1)
    size = area.clamp(1, _AMPLE_PIXELS / 4).log_()
    scores = (merits / (area + 1e-3)).add_(size, alpha=_SIZE_GAIN).add_(overlap, alpha=loyalty)
    best = scores.add_(plausible, alpha=100).argmax(1, keepdim=True)
    found = plausible.gather(1, best)
    continues = overlap.gather(1, best).gt_(0.15).mul_(found)
    return best.where(found > 0, -1), continues, plausible.gather(1, index).view_as(skin)
