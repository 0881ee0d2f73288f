"""Band links compiled by Numba, which passes over the fixed pixels."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.grid import FORWARD
from gesturetorch.ops.jit import kernel
from gesturetorch.ops.mincut import HARD

Ints = NDArray[np.int32]


def fill(edges: Tensor, images: Tensor, terminal: Tensor, scale: Tensor, table: Tensor) -> None:
    arrays = [tensor.numpy() for tensor in (edges, images, terminal, scale)]
    for_each_image(lambda i: _fill(*(array[i] for array in arrays), table.numpy()), len(edges))


@kernel
def _fill(
    edges: Ints, image: NDArray[np.uint8], terminal: Ints, scale: np.float32, table: Ints
) -> None:
    rows, columns = terminal.shape
    last = np.float32(table.shape[1] - 1)
    for y in range(rows):
        for x in range(columns):
            if abs(terminal[y, x]) >= HARD:
                continue
            for arc in range(8):
                direction, sign = arc & 3, 1 - 2 * (arc >> 2)
                row, column = y + sign * FORWARD[direction][0], x + sign * FORWARD[direction][1]
                if not (0 <= row < rows and 0 <= column < columns):
                    continue
                v, u = np.uint64(row), np.uint64(column)
                # A free pixel behind this one has filled the link between them.
                if sign < 0 and abs(terminal[v, u]) < HARD:
                    continue
                step = np.int64(0)
                for channel in range(3):
                    step += (np.int64(image[channel, y, x]) - np.int64(image[channel, v, u])) ** 2
                capacity = table[direction, np.uint64(min(np.float32(step) * scale, last))]
                if sign > 0:
                    edges[direction, y, x] = capacity
                else:
                    edges[direction, v, u] = capacity
