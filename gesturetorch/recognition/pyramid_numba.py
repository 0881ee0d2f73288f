"""The CPU back end of :meth:`Pyramid.crops`. It reads the bytes, and copies no level to floats."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel

Floats = NDArray[np.float32]

_HALF, _LEVEL = np.float32(0.5), np.float32(1 / 255)


def sample(levels: list[Tensor], depths: Tensor, maps: Tensor, size: int) -> Tensor:
    """Bilinear crops for ``(n, K, 2, 3)`` maps into the levels with the ``(n, K)`` depths."""
    crops = maps.new_empty(*depths.shape, 3, size, size)
    pixels = [level.contiguous().numpy() for level in levels]
    # A window that is not a number must not become an address.
    places, chosen = maps.nan_to_num(0, 0, 0).contiguous().numpy(), depths.nan_to_num(0).numpy()
    results = crops.numpy()

    def sample_image(index: int) -> None:
        for depth, level in enumerate(pixels):
            _sample(level[index], places[index], chosen[index] == depth, results[index])

    for_each_image(sample_image, len(crops))
    return crops


@kernel
def _sample(
    image: NDArray[np.uint8], maps: Floats, wanted: NDArray[np.bool_], crops: Floats
) -> None:
    _, height, width = image.shape
    size, values = crops.shape[2], image.ravel()
    steps = ((np.arange(size) + 0.5) / size - 0.5).astype(np.float32)
    columns, rows = np.empty(size, np.uint32), np.empty(size, np.uint32)
    rightward, downward = np.empty(size, np.float32), np.empty(size, np.float32)
    corners = np.empty((3, size), np.uint32)
    pixel, line, plane = np.uint64(1), np.uint64(width), np.uint64(height * width)
    for index in np.flatnonzero(wanted):
        for y in range(size):
            _locate(maps[index, 0], steps, steps[y], width, columns, rightward)
            _locate(maps[index, 1], steps, steps[y], height, rows, downward)
            for x in range(size):
                for channel in range(3):
                    at = np.uint64(channel) * plane + rows[x] * line + columns[x]
                    above = values[at] | values[at + pixel] << 8
                    below = values[at + line] | values[at + line + pixel] << 8
                    corners[channel, x] = above | below << 16
            for channel in range(3):
                _blend(corners[channel], rightward, downward, crops[index, channel, y])


@kernel
def _locate(
    axis: Floats,
    steps: Floats,
    down: np.float32,
    length: int,
    pixels: NDArray[np.uint32],
    shares: Floats,
) -> None:
    """Along one axis, for a row of a crop: the first of two pixels, and the second one's share."""
    start, across, last = axis[0] + axis[2] * down - _HALF, axis[1], np.float32(length - 1)
    for x in range(len(steps)):
        place = min(max(start + across * steps[x], np.float32(0)), last)
        first = min(np.floor(place), last - np.float32(1))
        pixels[x], shares[x] = np.int32(first), place - first


@kernel
def _blend(corners: NDArray[np.uint32], rightward: Floats, downward: Floats, row: Floats) -> None:
    """Interpolate between the four bytes of each of the ``corners``. This loop vectorises."""
    for x in range(len(row)):
        a, b = np.float32(np.uint8(corners[x])), np.float32(np.uint8(corners[x] >> 8))
        c, d = np.float32(np.uint8(corners[x] >> 16)), np.float32(np.uint8(corners[x] >> 24))
        above, below = a + (b - a) * rightward[x], c + (d - c) * rightward[x]
        row[x] = (above + (below - above) * downward[x]) * _LEVEL
