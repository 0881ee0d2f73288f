"""The distance transform as batched tensor code, in ``log2(W)`` steps and with no host wait.

Along a row, a pixel's best column is never left of its left neighbour's. So the answers for every
``2s``-th pixel cut the columns into ranges, one for each pixel halfway between them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.chunks import map_chunks


def nearest(masks: Tensor, keep_index: bool) -> tuple[Tensor, Tensor]:
    _, height, width = masks.shape
    squares, index = map_chunks(_squares_and_indices, masks, 2, 96).unbind(1)
    found = squares < (height + width) ** 2
    distance = torch.where(found, squares.float().sqrt(), torch.inf)
    return distance, index * found if keep_index else index.new_empty(0)


def _squares_and_indices(masks: Tensor) -> Tensor:
    _, height, width = masks.shape
    y = torch.arange(height, device=masks.device)[:, None]
    x = torch.arange(width, device=masks.device)
    # A column with no background is given some, further off than any pixel of the image.
    far = height + width
    above = torch.where(masks, -far, y).cummax(1).values
    below = torch.where(masks, height + far, y).flip(1).cummin(1).values.flip(1)
    rows = torch.where(y - above <= below - y, above, below)
    columns = _best_columns((rows - y).square())
    rows = rows.gather(2, columns)
    return torch.stack([(rows - y).square() + (columns - x).square(), rows * width + columns], 1)


def _best_columns(costs: Tensor) -> Tensor:
    """For each ``x`` of each row, the first column ``c`` with the least ``costs[c] + (x - c)²``."""
    width = costs.shape[-1]
    bits = width.bit_length()
    columns = torch.arange(width, device=costs.device).expand_as(costs).contiguous()

    def offer(cost: Tensor, column: Tensor, x: Tensor) -> Tensor:
        return (cost + (x - column).square()) << bits | column

    # The answers so far, for the pixels 2s - 1, 4s - 1 and so on. Some lie beyond the row's end.
    known = columns[..., :0]
    for level in reversed(range(bits)):
        step = 1 << level
        pixels = torch.arange(step - 1, (1 << bits) - 1, 2 * step, device=costs.device)
        # Each range takes the columns after its left bound, up to its right one, and that bound.
        ranges = torch.searchsorted(known.contiguous(), columns)
        left = F.pad(known, (1, 0))
        best = offer(costs.gather(2, left), left, pixels)
        best.scatter_reduce_(2, ranges, offer(costs, columns, pixels[ranges]), "amin")
        known = torch.stack([left, best & (1 << bits) - 1], -1).flatten(2)[..., 1:]
    return known[..., :width]
