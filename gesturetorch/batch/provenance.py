"""Per-image outputs: which image each was computed from, and when it may be replaced."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from gesturetorch.batch.tasks import Outcome, Task, failure
from gesturetorch.data.locks import OutputConflictError
from gesturetorch.data.notes import Note, read_note
from gesturetorch.data.outputs import OutputGuard


def get_provenance(task: Task, image_fingerprint: str, directory: Path) -> dict[str, str]:
    """Return the fields that tie an output under ``directory`` to the image of ``task``.

    The path is relative, so it stays valid when both trees move and discloses no home directory.
    """
    image_path, start = Path(os.path.realpath(task.path)), Path(os.path.realpath(directory))
    if image_path.drive == start.drive:
        image_path = Path(os.path.relpath(image_path, start))
    return {"image_fingerprint": image_fingerprint, "image_path": image_path.as_posix()}


def check_same_image(
    record: dict[str, Any], task: Task, image_fingerprint: str, directory: Path, name: str
) -> None:
    """Refuse to replace ``directory / name`` if its ``record`` describes another image.

    An image is the same if it has the recorded content, or the recorded path with new content.
    """
    if record.get("image_fingerprint") in (None, image_fingerprint):
        return
    recorded_path = record.get("image_path")
    if recorded_path != get_provenance(task, image_fingerprint, directory)["image_path"]:
        owner = os.path.normpath(directory / recorded_path) if recorded_path else "unknown path"
        raise OutputConflictError(
            f"{directory / name} belongs to another image ({owner}), not to {task.path}; "
            "choose another directory, or add --overwrite to replace it"
        )


def read_replaceable_note(
    task: Task, image_fingerprint: str, directory: Path, name: str, kind: str, overwrite: bool
) -> Note:
    """Return the note of the earlier PNG ``directory / name``; empty if there is none to reuse.

    Raises:
        OutputConflictError: The file is the input itself, or a corrected mask that is not this
            image's mask. Without ``overwrite``, also any file but this image's own ``kind``.
    """
    path = directory / name
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    if os.path.samestat(status, task.path.stat()):
        raise OutputConflictError(
            f"{task.path} would be overwritten by its own output; choose another directory"
        )
    note = read_note(path) if status.st_size else {}
    if note and "corrected" in note:
        if kind != "mask":
            raise OutputConflictError(
                f"the {kind} of {task.path} would overwrite the corrected mask {path}; "
                "choose another directory"
            )
        if note.get("image_fingerprint") not in (None, image_fingerprint):
            raise OutputConflictError(
                f"{path} is a corrected mask of another image, or of an earlier version of "
                f"{task.path}; choose another directory, or delete that mask"
            )
        return note
    is_own_kind = note == {} or (note is not None and note.get("kind") == kind)
    if not overwrite:
        if not is_own_kind:
            raise OutputConflictError(
                f"the {kind} of {task.path} would overwrite {path}, which is no {kind} that "
                "segment wrote; choose another directory, or add --overwrite to replace it"
            )
        check_same_image(note or {}, task, image_fingerprint, directory, name)
    return note if note and is_own_kind else {}


def protect_inputs(
    tasks: Iterable[Task | Outcome],
    guard: OutputGuard,
    get_output_paths: Callable[[Task], Iterable[Path]],
) -> Iterator[Task | Outcome]:
    """Fail each task that ``--overwrite`` would allow to replace an input of the run."""
    for task in tasks:
        if guard.overwrite and isinstance(task, Task):
            try:
                for path in get_output_paths(task):
                    guard.check_not_input(path)
            except OutputConflictError as error:
                task = failure(task.name, error)
        yield task
