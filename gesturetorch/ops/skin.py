"""The papers' fixed skin-colour rules: an ellipse in CbCr, and a box in HSV."""

import math
from functools import partial

import torch
from torch import Tensor

from gesturetorch.ops.checks import to_uint8
from gesturetorch.ops.chunks import map_pixels
from gesturetorch.ops.color import YCBCR, Affine, check_rgb, mix_channels, to_levels
from gesturetorch.ops.hsv_box import in_hsv_box


def _ellipse_axis(along_cb: float, along_cr: float, centre: float, radius: float) -> Affine:
    """One coordinate of Eq. 27, over its radius, as a function of RGB."""
    *weights, offset = (along_cb * cb + along_cr * cr for cb, cr in zip(*YCBCR[1:], strict=True))
    offset -= along_cb * 109.38 + along_cr * 152.02 + centre
    return tuple(value / radius for value in (*weights, offset))


_MAJOR_AXIS = _ellipse_axis(math.cos(2.53), math.sin(2.53), centre=1.6, radius=26.39)
_MINOR_AXIS = _ellipse_axis(-math.sin(2.53), math.cos(2.53), centre=2.41, radius=14.03)


def skin_distance(images: Tensor) -> Tensor:
    """Each colour's squared radius in the skin ellipse: 0 at its centre and 1 on its rim.

    Args:
        images: ``(..., 3, H, W)`` RGB.

    Returns:
        ``(..., H, W)`` floats, differentiable.
    """
    return map_pixels(lambda chunk: _squared_radius(to_levels(chunk)), check_rgb(images), 8)


def skin_score(images: Tensor, sharpness: float = 4.0) -> Tensor:
    """A differentiable :func:`skin_ellipse`: ``sigmoid(sharpness * (1 - skin_distance))``.

    Returns:
        ``(..., H, W)`` in 0–1, and ½ on the ellipse's rim.
    """
    if not 0 < sharpness < math.inf:
        raise ValueError(f"sharpness must be positive and finite, not {sharpness}")
    return torch.sigmoid(sharpness * (1 - skin_distance(images)))


def skin_ellipse(images: Tensor, luma: tuple[float, float] | None = None) -> Tensor:
    """The pixels whose Cb and Cr lie inside the skin ellipse (paper 1, Eq. 27).

    Args:
        images: ``(..., 3, H, W)`` RGB. Floats are rounded to 8 bits.
        luma: Keep only ``low <= Y < high``, where Y spans 16–235.

    Returns:
        ``(..., H, W)`` ``bool``.
    """
    if luma is not None and not (isinstance(luma, tuple | list) and len(luma) == 2):
        raise TypeError(f"luma must be None or (low, high), not {luma!r}")
    if luma is not None and not luma[0] < luma[1]:
        raise ValueError(f"luma must be (low, high) with low < high, not {luma}")
    return map_pixels(partial(_in_ellipse, luma=luma), check_rgb(images), 8)


def skin_hsv(
    images: Tensor, hue_width: float = 12.5, hue_start: float = 167.5, intensity: float = 51
) -> Tensor:
    """The pixels that pass paper 2's Eq. 1, on H, S and V rounded to OpenCV's 8-bit units.

    Args:
        images: ``(..., 3, H, W)`` RGB. Floats are rounded to 8 bits.
        hue_width: Δ, up to 40. H, of 180, must lie in ``[0, Δ]`` or in ``[T_C, T_C + Δ]``.
        hue_start: T_C.
        intensity: T_I. S, of 255, must lie in ``[T_I, 3 T_I]``, and V must reach ``2 T_I``.

    Returns:
        ``(..., H, W)`` ``bool``.
    """
    if not (0 <= hue_width <= 40 and 0 <= hue_start <= 180 and 1 <= intensity <= 127):
        raise ValueError(
            "hue_width must lie in 0–40, hue_start in 0–180 and intensity in 1–127, "
            f"not {hue_width}, {hue_start} and {intensity}"
        )
    first, last = math.ceil(hue_start), min(math.floor(hue_start + hue_width), 179)
    hues = [(0, math.floor(hue_width))]
    if last == 179:
        hues = [(first, 180 + math.floor(hue_width))]
    elif first <= last:
        hues.append((first, last))
    limits = (math.ceil(intensity), min(int(3 * intensity), 255)), math.ceil(2 * intensity)
    return map_pixels(
        lambda chunk: in_hsv_box(to_uint8(chunk), hues, *limits), check_rgb(images), 4
    )


def _squared_radius(levels: Tensor) -> Tensor:
    major, minor = mix_channels(levels, _MAJOR_AXIS), mix_channels(levels, _MINOR_AXIS)
    return (major * major).addcmul_(minor, minor)


def _in_ellipse(images: Tensor, luma: tuple[float, float] | None) -> Tensor:
    levels = to_levels(to_uint8(images).contiguous())
    inside = _squared_radius(levels) < 1
    if luma is None:
        return inside
    brightness = mix_channels(levels, YCBCR[0])
    return inside & (brightness >= luma[0]) & (brightness < luma[1])
