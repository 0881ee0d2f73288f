"""The HSV box as tensor code, for any device."""

from functools import reduce

import torch
from torch import Tensor


def inside(images: Tensor, wedges: list[int], low: int, high: int, least_value: int) -> Tensor:
    red, green, blue = images.unbind(1)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    result = _has_saturation(chroma, value, low, high) & (value >= least_value)
    red, green, blue = images.short().unbind(1)
    red, green = red.sub_(blue), green.sub_(blue)
    past = [green * x >= red * y for x, y in zip(wedges[::2], wedges[1::2], strict=True)]
    return result & reduce(torch.bitwise_or, map(torch.gt, past[::2], past[1::2]))


def _has_saturation(chroma: Tensor, value: Tensor, low: int, high: int) -> Tensor:
    """The terms are unsigned, and compare rightly as ``int16`` once they are lowered by 2¹⁵."""
    lowered, value = value.new_full((), -(1 << 15), dtype=torch.int16), value.short()
    middle = (value >> 1).add_(chroma.short(), alpha=255).add_(lowered)
    return (lowered.add(value, alpha=low) <= middle) & (middle < lowered.add(value, alpha=high + 1))
