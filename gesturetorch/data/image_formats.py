"""Opening an image file: the formats, the pixel limit, the orientation, and faults by name."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.image_metadata import drop_unreadable_png_metadata, read_cicp_codes

ImageSource = StrPath | IO[bytes]

MAX_PIXELS = 178_956_970

# Pillow knows more, among them PostScript, which it would hand to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = frozenset(_TURNS[orientation] for orientation in (5, 6, 7, 8))

pillow_heif.register_heif_opener()


class UnsupportedImageError(ValueError):
    """An intact image that cannot be read. :func:`open_image` prefixes the file's name."""


@contextmanager
def open_image(source: ImageSource) -> Iterator[Image.Image]:
    """Open an image file's header. An error while decoding in the block names the file."""
    with ExitStack() as stack:
        file: IO[bytes]
        if isinstance(source, str | os.PathLike):
            name, file = source, stack.enter_context(Path(source).open("rb"))
        else:
            name, file = getattr(source, "name", "the image data"), source
        if not file.seekable():
            file = io.BytesIO(file.read())
        if not file.seek(0, os.SEEK_END):
            raise ValueError(f"{name} is empty")
        try:
            yield _read_header(file)
        except Image.DecompressionBombError:
            limit = f"{MAX_PIXELS / 1e6:.0f} megapixels"
            raise ValueError(f"{name} is larger than the limit of {limit}") from None
        except UnidentifiedImageError:
            raise ValueError(f"{name} is not an image, or is damaged") from None
        except UnsupportedImageError as error:
            raise ValueError(f"{name} {error}") from None
        except MemoryError:
            raise
        except Exception as error:  # Decoders report damage with many types.
            problem = "exceeds a metadata limit" if "MAX_TEXT_" in str(error) else "is damaged"
            raise ValueError(f"{name} {problem}: {str(error).strip()}") from error


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """Load the pixels, and get the transposition that EXIF asks for. Broken EXIF asks for none."""
    image.load()
    return get_exif_turn(image)


def get_exif_turn(image: Image.Image) -> Image.Transpose | None:
    """:func:`upright_turn` from the header alone. Loading a TIFF applies its orientation."""
    try:
        return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # The EXIF parser reports damage with many types.
        return None


def _read_header(file: IO[bytes]) -> Image.Image:
    file = drop_unreadable_png_metadata(file)
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(file, formats=_FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if codes := read_cicp_codes(file, image.format):
        image.info["nclx_profile"] = codes
    return image
