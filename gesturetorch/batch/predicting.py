"""The job of ``predict``: the labeled hands in each photo or clip."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from gesturetorch.batch.clips import clip_outcome
from gesturetorch.batch.job import Job, Loaded, transfer
from gesturetorch.batch.tasks import DECIMALS, HAND_COLUMNS, Outcome, Sighting, Task, sightings
from gesturetorch.data.fingerprints import compute_file_fingerprint, compute_library_fingerprint
from gesturetorch.data.photos import Photo, read_photo
from gesturetorch.data.tables import BoxRow
from gesturetorch.data.video import is_video
from gesturetorch.recognition.masks import masks_in_boxes
from gesturetorch.recognition.prediction import Hand
from gesturetorch.recognition.recognizer import GestureRecognizer

COLUMNS = ("file", *HAND_COLUMNS)


@dataclass(frozen=True)
class Recognition:
    """A model and how it is asked.

    Attributes:
        settings: What its answers depend on, for stamps.
    """

    model: GestureRecognizer
    min_score: float | None
    max_hands: int
    settings: tuple

    @classmethod
    def load(cls, path: Path, min_score: float | None = None, max_hands: int = 1) -> "Recognition":
        model = GestureRecognizer.load(path)
        settings = compute_file_fingerprint(path), min_score, max_hands
        return cls(model, min_score, max_hands, settings)

    def find(self, images: list[Tensor], photos: list[Photo]) -> list[list[Hand]]:
        """The hands in the photos' ``images``, which are on the device, best first."""
        boxes = [photo.box for photo in photos]
        model = self.model.to(images[0].device)
        return model.predict(images, boxes, self.min_score, self.max_hands).hands

    def label_boxes(self, photo: Photo, boxes: list[BoxRow]) -> list[tuple[Sighting, ...]]:
        """Label the hand in each of ``boxes``, which are in the pixels of the file, on the CPU.

        Returns:
            For each box its one hand, or an empty tuple if it holds no known gesture.
        """
        if not boxes:
            return []
        photos = [replace(photo, box=photo.reduce_box(box)) for box in boxes]
        # The device belongs to the compute stage, which may be using the model in another thread.
        found = replace(self, model=self._cpu_model).find([photo.image] * len(boxes), photos)
        return [self.in_file(hands[:1], photo) for hands in found]

    @staticmethod
    def segment_instances(images: list[Tensor], found: list[list[Hand]]) -> list[list[Tensor]]:
        """Return a mask for each found hand. An image's masks add up to ``model.segment``."""
        repeated = [image for image, hands in zip(images, found, strict=True) for _ in hands]
        boxes = torch.tensor([[hand.box] for hands in found for hand in hands])
        masks = iter(masks_in_boxes(repeated, boxes) if repeated else ())
        return [[next(masks) for _ in hands] for hands in found]

    @cached_property
    def _cpu_model(self) -> GestureRecognizer:
        return deepcopy(self.model).cpu()

    @staticmethod
    def in_file(hands: list[Hand], photo: Photo) -> tuple[Sighting, ...]:
        """Hands as a table has them: in the pixels of the file, and with rounded scores."""
        return tuple(
            Sighting(label, round(score, DECIMALS), photo.full_box(box))
            for label, score, box in hands
        )


@dataclass(frozen=True)
class PredictJob(Job):
    """Labels photos and clips.

    Attributes:
        uses_journal: Whether files are hashed, so that outcomes can be stored in a journal.
    """

    recognition: Recognition
    max_side: int | None = None
    uses_journal: bool = False
    library_fingerprint: str = field(default_factory=compute_library_fingerprint)

    def load(self, task: Task) -> Loaded | Outcome:
        stamp = ""
        if self.uses_journal:
            settings = self.library_fingerprint, self.recognition.settings, self.max_side
            stamp = task.compute_stamp(compute_file_fingerprint(task.path), *settings)
        if (entry := task.journal_entry) and entry.get("stamp") == stamp:
            return Outcome(task.name, "kept", sightings(entry["hands"]))
        if is_video(task.path):
            outcome = clip_outcome(self.recognition.model, task, self.recognition.min_score)
            return _add_journal_entry(outcome, stamp)
        return Loaded(task, read_photo(task.path, self.max_side, task.box), stamp)

    def compute(self, batch: list[Loaded], device: torch.device) -> list[Outcome]:
        photos = [item.photo for item in batch]
        found = self.recognition.find(transfer([photo.image for photo in photos], device), photos)
        return [
            _add_journal_entry(Outcome(item.task.name, "done", hands), item.stamp)
            for item, hands in zip(batch, map(Recognition.in_file, found, photos), strict=True)
        ]


def _add_journal_entry(outcome: Outcome, stamp: str) -> Outcome:
    return replace(outcome, journal_entry={"stamp": stamp, "hands": outcome.hands})
