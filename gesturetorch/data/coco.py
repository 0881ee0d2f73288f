"""COCO instance files with run-length segmentations, written as a stream."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from torch import Tensor

from gesturetorch.data.image_formats import get_exif_turn, open_image
from gesturetorch.data.output_kinds import OutputKind, make_text_kind
from gesturetorch.ops.boxes import mask_boxes

Annotation = dict[str, Any]

_log = logging.getLogger(__name__)


class CocoImage(NamedTuple):
    """One image's entries in a COCO file.

    Attributes:
        size: The upright height and width.
        is_rotated: The result of :func:`is_rotated_by_exif`.
        annotations: COCO annotations without ids. ``"category"`` holds the category's name.
    """

    size: tuple[int, int]
    is_rotated: bool
    annotations: list[Annotation]


def coco_annotation(mask: Tensor) -> Annotation:
    """An ``(H, W)`` CPU mask's ``segmentation``, ``area`` and ``bbox``, as pycocotools has them."""
    by_column = mask.numpy().T.ravel()
    changes = np.flatnonzero(np.diff(by_column, prepend=False))
    runs = np.diff(changes, prepend=0, append=by_column.size)  # Background first.
    x0, y0, x1, y1 = mask_boxes(mask).tolist()
    return {
        "segmentation": {"size": list(mask.shape), "counts": _compress(runs)},
        "area": int(runs[1::2].sum()),
        "bbox": [x0, y0, x1 - x0, y1 - y0],
    }


def is_rotated_by_exif(path: Path) -> bool:
    """Whether a loader that ignores EXIF orientation sees other pixels than ``read_image``."""
    with open_image(path) as image:
        return image.format != "TIFF" and get_exif_turn(image) is not None


def make_coco_kind(name: str, description: str) -> OutputKind:
    """Create the kind of the files that :func:`write_coco` writes with ``description``."""
    return make_text_kind(name, _format_header(description))


@contextmanager
def write_coco(
    stream: IO[str], description: str, categories: Sequence[dict[str, Any]]
) -> Iterator[Callable[[str, CocoImage], None]]:
    """Yield a function that adds an image by its file name.

    Args:
        stream: Receives the JSON, which is complete when the block succeeds.
        description: The file's ``info.description``.
        categories: Entries with a unique ``name``. Their ids count from 1 in this order.
    """
    category_ids = {entry["name"]: index for index, entry in enumerate(categories, 1)}
    image_count = annotation_count = rotated_count = 0
    with tempfile.TemporaryFile("w+") as images:

        def add_image(name: str, image: CocoImage) -> None:
            nonlocal image_count, annotation_count, rotated_count
            image_count += 1
            rotated_count += image.is_rotated
            height, width = image.size
            entry = {"id": image_count, "file_name": name, "width": width, "height": height}
            images.write(("," if image_count > 1 else "") + f"\n{json.dumps(entry)}")
            for annotation in image.annotations:
                annotation_count += 1
                entry = {"id": annotation_count, "image_id": image_count, "iscrowd": 0}
                entry |= {"category_id": category_ids[annotation["category"]], **annotation}
                del entry["category"]
                stream.write(("," if annotation_count > 1 else "") + f"\n{json.dumps(entry)}")

        stream.write(_format_header(description))
        yield add_image
        stream.write('\n], "images": [')
        images.seek(0)
        shutil.copyfileobj(images, stream)
        listed = [{"id": category_ids[entry["name"]], **entry} for entry in categories]
        stream.write(f'\n], "categories": {json.dumps(listed)}}}\n')
    if rotated_count:
        _log.warning(
            "%d of %d photos have an EXIF orientation. The COCO annotations refer to the upright "
            "photo, so load them with gesturetorch.read_image or PIL.ImageOps.exif_transpose",
            rotated_count,
            image_count,
        )


def _format_header(description: str) -> str:
    return f'{{"info": {json.dumps({"description": description})}, "annotations": ['


def _compress(runs: np.ndarray) -> str:
    """COCO's text form: differences, in signed groups of five bits, a character each."""
    values = runs.astype(np.int64)
    values[3:] -= runs[1:-2]
    shifted = values[:, None] >> np.arange(0, 35, 5)
    continues = (shifted < -16) | (shifted > 15)
    used = np.roll(continues, 1, axis=1)
    used[:, 0] = True
    return ((shifted & 31) + 32 * continues + 48)[used].astype(np.uint8).tobytes().decode()
