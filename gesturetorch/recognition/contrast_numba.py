"""The CPU back end of :func:`features.local_contrast`."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.jit import kernel

Floats = NDArray[np.float32]


def local_contrast(cells: Tensor, floor: float) -> Tensor:
    """For ``(n, bins, h, w)`` ``float32`` cells. The result has its channels last in memory."""
    cells = cells.permute(0, 2, 3, 1).contiguous()
    result = cells.new_empty(cells.shape)
    _normalise(cells.numpy(), np.float32(floor), result.numpy())
    return result.permute(0, 3, 1, 2)


@kernel
def _normalise(cells: Floats, floor: np.float32, result: Floats) -> None:
    count, height, width, bins = cells.shape
    energy, stacked = np.empty((height, width), np.float32), np.empty(width + 2, np.float32)
    for index in range(count):
        for y in range(height):
            for x in range(width):
                total = np.float32(0)
                for slot in range(bins):
                    total += cells[index, y, x, slot]
                energy[y, x] = total
        for y in range(height):
            above, below = energy[max(y - 1, 0)], energy[min(y + 1, height - 1)]
            for x in range(width):
                stacked[x + 1] = above[x] + energy[y, x] + below[x]
            stacked[0], stacked[-1] = stacked[1], stacked[-2]
            for x in range(width):
                around = (stacked[x] + stacked[x + 1] + stacked[x + 2]) * np.float32(1 / 9)
                gain = np.divide(np.float32(1), around + floor)
                for slot in range(bins):
                    result[index, y, x, slot] = cells[index, y, x, slot] * gain
        values = result[index].ravel()
        for place in range(len(values)):
            values[place] = np.sqrt(values[place])
