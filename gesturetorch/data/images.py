"""Image files, read as a viewer shows them: upright, in sRGB, and over white where transparent."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gesturetorch.data.atomic import StrPath, atomic_file
from gesturetorch.data.color_profiles import get_srgb_transform
from gesturetorch.data.image_formats import SIDEWAYS, ImageSource, open_image, upright_turn
from gesturetorch.data.notes import Note, note_chunk
from gesturetorch.ops.checks import check_count, check_masks, check_pixels, check_tensor, to_uint8


def read_image(path: ImageSource, max_side: int | None = None) -> Tensor:
    """Read an image file, whatever its suffix says. Of several frames, the first is read.

    Args:
        path: A JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP, GIF, JPEG 2000 or Netpbm file, as a path
            or as a binary file object.
        max_side: Shrink a larger image until its longer side has this length. A JPEG is then
            decoded at reduced size, which is faster.

    Returns:
        ``(3, H, W)`` ``uint8`` RGB, upright.

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is no image, is damaged, has more than 179 megapixels, or has a color space
            that cannot be converted.
    """
    return read_reduced(path, max_side)[0]


def read_reduced(path: ImageSource, max_side: int | None) -> tuple[Tensor, tuple[int, int]]:
    """What :func:`read_image` returns, and the upright height and width before shrinking."""
    if max_side is not None:
        check_count(max_side, "max_side")
    with open_image(path) as image:
        scale = min(1, max_side / max(image.size)) if max_side else 1
        full = image.size
        drafted = image.draft(None, _scaled(full, scale)) if scale < 1 else None
        image.load()
        if not drafted:
            full = image.size  # A TIFF turns upright as it loads.
        shown = _in_srgb(image)
        if scale < 1:
            region = drafted[1] if drafted else None
            shown = shown.resize(_scaled(full, scale), Image.Resampling.BILINEAR, region, 3.0)
        if (turn := upright_turn(image)) is not None:
            shown = shown.transpose(turn)
        planes = np.empty((3, shown.height, shown.width), np.uint8)
        for plane, band in zip(planes, "RGB", strict=True):
            plane.reshape(-1)[:] = np.frombuffer(shown.tobytes("raw", band), np.uint8)
    return torch.from_numpy(planes), full if turn in SIDEWAYS else full[::-1]


def write_image(
    path: StrPath, image: Tensor, alpha: Tensor | None = None, note: Note | None = None
) -> None:
    """Write an image atomically, in the format that the suffix names.

    Args:
        path: Where to write. Missing folders are made.
        image: ``(3, H, W)`` pixels.
        alpha: ``(H, W)`` ``bool``. Pixels outside it become transparent and black, so that a
            cut-out keeps nothing of its background.
        note: Kept in a PNG for :func:`~gesturetorch.data.notes.read_note`.
    """
    planes = to_uint8(check_pixels(check_tensor(image, "image", "3 H W"))).cpu().numpy()
    bands = list(planes)
    if alpha is not None:
        opaque = check_masks(alpha, "alpha", "{} {}".format(*planes.shape[1:])).cpu().numpy()
        bands = [*(planes * opaque), opaque * np.uint8(255)]
    merged = Image.merge("RGBA"[: len(bands)], [Image.fromarray(band) for band in bands])
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    if kind not in Image.SAVE:
        raise ValueError(f"{path} needs the suffix of an image format, such as .png or .jpg")
    with atomic_file(path) as file:
        merged.save(file, kind, quality=92, compress_level=1, pnginfo=note_chunk(note))


def _scaled(size: tuple[int, int], scale: float) -> tuple[int, int]:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _in_srgb(image: Image.Image) -> Image.Image:
    info = image.info
    if image.mode[0] in "IF":
        image = _in_eight_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
    if image.mode not in ("RGB", "CMYK"):
        image = image.convert("RGB")
    if transform := get_srgb_transform(info, image.mode):
        image = transform.apply(image)
    elif image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is None:
        return image
    return Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Grey of 16 bits, or floats in 0–1 or 0–255. Pillow's own conversion would clip them."""
    values = np.asarray(image)
    if image.mode != "F":
        grey = values.clip(0, 65535) >> 8
    elif np.isnan(values).any():
        raise ValueError("it holds NaN")
    else:
        grey = (values * 255 if values.mean() < 2 else values).clip(0, 255).round()
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey.astype(np.uint8))
