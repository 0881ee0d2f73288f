"""Encode photos, label maps and file names for the page."""

import base64
import io
import zlib
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from gesturetorch.data.images import read_image
from gesturetorch.ops.boxes import mask_boxes

# RGB by label, as in style.css. Label 0 is transparent.
_PALETTE = (0, 0, 0, 0, 229, 255, 255, 77, 109)


def encode_photo(path: Path, max_side: int | None) -> bytes:
    """Encode the pixels that the editor sees, upright and in sRGB, as a JPEG."""
    planes = read_image(path, max_side).numpy()
    buffer = io.BytesIO()
    merged = Image.merge("RGB", [Image.fromarray(plane) for plane in planes])
    merged.save(buffer, "JPEG", quality=92, subsampling=0)
    return buffer.getvalue()


def encode_patch(labels: Tensor, previous: Tensor | None) -> dict[str, Any] | None:
    """Encode as a PNG the box in which ``(H, W)`` labels differ from ``previous``, or from 0."""
    changed = labels if previous is None else labels ^ previous
    x0, y0, x1, y1 = mask_boxes(changed.bool()).tolist()
    if x1 == x0:
        return None
    image = Image.fromarray(labels[y0:y1, x0:x1].byte().contiguous().numpy())
    image.putpalette(_PALETTE)
    buffer = io.BytesIO()
    image.save(buffer, "PNG", transparency=0, compress_type=zlib.Z_RLE)
    return {"x": x0, "y": y0, "png": base64.b64encode(buffer.getvalue()).decode()}


def escape_invalid_utf8(text: str) -> str:
    r"""Replace each undecodable byte of a file name in ``text`` by its ``\xNN`` escape."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")
