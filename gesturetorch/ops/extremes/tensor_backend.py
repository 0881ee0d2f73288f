"""Window extremes in plain PyTorch, for any device."""

import torch
import torch.nn.functional as F
from torch import Tensor


def extremes(maps: Tensor, reach: list[int], smallest: bool) -> Tensor:
    left, right, top, bottom = reach
    pick = torch.minimum if smallest else torch.maximum
    maps = F.pad(maps, reach, value=255 * smallest)
    for dim, side in ((1, top + 1 + bottom), (2, left + 1 + right)):
        span = 1
        while span < side:
            step = min(span, side - span)
            length = maps.shape[dim] - step
            maps = pick(maps.narrow(dim, 0, length), maps.narrow(dim, step, length))
            span += step
    return maps
