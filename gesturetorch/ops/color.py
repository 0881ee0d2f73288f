"""Colour spaces. Input is RGB, ``uint8`` 0–255 or float 0–1; output is float and differentiable."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_pixels, check_tensor, to_float
from gesturetorch.ops.chunks import map_pixels

#: An affine function of 0–255 colours: the weights of red, green and blue, and an offset.
Affine = Sequence[float]

#: Y, Cb and Cr in studio swing, as paper 1's Eq. 26 prints them.
YCBCR: tuple[Affine, Affine, Affine] = (
    (65.738 / 256, 129.057 / 256, 25.06 / 256, 16),
    (-37.945 / 256, -74.494 / 256, 112.43 / 256, 128),
    (112.439 / 256, -94.154 / 256, -18.28 / 256, 128),
)
_GRAY = (0.299 / 255, 0.587 / 255, 0.114 / 255, 0)
# Below this a colour counts as grey or black, which bounds the gradients of hue and saturation.
_LEAST_DIVISOR = 1e-6


def rgb_to_ycbcr(images: Tensor) -> Tensor:
    """Studio-swing YCbCr (paper 1, Eq. 26).

    Args:
        images: ``(..., 3, H, W)`` RGB.

    Returns:
        ``(..., 3, H, W)`` in 8-bit units for any input type: Y 16–235, Cb and Cr 16–240.
    """
    return map_pixels(_ycbcr, check_rgb(images), 12)


def rgb_to_gray(images: Tensor) -> Tensor:
    """BT.601 luma, as in OpenCV and Pillow: ``(..., 3, H, W)`` to ``(..., 1, H, W)`` in 0–1."""
    return map_pixels(_gray, check_rgb(images), 8)


def rgb_to_hsv(images: Tensor) -> Tensor:
    """Hue, saturation and value.

    Args:
        images: ``(..., 3, H, W)`` RGB.

    Returns:
        ``(..., 3, H, W)``, each in 0–1. Hue is in turns from red, and 0 for a grey. OpenCV's 8-bit
        units are these times 180, 255 and 255.
    """
    return map_pixels(_hsv, check_rgb(images), 16)


def _ycbcr(images: Tensor) -> Tensor:
    levels = to_levels(images)
    return torch.stack([mix_channels(levels, row) for row in YCBCR], -3)


def _gray(images: Tensor) -> Tensor:
    return mix_channels(to_levels(images), _GRAY).clamp(max=1).unsqueeze(-3)


def _hsv(images: Tensor) -> Tensor:
    red, green, blue = to_float(images).unbind(-3)
    value = red.maximum(green).maximum(blue)
    chroma = value - red.minimum(green).minimum(blue)
    # Weights of 0 and 1 choose as torch.where would, which is several times slower on a CPU.
    is_red, is_green = (channel.detach().clone().eq_(value.detach()) for channel in (red, green))
    sixths = (red - green).add_(chroma, alpha=4).lerp((blue - red).add_(chroma, alpha=2), is_green)
    sixths = sixths.lerp(green - blue, is_red)
    hue = (sixths / (6 * chroma.clamp_min(_LEAST_DIVISOR)) + 1).frac()
    return torch.stack([hue, chroma / value.clamp_min(_LEAST_DIVISOR), value], -3)


def to_log_ratios_(levels: Tensor, weight: float = 1 / 3) -> Tensor:
    """Turn positive ``(B, 3, ...)`` RGB, in place, into ln R/G, ln G/B and ``weight`` · ln RGB.

    Exposure and shade move the last alone, so light and dark skin share the first two.
    """
    logs = levels.log_()
    red, green, blue = (logs[:, channel] for channel in range(3))
    level = (red + green).add_(blue).mul_(weight)
    red.sub_(green)
    green.sub_(blue)
    blue.copy_(level)
    return logs


def check_rgb(images: object) -> Tensor:
    """Return ``images`` if they are ``(..., 3, H, W)`` pixels."""
    return check_pixels(check_tensor(images, "images", "... 3 H W"))


def to_levels(images: Tensor) -> Tensor:
    """Checked pixels as floats in 0–255. ``x`` and ``x / 255`` in ``float32`` give equal values."""
    return images.float() if images.dtype == torch.uint8 else to_float(images).mul_(255)


def mix_channels(levels: Tensor, affine: Affine) -> Tensor:
    """``(..., H, W)`` values of ``affine``. It is no matrix product, which TF32 would round."""
    red, green, blue = levels.unbind(-3)
    return (
        (red * affine[0]).add_(green, alpha=affine[1]).add_(blue, alpha=affine[2]).add_(affine[3])
    )
