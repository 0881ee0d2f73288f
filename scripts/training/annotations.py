"""The annotation file of a training folder. docs/detector-training.md gives its format.

This module uses the standard library alone, because MediaPipe runs in a separate environment.
"""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

Record = dict[str, Any]

FILE_NAME = "annotations.jsonl"


def read_records(directory: Path) -> list[Record]:
    """Read one record for each image."""
    lines = (directory / FILE_NAME).read_text(encoding="utf-8-sig").splitlines()
    return [json.loads(line) for line in lines if line.strip()]


def write_records(directory: Path, records: Iterable[Record]) -> None:
    """Replace the annotation file atomically, so that an interrupted step can resume."""
    partial = directory / f"{FILE_NAME}.partial"
    partial.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    partial.replace(directory / FILE_NAME)


def enclose_keypoints(keypoints: Sequence[Sequence[float]]) -> list[float]:
    """Return a box around ``keypoints``, with a margin for the width of the fingers."""
    xs, ys = zip(*keypoints, strict=True)
    margin = 0.08 * max(max(xs) - min(xs), max(ys) - min(ys))
    corners = min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin
    return [round(value, 1) for value in corners]


def compute_fraction_inside(keypoints: Sequence[Sequence[float]], box: Sequence[float]) -> float:
    """Return the fraction of ``keypoints`` that lie in ``box``."""
    x0, y0, x1, y1 = box
    return sum(x0 <= x <= x1 and y0 <= y <= y1 for x, y in keypoints) / len(keypoints)
