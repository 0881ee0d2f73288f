"""The op behind ``skin_hsv``.

Every bound is a linear inequality in 16-bit integers, so nothing is divided:

- A saturation ``255 chroma / value`` rounds to ``low`` … ``high`` where
  ``low * value <= 255 * chroma + value // 2 < (high + 1) * value``.
- With red and green taken relative to blue, a hue is a *ray* ``(x, y)``. The cross product
  ``green * x - red * y`` is positive for the half turn of colours after it. A range of hues is a
  *wedge*: the colours that are past one ray and not past another.

Every back end has one function, ``inside(images, wedges, low, high, least_value)``, with four
numbers in ``wedges`` for each.
"""

import colorsys

import torch
from torch import Tensor

from gesturetorch.ops.registry import back_end, register_op


def in_hsv_box(
    images: Tensor, hues: list[tuple[int, int]], saturations: tuple[int, int], least_value: int
) -> Tensor:
    """``(B, H, W)`` flags for ``(B, 3, H, W)`` bytes. Ranges are closed, in OpenCV's units."""
    wedges = [x for first, last in hues for hue in (first - 0.5, last + 0.5) for x in _ray(hue)]
    return _op(images, wedges, *saturations, least_value)


def _ray(hue: float) -> tuple[int, int]:
    red, green, blue = colorsys.hsv_to_rgb(hue % 180 / 180, 1, 60)
    return round(red - blue), round(green - blue)


def _output(images: Tensor, wedges: list[int], low: int, high: int, least_value: int) -> Tensor:
    return images.new_empty((images.shape[0], *images.shape[2:]), dtype=torch.bool)


def _dispatch(images: Tensor, wedges: list[int], low: int, high: int, least_value: int) -> Tensor:
    inside = back_end(__package__, images.device).inside
    return inside(images.contiguous(), wedges, low, high, least_value)


_op = register_op(
    "in_hsv_box",
    "(Tensor images, int[] wedges, int low, int high, int least_value) -> Tensor",
    _dispatch,
    _output,
)
