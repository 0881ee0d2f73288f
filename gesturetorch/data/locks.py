"""Locks on output files and directories, and removal of the files that a killed writer leaves."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gesturetorch.data.atomic import HIDDEN_PREFIX, follow_link, get_hidden_path

_DIRECTORY_LOCK = f"{HIDDEN_PREFIX}directory.lock"
# A partial file or a lock file. The group is the stem that both share.
_TEMPORARY_FILE = re.compile(rf"({re.escape(HIDDEN_PREFIX)}[0-9a-f]{{8}})(-[0-9a-f]{{12}}|\.lock$)")


class OutputConflictError(ValueError):
    """An output path holds an input or a foreign file, or another process is writing it."""


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Lock the output file ``path``, and delete the partial files of its killed writers."""
    target = follow_link(path)
    with _acquire_lock(get_hidden_path(target, ".lock"), path):
        for partial in target.parent.glob(get_hidden_path(target, "-*").name):
            partial.unlink(missing_ok=True)
        yield


@contextmanager
def lock_directory(path: Path) -> Iterator[None]:
    """Lock the output directory ``path``."""
    with _acquire_lock(path / _DIRECTORY_LOCK, path):
        yield


def remove_abandoned_files(directory: Path, cutoff_time: float) -> None:
    """Recursively delete unlocked partial and lock files last modified before ``cutoff_time``.

    Newer files may belong to a writer that takes no lock.
    """
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                remove_abandoned_files(Path(entry.path), cutoff_time)
            elif match := _TEMPORARY_FILE.match(entry.name):
                with suppress(OSError, OutputConflictError):
                    if entry.stat().st_mtime < cutoff_time:
                        with _acquire_lock(directory / f"{match[1]}.lock", directory):
                            if match[2] != ".lock":
                                Path(entry.path).unlink()


@contextmanager
def _acquire_lock(lock_path: Path, output_path: Path) -> Iterator[None]:
    lock = FileLock(lock_path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise OutputConflictError(
            f"{output_path} is being written by another gesturetorch process; wait for it to "
            "finish, or choose another path"
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
        lock.release()
