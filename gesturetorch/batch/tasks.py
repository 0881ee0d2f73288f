"""What flows through a run: a task for each file, which ends as its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gesturetorch.batch.faults import describe
from gesturetorch.data.coco import CocoImage
from gesturetorch.data.fingerprints import compute_fingerprint
from gesturetorch.data.photos import PixelBox
from gesturetorch.data.tables import BoxRow

DECIMALS = 4
HAND_COLUMNS = ("label", "score", "x0", "y0", "x1", "y1")


@dataclass(frozen=True)
class Task:
    """A file to work on.

    Attributes:
        path: Where it is.
        name: Its path below the input folder, which its outputs are named after.
        byte_count: Its size, which limits the length of its batch.
        box: Its row in the box table.
        seeds: The file of its seeds.
        journal_entry: What an earlier run recorded under ``name``, which may be stale.
    """

    path: Path
    name: str
    byte_count: int
    box: BoxRow | None = None
    seeds: Path | None = None
    journal_entry: dict[str, Any] | None = None

    def compute_stamp(self, image_fingerprint: str, *settings: object) -> str:
        """Hash everything that a result depends on. A result with the same stamp is kept."""
        return compute_fingerprint(self.name, image_fingerprint, self.box, settings)


class Sighting(NamedTuple):
    """A hand as a table has it. Without a model, it has neither a label nor a score."""

    label: str | int | None
    score: float | None
    box: PixelBox


@dataclass(frozen=True)
class Outcome:
    """What became of a file. It passes through the remaining stages untouched.

    Attributes:
        status: ``kept`` from an earlier run, ``corrected`` by a person, ``done`` or ``failed``.
        detections: The rows of ``detect``.
        has_no_hand: Whether the photo was searched for hands, and none was found.
        error: Why it failed, with the file's path.
        journal_entry: What to record, so that a later run can keep this result.
    """

    name: str
    status: Literal["done", "kept", "corrected", "failed"]
    hands: tuple[Sighting, ...] = ()
    quality: float | None = None
    coco_image: CocoImage | None = None
    detections: Sequence[list[float]] = ()
    has_no_hand: bool = False
    error: str | None = None
    journal_entry: dict[str, Any] | None = None

    def hand_cells(self) -> list[list]:
        """``HAND_COLUMNS`` for each hand, or one empty row."""
        return [[label, score, *box] for label, score, box in self.hands] or [
            [None] * len(HAND_COLUMNS)
        ]


def sightings(rows: list[list]) -> tuple[Sighting, ...]:
    """An outcome's hands, back from JSON."""
    return tuple(Sighting(label, score, tuple(box)) for label, score, box in rows)


def failure(name: str, error: BaseException | str) -> Outcome:
    """The outcome of a file that could not be done."""
    return Outcome(name, "failed", error=describe(error))
