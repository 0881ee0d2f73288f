"""The output layer: every command claims its output paths here before it starts to work."""

import errno
import os
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Self

from gesturetorch.data.atomic import follow_link, is_stream, register_commit_hook
from gesturetorch.data.folders import IMAGE_SUFFIXES
from gesturetorch.data.locks import (
    OutputConflictError,
    lock_directory,
    lock_file,
    remove_abandoned_files,
)
from gesturetorch.data.masks import is_corrected
from gesturetorch.data.output_kinds import OutputKind
from gesturetorch.data.receipts import write_receipt
from gesturetorch.data.video import is_video

FileId = tuple[int, int]


class OutputGuard:
    """Validates output paths, and locks them until the ``with`` block ends.

    An input or a corrected mask is never replaced. Another file is replaced only if it is empty
    or an earlier output of the same kind, or with ``overwrite``.

    Args:
        overwrite: Whether foreign files may be replaced.
        input_paths: The files that the command line names. ``None`` entries are ignored.
        list_inputs: Lists the other input files, such as those in directories. It is called only
            with ``overwrite``, and only if an output exists.
    """

    def __init__(
        self,
        overwrite: bool = False,
        input_paths: Iterable[Path | None] = (),
        list_inputs: Callable[[], Iterable[Path]] = tuple,
    ):
        self.overwrite = overwrite
        self._input_ids = _get_file_ids(filter(None, input_paths))
        self._list_inputs = list_inputs
        self._reserved: set[str] = set()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def claim_file(self, path: Path | None, kind: OutputKind) -> None:
        """Validate and lock an output file. ``None`` and streams need no claim."""
        if path is None or is_stream(path):
            return
        self.reserve_path(path)
        if path.is_dir():
            raise OutputConflictError(f"{path} is a directory; the {kind.name} needs a file name")
        if not kind.is_media:
            _check_not_media(path, kind)
        self.check_not_input(path)
        self._create_directory(follow_link(path).parent)
        self._stack.enter_context(lock_file(path))
        self.check_replaceable(path, kind)
        if kind.uses_receipt:
            hook = partial(write_receipt, path, kind.name)
            self._stack.enter_context(register_commit_hook(path, hook))

    def claim_directory(self, path: Path | None, exclusive: bool = True) -> None:
        """Validate an output directory, and lock it if ``exclusive``.

        When the block ends, the partial files that killed runs left in it are deleted.
        """
        if path is None:
            return
        self.reserve_path(path)
        self._create_directory(path)
        if exclusive:
            self._stack.enter_context(lock_directory(path))
        self._stack.callback(remove_abandoned_files, path, time.time())

    def reserve_path(self, path: Path | None) -> None:
        """Refuse any other claim of ``path`` by this command."""
        if path is None:
            return
        if (real_path := os.path.realpath(path)) in self._reserved:
            raise OutputConflictError(f"{path} is given for two purposes; each needs its own path")
        self._reserved.add(real_path)

    def check_not_input(self, path: Path) -> None:
        """Raise ``OutputConflictError`` if ``path`` is an input file, under any name."""
        ids = _get_file_ids([path])
        if ids & self._input_ids or (ids and self.overwrite and ids & self._listed_input_ids):
            raise OutputConflictError(f"{path} is an input too, and would be overwritten")

    def check_replaceable(self, path: Path, kind: OutputKind) -> None:
        """Raise ``OutputConflictError`` if writing ``path`` would replace a foreign file."""
        if is_corrected(path):
            raise OutputConflictError(f"{path} is a corrected mask; choose another path")
        if self.overwrite or not path.exists() or not path.stat().st_size:
            return
        if not kind.is_earlier_output(path):
            raise OutputConflictError(
                f"{path} exists, and is not an unmodified {kind.name} that gesturetorch wrote; "
                "choose another path, or add --overwrite to replace it"
            )

    @cached_property
    def _listed_input_ids(self) -> set[FileId]:
        return _get_file_ids(self._list_inputs())

    def _create_directory(self, path: Path) -> None:
        """Create ``path`` for a lock file. New directories that stay empty are removed again."""
        check_writable(path)
        missing = list(takewhile(lambda parent: not parent.exists(), (path, *path.parents)))
        for directory in reversed(missing):
            directory.mkdir(exist_ok=True)
            self._stack.callback(_remove_if_empty, directory)


def check_writable(directory: Path) -> None:
    """Raise ``OSError`` unless ``directory`` can be created and written."""
    ancestor = next(path for path in (directory, *directory.parents) if path.exists())
    if not ancestor.is_dir():
        raise NotADirectoryError(errno.ENOTDIR, "Not a directory", str(ancestor))
    if not os.access(ancestor, os.W_OK):
        raise PermissionError(errno.EACCES, "Cannot write to this directory", str(ancestor))


def _check_not_media(path: Path, kind: OutputKind) -> None:
    """Later runs would take such a file for an input, even where it replaces none."""
    if path.suffix.lower() in IMAGE_SUFFIXES or is_video(path):
        media = "a video" if is_video(path) else "an image"
        raise OutputConflictError(f"{path} names {media}; the {kind.name} needs another suffix")


def _get_file_ids(paths: Iterable[Path]) -> set[FileId]:
    """Return the device and inode numbers of those ``paths`` that exist."""
    ids = set()
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            ids.add((status.st_dev, status.st_ino))
    return ids


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()
