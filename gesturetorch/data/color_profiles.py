"""Transforms to sRGB from ICC profiles, and from the CICP codes of ITU-T H.273 (``nclx``)."""

import io
import struct
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from gesturetorch.data.image_formats import UnsupportedImageError

_UNSPECIFIED = 2
_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
# The xy chromaticities of red, green, blue and white for each color_primaries code.
_PRIMARIES = {
    **dict.fromkeys((1, _UNSPECIFIED), ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060), _D65)),
    4: ((0.670, 0.330), (0.210, 0.710), (0.140, 0.080), _ILLUMINANT_C),
    5: ((0.640, 0.330), (0.290, 0.600), (0.150, 0.060), _D65),
    **dict.fromkeys((6, 7), ((0.630, 0.340), (0.310, 0.595), (0.155, 0.070), _D65)),
    8: ((0.681, 0.319), (0.243, 0.692), (0.145, 0.049), _ILLUMINANT_C),
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046), _D65),
    11: (*_P3, (0.314, 0.351)),
    12: (*_P3, _D65),
    22: ((0.630, 0.340), (0.295, 0.605), (0.155, 0.077), _D65),
}
_D50_XYZ = np.array([0.9642, 1.0, 0.8249])
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
# ITU-R BT.2408 puts the diffuse white of HDR content at 203 cd/m². Brighter values are clipped.
_HDR_WHITE_NITS = 203
_ICC_HEADER_BYTES, _ICC_TAG_ENTRY_BYTES = 128, 12


def get_srgb_transform(info: dict, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Get the transform to sRGB for an image with this Pillow ``info``, in mode RGB or CMYK.

    Returns:
        ``None`` if the image is sRGB or has no profile. As in viewers, an ICC profile that is
        broken or does not fit ``mode`` is ignored.

    Raises:
        UnsupportedImageError: The image has a CICP code that cannot be converted.
    """
    profile = info.get("icc_profile")
    if not profile and (codes := info.get("nclx_profile")):
        profile = _build_icc_profile(codes["color_primaries"], codes["transfer_characteristics"])
    return _build_transform(profile, mode) if profile else None


@lru_cache(maxsize=16)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        source, target = (
            ImageCms.getOpenProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
        )
        # The transform is shared between threads, which its one-pixel cache does not allow.
        flags = ImageCms.Flags.NOCACHE
        transform = ImageCms.buildTransform(source, target, mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return None
    return None if mode == "RGB" and _is_identity(transform) else transform


def _is_identity(transform: ImageCms.ImageCmsTransform) -> bool:
    """Whether a grid of colors changes by at most one level. A profile's name proves nothing."""
    levels = np.arange(0, 256, 17, dtype=np.uint8)
    colors = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)
    converted = np.asarray(transform.apply(Image.fromarray(colors)), int)
    return bool(np.abs(converted - colors).max() <= 1)


def _decode_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    """The EOTF of SMPTE ST 2084."""
    power = signal ** (32 / 2523)
    ratio = (power - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * power)
    return ratio ** (8192 / 1305) * 10_000 / _HDR_WHITE_NITS


def _decode_hlg(signal: np.ndarray) -> np.ndarray:
    """The EOTF of BT.2100 HLG at 1,000 cd/m², with the system gamma applied per channel."""
    highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, highlights) ** 1.2 * 1000 / _HDR_WHITE_NITS


# From a 0–1 signal to linear light, for each transfer_characteristics code.
_TRANSFER_FUNCTIONS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    # The SDR video codes describe a camera, not a display, and are shown with the sRGB curve.
    **dict.fromkeys((1, _UNSPECIFIED, 6, 7, 11, 12, 13, 14, 15), _decode_srgb),
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    16: _decode_pq,
    18: _decode_hlg,
}


@lru_cache(maxsize=16)
def _build_icc_profile(color_primaries: int, transfer_characteristics: int) -> bytes:
    """Build the matrix and tone curve profile that is equivalent to two CICP codes."""
    if color_primaries not in _PRIMARIES or transfer_characteristics not in _TRANSFER_FUNCTIONS:
        raise UnsupportedImageError(
            f"has an unsupported color space ({color_primaries=}, {transfer_characteristics=}); "
            "convert it to sRGB"
        )
    linear = _TRANSFER_FUNCTIONS[transfer_characteristics](np.linspace(0, 1, 256)).clip(0, 1)
    curve = struct.pack(">4s4xI256H", b"curv", 256, *(linear * 65535).round().astype(int))
    tags = dict.fromkeys((b"rTRC", b"gTRC", b"bTRC"), curve)
    colorants = [*_compute_rgb_to_xyz(_PRIMARIES[color_primaries]).T, _D50_XYZ]
    for name, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ", b"wtpt"), colorants, strict=True):
        tags[name] = struct.pack(">4s4x3i", b"XYZ ", *(xyz * 65536).round().astype(int))
    table, offset = struct.pack(">I", len(tags)), _ICC_HEADER_BYTES + 4
    offset += _ICC_TAG_ENTRY_BYTES * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, offset, len(content))
        offset += len(content)
    # Size, version 2, a display profile from RGB to XYZ, and the file signature.
    header = struct.pack(">I4xB3x12s12x4s", offset, 2, b"mntrRGB XYZ ", b"acsp")
    return header.ljust(_ICC_HEADER_BYTES, b"\0") + table + b"".join(tags.values())


def _compute_rgb_to_xyz(chromaticities: tuple[tuple[float, float], ...]) -> np.ndarray:
    """Compute the ``(3, 3)`` matrix from linear RGB to XYZ, adapted to the D50 white of ICC."""
    xyz = np.array([[x / y, 1, (1 - x - y) / y] for x, y in chromaticities]).T
    primaries, white = xyz[:, :3], xyz[:, 3]
    gains = np.diag((_BRADFORD @ _D50_XYZ) / (_BRADFORD @ white))
    adaptation = np.linalg.solve(_BRADFORD, gains @ _BRADFORD)
    return adaptation @ (primaries * np.linalg.solve(primaries, white))
