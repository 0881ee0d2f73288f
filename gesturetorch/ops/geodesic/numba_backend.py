"""Raster sweeps compiled by Numba: down and up the image, until nothing changes."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel

Ints = NDArray[np.int32]


def relax(distance: Tensor, lengths: Tensor) -> Tensor:
    maps, links = distance.numpy(), lengths.numpy()
    for_each_image(lambda index: _sweep(maps[index], links[index]), len(distance))
    return distance


@kernel
def _sweep(distance: Ints, lengths: Ints) -> None:
    rows = len(distance)
    for y in range(rows):
        _along_row(distance[y], lengths[0, y])
    # A row is fresh until its latest values have been offered to the row below, or above.
    fresh = np.ones((2, rows), np.bool_)
    while fresh.any():
        for upward in range(2):
            for step in range(rows):
                y = rows - 1 - step if upward else step
                target = y - 1 if upward else y + 1
                offer, fresh[upward, y] = fresh[upward, y], False
                if not offer or step == rows - 1:
                    continue
                start, end, top = distance[y], distance[target], min(y, target)
                falling, rising = lengths[2, top, :-1], lengths[3, top, 1:]
                changed = _offer(start, end, lengths[1, top])
                changed |= _offer(start[:-1], end[1:], rising if upward else falling)
                changed |= _offer(start[1:], end[:-1], falling if upward else rising)
                if changed:
                    _along_row(end, lengths[0, target])
                    fresh[0, target] = fresh[1, target] = True


@kernel
def _offer(start: Ints, end: Ints, lengths: Ints) -> bool:
    changed = False
    for x in range(len(end)):
        offered = np.int32(start[x] + lengths[x])
        changed |= offered < end[x]
        end[x] = min(end[x], offered)
    return changed


@kernel
def _along_row(row: Ints, lengths: Ints) -> None:
    best = np.int64(row[0])
    for x in range(1, len(row)):
        best = min(best + lengths[np.uint64(x - 1)], row[np.uint64(x)])
        row[np.uint64(x)] = best
    for x in range(len(row) - 2, -1, -1):
        best = min(best + lengths[np.uint64(x)], row[np.uint64(x)])
        row[np.uint64(x)] = best
