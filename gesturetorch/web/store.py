"""Annotations on disk, in the formats that ``segment`` and ``train`` read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Literal

from torch import Tensor

from gesturetorch.batch.faults import describe
from gesturetorch.batch.provenance import get_provenance
from gesturetorch.batch.tasks import Task
from gesturetorch.data.atomic import atomic_file
from gesturetorch.data.fingerprints import compute_file_fingerprint, compute_fingerprint
from gesturetorch.data.folders import own_note, png_name
from gesturetorch.data.locks import OutputConflictError, lock_file
from gesturetorch.data.masks import belongs_to_image, read_mask, read_seeds, write_mask, write_seeds
from gesturetorch.data.notes import Note
from gesturetorch.ops.stacks import FOREGROUND
from gesturetorch.web.backups import write_backup
from gesturetorch.web.box_table import Box, BoxTable
from gesturetorch.web.file_versions import FileVersion, get_file_version

# ``empty`` is accepted with an empty mask. ``draft`` is edited but not accepted.
Status = Literal["pending", "draft", "accepted", "empty", "skipped"]


class ConflictError(Exception):
    """An edit is based on an outdated state of a photo."""

    def __init__(self) -> None:
        super().__init__("it was changed elsewhere; open it to load that version")


@dataclass(frozen=True)
class Annotation:
    """A photo's ``(H, W)`` mask and seeds, its box, and whether a person has accepted the mask."""

    mask: Tensor | None
    seeds: Tensor | None
    box: Box | None
    accepted: bool


@dataclass(frozen=True)
class Snapshot:
    """The on-disk state of a photo and its annotation. Equal snapshots mean no change.

    Attributes:
        files: The content of the mask file and the seed file; ``None`` for a missing one.
    """

    image_fingerprint: str
    box: Box | None
    files: dict[Path, bytes | None]


@dataclass(frozen=True)
class LoadReport:
    """Problems found by :meth:`Store.read_annotation`.

    Attributes:
        notices: Why a file was not used.
        backup_paths: Files to back up before they are replaced: unused or foreign ones.
    """

    notices: list[str] = field(default_factory=list)
    backup_paths: set[Path] = field(default_factory=set)

    def reject_file(self, path: Path, reason: str) -> None:
        self.notices.append(f"{reason}. It is not used, and an edit keeps a copy ending in .orig.")
        self.backup_paths.add(path)


class Store:
    """Read and write each photo's mask, seeds, box and status.

    Args:
        photo_directory: The photos.
        masks: The mask of ``a/b.jpg`` is ``a/b.png`` in this directory.
        seeds: The same, for the strokes.
        boxes: One table for all photos.
    """

    def __init__(self, photo_directory: Path, masks: Path, seeds: Path, boxes: Path):
        paths = (path.resolve() for path in (photo_directory, masks, seeds, boxes))
        self.photo_directory, self.masks, self.seeds, self.boxes = paths
        if self.photo_directory in (self.masks, self.seeds):
            raise ValueError(
                f"{photo_directory} holds the photos; masks and seeds need folders of their own"
            )
        self._box_table = BoxTable(self.boxes, self.photo_directory)
        # The file versions of masks that failed to load, whatever status their notes claim.
        self._invalid_masks: dict[str, tuple[FileVersion, FileVersion]] = {}

    def contains_photo(self, name: str) -> bool:
        """Return ``False`` for a link to a file outside ``photo_directory``."""
        return (self.photo_directory / name).resolve().is_relative_to(self.photo_directory)

    def get_photo_path(self, name: str) -> Path:
        if not self.contains_photo(name):
            raise ValueError(f"{name} is a link that leads out of {self.photo_directory}")
        return self.photo_directory / name

    def get_status(self, name: str) -> Status:
        """An unreadable file counts as ``pending``; opening the photo reports the error."""
        try:
            status = self._get_mask_status(name)
            is_finished = status in ("accepted", "empty")
            return "skipped" if not is_finished and self.is_skipped(name) else status
        except (OSError, ValueError):
            return "skipped" if self.is_skipped(name) else "pending"

    def is_skipped(self, name: str) -> bool:
        return self._get_skip_marker(name).is_file()

    def mark_skipped(self, name: str) -> None:
        """Mark a photo as skipped until its annotation is next written."""
        marker = self._get_skip_marker(name)
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()

    def read_snapshot(self, name: str) -> Snapshot:
        photo = self.get_photo_path(name)
        files = {p: p.read_bytes() if p.is_file() else None for p in self._get_paths(name)}
        fingerprint = _compute_cached_fingerprint(photo, get_file_version(photo))
        return Snapshot(fingerprint, self._box_table.read_box(name), files)

    def read_annotation(self, name: str, size: tuple[int, int]) -> tuple[Annotation, LoadReport]:
        """Read the files that are valid for a photo of ``size`` and agree with each other.

        Raises:
            OutputConflictError: The mask file is the corrected mask of a photo at another path.
        """
        (mask_path, seeds_path), report = self._get_paths(name), LoadReport()
        mask = seeds = None
        for path, kind in ((mask_path, "mask"), (seeds_path, "seeds")):
            if (own_note(path) or {}).get("kind") != kind:
                report.backup_paths.add(path)
        if not belongs_to_image(mask_path, self.get_photo_path(name)):
            self._check_mask_replaceable(name)
            report.reject_file(mask_path, f"{mask_path} was made for a different photo")
            report.backup_paths.add(seeds_path)
            return Annotation(None, None, self._box_table.read_box(name), False), report
        try:
            mask = read_mask(mask_path, size).mask if mask_path.is_file() else None
        except ValueError as error:
            report.reject_file(mask_path, describe(error))
            self._invalid_masks[name] = self._get_versions(name)
        try:
            seeds = read_seeds(seeds_path, size) if seeds_path.is_file() else None
        except ValueError as error:
            report.reject_file(seeds_path, describe(error))
        if (
            mask is not None
            and seeds is not None
            and (seeds * ((seeds == FOREGROUND) ^ mask)).any()
        ):
            report.reject_file(seeds_path, f"{seeds_path} holds strokes that contradict the mask")
            seeds = None
        accepted = mask is not None and self._get_mask_status(name) in ("accepted", "empty")
        return Annotation(mask, seeds, self._box_table.read_box(name), accepted), report

    @contextmanager
    def lock_annotation(self, name: str, expected: Snapshot) -> Iterator[None]:
        """Exclude other servers while a photo's files are written.

        Raises:
            ConflictError: The files differ from ``expected``.
            OutputConflictError: Another process holds the lock.
        """
        with lock_file(self._get_paths(name)[0]):
            if self.read_snapshot(name) != expected:
                raise ConflictError
            yield

    def write_annotation(
        self, name: str, annotation: Annotation, original: Snapshot, backup_paths: set[Path]
    ) -> None:
        """Back up the ``original`` content of ``backup_paths``, then write. The mask comes last."""
        mask, seeds, box = annotation.mask, annotation.seeds, annotation.box
        assert mask is not None
        mask_path, seeds_path = self._get_paths(name)
        for path in backup_paths:
            if (content := original.files[path]) is not None:
                write_backup(path, content)
        has_seeds = seeds is not None and bool(seeds.max())
        if seeds is not None and has_seeds:
            write_seeds(seeds_path, seeds)
        else:
            seeds_path.unlink(missing_ok=True)
        self._box_table.write_box(name, box)
        self._get_skip_marker(name).unlink(missing_ok=True)
        note: Note = {
            "kind": "mask",
            **self._get_provenance(name, original.image_fingerprint),
            "accepted": annotation.accepted,
            "empty": not mask.count_nonzero(),
        }
        # A blank draft holds no work, so ``segment`` may replace it.
        if annotation.accepted or has_seeds or not note["empty"]:
            note["corrected"] = True
        write_mask(mask_path, mask, note)

    def restore_snapshot(self, name: str, snapshot: Snapshot) -> None:
        self._box_table.write_box(name, snapshot.box)
        for path, content in snapshot.files.items():
            if content is None:
                path.unlink(missing_ok=True)
            else:
                with atomic_file(path) as file:
                    file.write(content)

    def _get_provenance(self, name: str, image_fingerprint: str) -> dict[str, str]:
        task = Task(self.photo_directory / name, name, byte_count=0)
        return get_provenance(task, image_fingerprint, self.masks)

    def _check_mask_replaceable(self, name: str) -> None:
        """A corrected mask may be replaced only by the mask of a newer version of its own photo."""
        mask_path = self._get_paths(name)[0]
        note = own_note(mask_path) or {}
        expected = self._get_provenance(name, "")["image_path"]
        if "corrected" in note and (owner := note.get("image_path", expected)) != expected:
            raise OutputConflictError(
                f"{mask_path} is the corrected mask of {(self.masks / owner).resolve()}; "
                f"choose another directory with --masks, or skip {name}"
            )

    def _get_paths(self, name: str) -> tuple[Path, Path]:
        return self.masks / png_name(name), self.seeds / png_name(name)

    def _get_skip_marker(self, name: str) -> Path:
        return self.masks / ".skipped" / compute_fingerprint(name)

    def _get_mask_status(self, name: str) -> Status:
        versions = self._get_versions(name)
        if versions[0] is None or versions == self._invalid_masks.get(name):
            return "pending"
        return _read_cached_status(self._get_paths(name)[0], self.photo_directory / name, *versions)

    def _get_versions(self, name: str) -> tuple[FileVersion, FileVersion]:
        """Return the versions of the mask file and the photo."""
        mask_path = self._get_paths(name)[0]
        return get_file_version(mask_path), get_file_version(self.photo_directory / name)


@lru_cache(maxsize=1 << 18)
def _compute_cached_fingerprint(path: Path, _version: FileVersion) -> str:
    return compute_file_fingerprint(path)


@lru_cache(maxsize=1 << 18)
def _read_cached_status(mask: Path, photo: Path, *_versions: FileVersion) -> Status:
    note = own_note(mask) or {}
    if not note.keys() & {"corrected", "accepted"}:
        return "pending"
    recorded = note.get("image_fingerprint")
    if recorded and recorded != _compute_cached_fingerprint(photo, get_file_version(photo)):
        return "pending"
    # ``write_corrected_mask`` records neither key, and its masks are final.
    if not note.get("accepted", True):
        return "draft"
    is_empty = note["empty"] if "empty" in note else not read_mask(mask).mask.count_nonzero()
    return "empty" if is_empty else "accepted"
