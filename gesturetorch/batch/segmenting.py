"""The job of ``segment``: a mask for each photo, and the outputs derived from it.

Each PNG records the stamp of its inputs, and a mask also records its row of the report. The
outputs are therefore their own journal, and a run can resume after a kill at any moment.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from gesturetorch.batch.instances import Instance, encode_instances, get_mask_box, split_hands
from gesturetorch.batch.job import Job, Loaded
from gesturetorch.batch.provenance import get_provenance, read_replaceable_note
from gesturetorch.batch.segmenter import Segmentation, Segmenter, get_instances, is_guided
from gesturetorch.batch.tasks import HAND_COLUMNS, Outcome, Sighting, Task, sightings
from gesturetorch.data.coco import Annotation, CocoImage, is_rotated_by_exif
from gesturetorch.data.fingerprints import compute_file_fingerprint, compute_library_fingerprint
from gesturetorch.data.folders import png_name
from gesturetorch.data.images import read_image, write_image
from gesturetorch.data.locks import OutputConflictError
from gesturetorch.data.masks import read_mask, write_mask
from gesturetorch.data.notes import Note
from gesturetorch.data.photos import Photo, enlarge_mask, read_photo
from gesturetorch.evaluation.overlays import overlay

REPORT_COLUMNS = ("file", "mask", *HAND_COLUMNS, "quality", "status", "error")


@dataclass(frozen=True)
class Segmented:
    """A segmentation, with what is needed to resize it to ``size`` and write it."""

    task: Task
    image_fingerprint: str
    stamp: str
    size: tuple[int, int]
    seeds: Tensor | None
    segmentation: Segmentation


@dataclass(frozen=True)
class SegmentJob(Job):
    """Segments photos, and writes their PNG files.

    Attributes:
        mask_directory: Receives the masks. The other two directories are optional.
        trimaps: Whether the tasks' seeds are trimaps.
        needs_report: Whether outcomes get their hands and quality.
        needs_coco: Whether outcomes get their COCO annotations.
        overwrite: Whether foreign files, and the outputs of other images, may be replaced.
    """

    segmenter: Segmenter
    mask_directory: Path
    overlay_directory: Path | None = None
    cutout_directory: Path | None = None
    trimaps: bool = False
    max_side: int | None = None
    needs_report: bool = False
    needs_coco: bool = False
    overwrite: bool = False
    library_fingerprint: str = field(default_factory=compute_library_fingerprint)

    @property
    def directories(self) -> dict[str, Path]:
        """The output directory of each kind of PNG, starting with the masks."""
        directories = {
            "mask": self.mask_directory,
            "overlay": self.overlay_directory,
            "cut-out": self.cutout_directory,
        }
        return {kind: path for kind, path in directories.items() if path is not None}

    def get_output_paths(self, task: Task) -> list[Path]:
        return [directory / png_name(task.name) for directory in self.directories.values()]

    def load(self, task: Task) -> Loaded | Outcome:
        image_fingerprint = compute_file_fingerprint(task.path)
        stamp = task.compute_stamp(
            image_fingerprint,
            self.library_fingerprint,
            self.segmenter.settings,
            self.max_side,
            task.seeds and (compute_file_fingerprint(task.seeds), self.trimaps),
        )
        notes = self._read_notes(task, image_fingerprint)
        if "corrected" in notes[0]:
            return self._use_corrected_mask(task, image_fingerprint)
        if all(note.get("stamp") == stamp for note in notes) and self._is_complete(notes[0]):
            return self._restore_outcome(task, notes[0])
        self._check_unedited(task, notes[0])
        return Loaded(task, self._read_photo(task), stamp, image_fingerprint)

    def compute(self, batch: list[Loaded], device: torch.device) -> list[Segmented]:
        photos = [item.photo for item in batch]
        results = self.segmenter.segment(photos, device, self.needs_report, self.needs_coco)
        return [
            Segmented(item.task, item.image_fingerprint, item.stamp, p.size, p.full_seeds, result)
            for item, p, result in zip(batch, photos, results, strict=True)
        ]

    def store(self, result: Segmented) -> Outcome:
        task, segmentation = result.task, result.segmentation
        # Checked again, because a person may have saved the mask while it was being computed.
        if "corrected" in self._read_notes(task, result.image_fingerprint)[0]:
            return self._use_corrected_mask(task, result.image_fingerprint)
        mask = enlarge_mask(segmentation.mask, result.size, result.seeds)
        hands = segmentation.hands if self.segmenter.recognition else _get_mask_rows(mask)
        note: Note = {
            "kind": "mask",
            "stamp": result.stamp,
            **get_provenance(task, result.image_fingerprint, self.mask_directory),
            "pixel_checksum": _compute_checksum(mask),
            "hands": hands,
            "quality": segmentation.quality,
            "instances": segmentation.instances,
        }
        coco_image = None
        if self.needs_coco:
            parts = [enlarge_mask(part, result.size) & mask for part in segmentation.instance_masks]
            annotations = _encode_mask(segmentation.instances, parts, mask)
            coco_image = CocoImage(result.size, is_rotated_by_exif(task.path), annotations)
            note["is_rotated"] = coco_image.is_rotated
            if parts:  # The PNG holds only their union.
                note["annotations"] = annotations
        write_mask(self.mask_directory / png_name(task.name), mask, note)
        self._write_derived_images(task, result.image_fingerprint, mask, result.stamp)
        return _make_outcome(task, "done", hands, segmentation.quality, coco_image)

    def _read_photo(self, task: Task) -> Photo:
        return read_photo(task.path, self.max_side, task.box, task.seeds, self.trimaps)

    def _read_notes(self, task: Task, image_fingerprint: str) -> list[Note]:
        name = png_name(task.name)
        return [
            read_replaceable_note(task, image_fingerprint, directory, name, kind, self.overwrite)
            for kind, directory in self.directories.items()
        ]

    def _check_unedited(self, task: Task, note: Note) -> None:
        """Refuse to replace a mask that was edited in a program that keeps a PNG's note."""
        if self.overwrite or "pixel_checksum" not in note:
            return
        path = self.mask_directory / png_name(task.name)
        if _compute_checksum(read_mask(path).mask) != note["pixel_checksum"]:
            raise OutputConflictError(
                f"{path} was edited after segment wrote it; add --overwrite to replace it"
            )

    def _is_complete(self, note: Note) -> bool:
        """Whether a mask's note has the values that the report and the COCO file need."""
        if self.needs_report and note["quality"] is None:
            return False
        return not self.needs_coco or len(note["instances"]) <= 1 or "annotations" in note

    def _restore_outcome(self, task: Task, note: Note) -> Outcome:
        coco_image = None
        if self.needs_coco:
            mask = read_mask(self.mask_directory / png_name(task.name)).mask
            annotations = note.get("annotations")
            if annotations is None:
                annotations = _encode_mask([Instance(*row) for row in note["instances"]], [], mask)
            rotated = note["is_rotated"] if "is_rotated" in note else is_rotated_by_exif(task.path)
            coco_image = CocoImage((mask.shape[0], mask.shape[1]), rotated, annotations)
        return _make_outcome(task, "kept", sightings(note["hands"]), note["quality"], coco_image)

    def _use_corrected_mask(self, task: Task, image_fingerprint: str) -> Outcome:
        """Derive the other outputs from the corrected mask, which is left unchanged."""
        if len(self.directories) == 1 and not (self.needs_report or self.needs_coco):
            return Outcome(task.name, "corrected")
        photo = self._read_photo(task)
        mask = read_mask(self.mask_directory / png_name(task.name), photo.size).mask
        parts = [mask] if is_guided(photo) and mask.any() else split_hands(mask)
        if recognition := self.segmenter.recognition:
            boxes = [task.box or get_mask_box(part) for part in parts]
            labeled = recognition.label_boxes(photo, list(filter(None, boxes)))
            hands = tuple(chain.from_iterable(labeled))[: recognition.max_hands]
            instances = tuple(get_instances(row)[0] if row else Instance() for row in labeled)
        else:
            hands, instances = _get_mask_rows(mask), (Instance(),) * len(parts)
        coco_image = None
        if self.needs_coco:
            annotations = encode_instances(instances, parts)
            coco_image = CocoImage(photo.size, is_rotated_by_exif(task.path), annotations)
        self._write_derived_images(task, image_fingerprint, mask, stamp=None)
        return Outcome(task.name, "corrected", hands, None, coco_image)

    def _write_derived_images(
        self, task: Task, image_fingerprint: str, mask: Tensor, stamp: str | None
    ) -> None:
        if len(self.directories) == 1:
            return
        image, name = read_image(task.path), png_name(task.name)
        if directory := self.overlay_directory:
            note: Note = {"kind": "overlay", "stamp": stamp}
            note |= get_provenance(task, image_fingerprint, directory)
            write_image(directory / name, overlay(image, mask), note=note)
        if directory := self.cutout_directory:
            note = {"kind": "cut-out", "stamp": stamp, "photo": task.name}
            note |= get_provenance(task, image_fingerprint, directory)
            write_image(directory / name, image, mask, note)


def get_report_rows(outcome: Outcome) -> list[list]:
    """Return an outcome's rows for ``REPORT_COLUMNS``, the same whether it was done or kept."""
    mask_name = None if outcome.status == "failed" else png_name(outcome.name)
    status: str = outcome.status
    if status in ("done", "kept"):
        status = "no_hand" if outcome.has_no_hand else "ok"
    return [
        [outcome.name, mask_name, *hand, outcome.quality, status, outcome.error]
        for hand in outcome.hand_cells()
    ]


def _make_outcome(
    task: Task,
    status: Literal["done", "kept"],
    hands: tuple[Sighting, ...],
    quality: float | None,
    coco_image: CocoImage | None,
) -> Outcome:
    has_no_hand = not hands and task.box is None and task.seeds is None
    return Outcome(task.name, status, hands, quality, coco_image, has_no_hand=has_no_hand)


def _compute_checksum(mask: Tensor) -> int:
    return zlib.crc32(np.packbits(mask.numpy()).tobytes())


def _get_mask_rows(mask: Tensor) -> tuple[Sighting, ...]:
    """Without a model, the report has one row, with the bounding box of the whole mask."""
    box = get_mask_box(mask)
    return () if box is None else (Sighting(None, None, box),)


def _encode_mask(
    instances: Sequence[Instance], parts: list[Tensor], mask: Tensor
) -> list[Annotation]:
    """A single instance has no entry in ``parts``: it is the whole ``mask``."""
    return encode_instances(instances, parts or [mask] * len(instances))
