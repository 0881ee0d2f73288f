"""The pixel grid as a graph: link directions and shifts between neighbours."""

import torch.nn.functional as F
from torch import Tensor

#: ``(dy, dx)`` of a pixel's right, lower, lower-right and lower-left neighbour.
FORWARD = ((0, 1), (1, 0), (1, 1), (1, -1))


def shift(maps: Tensor, dy: int, dx: int, fill: float = 0) -> Tensor:
    """``(..., H, W)`` values of each pixel's neighbour at ``(dy, dx)``; ``fill`` off the grid."""
    return F.pad(maps, (-dx, dx, -dy, dy), value=fill)


def link_ends(maps: Tensor, dy: int, dx: int) -> tuple[Tensor, Tensor]:
    """Views of ``(..., H, W)`` maps at the tail and head of each link in a forward direction."""
    height, width = maps.shape[-2:]
    left, right = max(-dx, 0), max(dx, 0)
    return maps[..., : height - dy, left : width - right], maps[..., dy:, right : width - left]
