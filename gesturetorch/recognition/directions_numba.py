"""The CPU back end of :func:`features.directions`, where most of a prediction's time would go."""

import math

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.jit import kernel

Floats = NDArray[np.float32]

# atan(t) / t on 0–1 as a polynomial in t², highest power first (Abramowitz and Stegun, 4.4.49).
_HIGH_TERMS = (0.0028662257, -0.0161657367, 0.0429096138, -0.07528964, 0.1065626393)
_ATAN = np.array([*_HIGH_TERMS, -0.1420889944, 0.1999355085, -0.3333314528, 1], np.float32)
_TINY, _PI = np.float32(1e-30), np.float32(math.pi)
_BAND_PIXELS = 768


def directions(pictures: Tensor, bins: int, cell: int) -> Tensor:
    """For ``(n, 1, h, w)`` ``float32`` pictures of whole cells, and two or more ``bins``."""
    count, _, height, width = pictures.shape
    cells = pictures.new_zeros(count, height // cell, width // cell, bins)
    _vote(pictures.contiguous().numpy(), cell, cells.numpy())
    return cells.permute(0, 3, 1, 2)


@kernel
def _vote(pictures: Floats, cell: int, cells: Floats) -> None:
    count, _, height, width = pictures.shape
    bins = cells.shape[3]
    # Loops run over bands of whole cells, because a crop's rows are too short to vectorise well.
    band = min(max(_BAND_PIXELS // (cell * width), 1) * cell, height) * width
    dx, dy = np.empty(band, np.float32), np.empty(band, np.float32)
    lower, upper = np.empty(band, np.float32), np.empty(band, np.float32)
    slots, following = np.empty(band, np.uint32), np.empty(band, np.uint32)
    places = np.arange(band)
    starts = places // (cell * width) * (width // cell) + places % width // cell
    starts = (starts * bins).astype(np.uint32)
    for index in range(count):
        pixels, sums = pictures[index].ravel(), cells[index].ravel()
        for start in range(0, height * width, band):
            size = min(band, height * width - start)
            _differences(pixels, start, 1, dx[:size])
            _differences(pixels, start, width, dy[:size])
            for row in range(0, size, width):
                dx[row] = dx[row + width - 1] = 0
            _split(
                dx[:size], dy, bins, np.float32(1 / cell**2), starts, slots, following, lower, upper
            )
            own = sums[start // cell**2 * bins :]
            # Neighbours mostly vote for the same sum, and would each wait for the one before.
            for phase in range(cell):
                for step in range(size // cell):
                    at = np.uint64(step * cell + phase)
                    own[slots[at]] += lower[at]
                    own[following[at]] += upper[at]


@kernel
def _differences(pixels: Floats, start: int, reach: int, result: Floats) -> None:
    """From ``start`` on, the pixel ``reach`` ahead less the one behind; 0 where one is missing."""
    first = min(max(reach - start, 0), len(result))
    last = max(min(len(pixels) - reach - start, len(result)), first)
    result[:first], result[last:] = 0, 0
    ahead, behind = pixels[start + first + reach :], pixels[start + first - reach :]
    inner = result[first:last]
    for x in range(len(inner)):
        inner[x] = ahead[x] - behind[x]


@kernel
def _split(
    dx: Floats,
    dy: Floats,
    bins: int,
    scale: np.float32,
    starts: NDArray[np.uint32],
    slots: NDArray[np.uint32],
    following: NDArray[np.uint32],
    lower: Floats,
    upper: Floats,
) -> None:
    """Share each gradient between the two nearest bins. It has no calls, so it vectorises."""
    per_radian, turn = np.float32(bins / (2 * math.pi)), np.float32(bins)
    # Several short loops are faster than a long one, in which each step waits for the last.
    for x in range(len(dx)):
        across, down = abs(dx[x]), abs(dy[x])
        upper[x] = np.divide(min(across, down), max(across, down) + _TINY)
        lower[x] = np.sqrt(across * across + down * down) * scale
    for x in range(len(dx)):
        slope, angle = upper[x], _ATAN[0]
        for power in range(1, len(_ATAN)):
            angle = angle * (slope * slope) + _ATAN[power]
        upper[x] = angle * slope
    for x in range(len(dx)):
        angle, length = upper[x], lower[x]
        angle = _PI * np.float32(0.5) - angle if abs(dy[x]) > abs(dx[x]) else angle
        angle = _PI - angle if dx[x] < 0 else angle
        place = (-angle if dy[x] < 0 else angle) * per_radian - np.float32(0.5)
        slot = np.floor(place)
        upper[x] = length * (place - slot)
        lower[x] = length - upper[x]
        after = slot + np.float32(1)
        slots[x] = starts[x] + np.uint32(np.int32(slot + turn if slot < 0 else slot))
        following[x] = starts[x] + np.uint32(np.int32(after + turn if after < 0 else after))
