"""The HSV box on a CPU, in one pass for each wedge. The casts keep the vectors' lanes narrow."""

import numpy as np
import torch
from numpy import int16, uint16
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel


def inside(images: Tensor, wedges: list[int], low: int, high: int, least_value: int) -> Tensor:
    result = images.new_zeros(len(images), *images.shape[2:])
    planes, flags = images.flatten(2).numpy(), result.flatten(1).numpy()
    limits = uint16(low), uint16(high + 1), np.uint8(least_value)

    def mark_image(index: int) -> None:
        for wedge in np.array(wedges, int16).reshape(-1, 4):
            _mark(planes[index], tuple(wedge), limits, flags[index])

    for_each_image(mark_image, len(images))
    return result.view(torch.bool)


@kernel
def _mark(planes: np.ndarray, wedge: tuple, limits: tuple, flags: np.ndarray) -> None:
    (x0, y0, x1, y1), (low, beyond, least_value) = wedge, limits
    reds, greens, blues = planes[0], planes[1], planes[2]
    for i in range(len(flags)):
        value = np.maximum(np.maximum(reds[i], greens[i]), blues[i])
        chroma = value - np.minimum(np.minimum(reds[i], greens[i]), blues[i])
        middle = uint16(uint16(255) * chroma + (value >> uint16(1)))
        fits = (uint16(low * value) <= middle) & (middle < uint16(beyond * value))
        red, green = int16(reds[i]) - int16(blues[i]), int16(greens[i]) - int16(blues[i])
        past = int16(green * x0) >= int16(red * y0)
        short = int16(green * x1) < int16(red * y1)
        flags[i] |= np.uint8(fits & past & short & (value >= least_value))
