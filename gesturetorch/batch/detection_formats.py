"""Detected hands as table rows, COCO keypoint annotations and YOLO labels."""

import posixpath
from collections.abc import Sequence
from itertools import pairwise

from gesturetorch.batch.tasks import Outcome
from gesturetorch.data.coco import Annotation

#: One hand's values for the ``COLUMNS`` from ``score`` on.
DetectionRow = list[float]

_FINGER_JOINTS = {
    "thumb": ("cmc", "mcp", "ip", "tip"),
    **dict.fromkeys(("index", "middle", "ring", "pinky"), ("mcp", "pip", "dip", "tip")),
}
#: In MediaPipe's order.
KEYPOINT_NAMES = (
    "wrist",
    *(f"{finger}_{joint}" for finger, joints in _FINGER_JOINTS.items() for joint in joints),
)
COLUMNS = (
    *("file", "hand", "score", "x0", "y0", "x1", "y1", "handedness"),
    *(f"{name}_{axis}" for name in KEYPOINT_NAMES for axis in "xy"),
)
COCO_CATEGORY = {
    "name": "hand",
    "keypoints": KEYPOINT_NAMES,
    # COCO numbers keypoints from 1. Each finger is a chain that starts at the wrist.
    "skeleton": [e for first in range(2, 22, 4) for e in pairwise((1, *range(first, first + 4)))],
}

_OUTSIDE_IMAGE, _INSIDE_IMAGE = 1, 2


def get_table_rows(outcome: Outcome) -> list[list]:
    """Return a row for each hand. A photo with no hand gets one row of empty cells."""
    rows = [[outcome.name, index, *row] for index, row in enumerate(outcome.detections)]
    return rows or [[outcome.name, *[None] * (len(COLUMNS) - 1)]]


def get_coco_annotation(row: DetectionRow, size: Sequence[int]) -> Annotation:
    """Convert a hand in an image whose height and width are ``size``."""
    score, x0, y0, x1, y1, handedness, *coordinates = row
    keypoints: list[float] = []
    for x, y in zip(coordinates[::2], coordinates[1::2], strict=True):
        is_inside = 0 <= x <= size[1] and 0 <= y <= size[0]
        keypoints += x, y, _INSIDE_IMAGE if is_inside else _OUTSIDE_IMAGE
    width, height = round(x1 - x0, 2), round(y1 - y0, 2)
    return {
        "category": COCO_CATEGORY["name"],
        "bbox": [x0, y0, width, height],
        "area": round(width * height, 2),
        "score": score,
        "handedness": handedness,
        "keypoints": keypoints,
        "num_keypoints": len(KEYPOINT_NAMES),
    }


def get_label_name(image_name: str) -> str:
    """Return ``a/b.txt`` for ``a/b.jpg``."""
    return posixpath.splitext(image_name)[0] + ".txt"


def format_yolo_label(rows: Sequence[DetectionRow], size: Sequence[int]) -> bytes:
    """Return a ``0 x_center y_center width height`` line for each hand, in image fractions."""
    height, width = size
    return "".join(
        f"0 {(x0 + x1) / 2 / width:.6f} {(y0 + y1) / 2 / height:.6f} "
        f"{(x1 - x0) / width:.6f} {(y1 - y0) / height:.6f}\n"
        for _, x0, y0, x1, y1, *_ in rows
    ).encode()
