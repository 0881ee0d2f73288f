"""Window extremes on a CPU, in bands of rows that stay in the cache."""

import numpy as np
import torch
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel

_BAND_BYTES = 1 << 16


def extremes(maps: Tensor, reach: list[int], smallest: bool) -> Tensor:
    result = torch.empty_like(maps)
    pixels, output, flip = maps.numpy(), result.numpy(), np.uint8(255 * smallest)
    for_each_image(lambda i: _maxima(pixels[i], tuple(reach), flip, output[i]), len(maps))
    return result


@kernel
def _maxima(
    image: np.ndarray, reach: tuple[int, int, int, int], flip: np.uint8, output: np.ndarray
) -> None:
    """A minimum is the maximum of flipped bytes, flipped back."""
    height, width = image.shape
    left, right, top, bottom = reach
    pitch = left + width + right
    band = min(max(_BAND_BYTES // pitch, 4 * (top + bottom), 1), height)
    values, spare = np.empty((2, (top + band + bottom) * pitch), np.uint8)
    for first in range(0, height, band):
        stop = min(first + band, height)
        length = (top + stop - first + bottom) * pitch
        values[:length] = 0
        for y in range(max(first - top, 0), min(stop + bottom, height)):
            _copy(image[y], flip, values[(y - first + top) * pitch + left :], width)
        # On the flat buffer a shift is contiguous. What wraps around lands in the padding.
        for stride, side in ((pitch, top + 1 + bottom), (1, left + 1 + right)):
            span = 1
            while span < side:
                step = min(span, side - span)
                length -= step * stride
                _larger(values, values[step * stride :], spare, length)
                values, spare = spare, values
                span += step
        for y in range(first, stop):
            _copy(values[(y - first) * pitch :], flip, output[y], width)


@kernel
def _larger(first: np.ndarray, second: np.ndarray, target: np.ndarray, count: int) -> None:
    """Inside its caller, this loop is not vectorised for every processor."""
    for i in range(count):
        target[i] = np.maximum(first[i], second[i])


@kernel
def _copy(source: np.ndarray, flip: np.uint8, target: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] = source[i] ^ flip
