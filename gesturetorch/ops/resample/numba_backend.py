"""Crop and resize compiled by Numba."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel

Bytes = NDArray[np.uint8]
Indices = NDArray[np.int64]


def mix_taps(pixels: Tensor, planes: Tensor, rows: Tensor, columns: Tensor, fill: int) -> Tensor:
    output = pixels.new_empty((len(planes), 3, rows.shape[2], columns.shape[2]))
    source, arrays = pixels.numpy(), [x.numpy() for x in (output, planes, rows, columns)]
    for_each_image(lambda i: _mix_crop(source, *(array[i] for array in arrays), fill), len(planes))
    return output


@kernel
def _mix_crop(
    pixels: Bytes, output: Bytes, planes: Indices, rows: Indices, columns: Indices, fill: int
) -> None:
    for channel in range(3):
        for y in range(rows.shape[1]):
            top = pixels[planes[channel] + rows[0, y] :]
            bottom = pixels[planes[channel] + rows[1, y] :]
            down, line = rows[2, y], output[channel, y]
            for x in range(columns.shape[1]):
                left, right = np.uint64(columns[0, x]), np.uint64(columns[1, x])
                across = columns[2, x]
                upper = top[left] * (16 - across) + top[right] * across
                lower = bottom[left] * (16 - across) + bottom[right] * across
                mixed = (upper * (16 - down) + lower * down + 128) >> 8
                line[x] = fill if down < 0 or across < 0 else mixed
