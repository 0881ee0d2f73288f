"""The job of ``detect``: the boxes, scores, handedness and keypoints of the hands in each photo."""

from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from gesturetorch.batch.detection_formats import (
    DetectionRow,
    format_yolo_label,
    get_coco_annotation,
    get_label_name,
)
from gesturetorch.batch.job import Job, Loaded, transfer
from gesturetorch.batch.provenance import check_same_image, get_provenance
from gesturetorch.batch.tasks import DECIMALS, Outcome, Task
from gesturetorch.data.atomic import atomic_file
from gesturetorch.data.coco import CocoImage, is_rotated_by_exif
from gesturetorch.data.fingerprints import compute_file_fingerprint, compute_library_fingerprint
from gesturetorch.data.locks import OutputConflictError
from gesturetorch.data.photos import Photo, read_photo
from gesturetorch.detection.detections import Detections
from gesturetorch.detection.detector import DEFAULT_MIN_SCORE, HandDetector, detect_hands

_PIXEL_DECIMALS = 2


@dataclass(frozen=True)
class Detected:
    """The hands of one photo, in the pixels of its file, whose upright size is ``size``."""

    task: Task
    image_fingerprint: str
    stamp: str
    size: tuple[int, int]
    rows: list[DetectionRow]


@dataclass(frozen=True)
class DetectJob(Job):
    """Detects hands, and writes each photo's YOLO label.

    Attributes:
        detector: ``None`` for the shipped weights.
        label_directory: Receives the YOLO labels. The journal records which of them are ours.
        needs_coco: Whether outcomes get their COCO annotations.
        uses_journal: Whether files are hashed, so that outcomes can be stored in a journal.
        overwrite: Whether foreign labels, and the labels of other images, may be replaced.
    """

    detector: HandDetector | None = None
    min_score: float = DEFAULT_MIN_SCORE
    max_hands: int | None = None
    max_side: int | None = None
    label_directory: Path | None = None
    needs_coco: bool = False
    uses_journal: bool = False
    overwrite: bool = False
    library_fingerprint: str = field(default_factory=compute_library_fingerprint)

    def get_output_paths(self, task: Task) -> list[Path]:
        return [self.label_directory / get_label_name(task.name)] if self.label_directory else []

    def load(self, task: Task) -> Loaded | Outcome:
        image_fingerprint = compute_file_fingerprint(task.path) if self.uses_journal else ""
        stamp = task.compute_stamp(
            image_fingerprint,
            self.library_fingerprint,
            self.detector and self.detector.fingerprint,
            (self.min_score, self.max_hands, self.max_side),
        )
        if (entry := task.journal_entry) and entry.get("stamp") == stamp:
            result = Detected(task, image_fingerprint, stamp, tuple(entry["size"]), entry["rows"])
            return replace(self._write_outputs(result), status="kept")
        return Loaded(task, read_photo(task.path, self.max_side), stamp, image_fingerprint)

    def compute(self, batch: list[Loaded], device: torch.device) -> list[Detected]:
        photos = [item.photo for item in batch]
        images = transfer([photo.image for photo in photos], device)
        detect = self.detector.to(device) if self.detector else detect_hands
        found = detect(images, min_score=self.min_score, max_hands=self.max_hands)
        return [
            Detected(item.task, item.image_fingerprint, item.stamp, item.photo.size, rows)
            for item, rows in zip(batch, _convert_to_rows(found, photos), strict=True)
        ]

    def store(self, result: Detected) -> Outcome:
        entry: dict[str, Any] = {"stamp": result.stamp, "size": result.size, "rows": result.rows}
        if self.label_directory:
            entry |= get_provenance(result.task, result.image_fingerprint, self.label_directory)
        return replace(self._write_outputs(result), journal_entry=entry)

    def _write_outputs(self, result: Detected) -> Outcome:
        if self.label_directory:
            self._write_label(result, self.label_directory)
        coco_image = None
        if self.needs_coco:
            annotations = [get_coco_annotation(row, result.size) for row in result.rows]
            coco_image = CocoImage(result.size, is_rotated_by_exif(result.task.path), annotations)
        return Outcome(
            result.task.name,
            "done",
            coco_image=coco_image,
            detections=result.rows,
            has_no_hand=not result.rows,
        )

    def _write_label(self, result: Detected, directory: Path) -> None:
        task, name = result.task, get_label_name(result.task.name)
        path, content = directory / name, format_yolo_label(result.rows, result.size)
        existing = path.read_bytes() if path.is_file() else None
        # An equal label needs no journal entry, which a kill may have lost.
        if existing == content:
            return
        if existing is not None and not self.overwrite:
            entry = task.journal_entry
            if not entry or existing != format_yolo_label(entry["rows"], entry["size"]):
                raise OutputConflictError(
                    f"the label of {task.path} would overwrite {path}, which is not an unmodified "
                    "label that detect wrote; choose another directory, or add --overwrite"
                )
            check_same_image(entry, task, result.image_fingerprint, directory, name)
        with atomic_file(path) as file:
            file.write(content)


def _convert_to_rows(found: list[Detections], photos: list[Photo]) -> list[list[DetectionRow]]:
    """Copy a batch's detections to the CPU in one transfer, and scale them to the files' pixels."""
    scores, handedness, boxes, keypoints = (
        torch.cat([getattr(hands, name) for hands in found])
        for name in ("scores", "handedness", "boxes", "keypoints")
    )
    values = torch.cat([scores[:, None], handedness[:, None], boxes, keypoints.flatten(1)], 1)
    probabilities, coordinates = values.cpu().double().tensor_split([2], 1)
    counts = [len(hands) for hands in found]
    scales = [(p.size[1] / p.image.shape[2], p.size[0] / p.image.shape[1]) for p in photos]
    hand_scales = torch.tensor(scales, dtype=torch.float64).repeat_interleave(
        torch.tensor(counts), 0
    )
    coordinates = coordinates * hand_scales.repeat(1, coordinates.shape[1] // 2)
    score, right = probabilities.round(decimals=DECIMALS).split(1, 1)
    box, points = coordinates.round(decimals=_PIXEL_DECIMALS).tensor_split([4], 1)
    rows = iter(torch.cat([score, box, right, points], 1).tolist())
    return [list(islice(rows, count)) for count in counts]
