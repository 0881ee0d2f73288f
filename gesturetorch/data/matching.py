"""Matching the rows of a table to files, and reporting the rows that match none."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.tables import file_key

T = TypeVar("T")

_log = logging.getLogger(__name__)


class FileTable(Generic[T]):
    """A table with a row per file, which remembers the rows that no file has asked for.

    Args:
        path: The table, or ``None`` for one without rows.
        read: ``read_boxes`` or ``read_labels``.
    """

    def __init__(self, path: StrPath | None, read: Callable[[StrPath], dict[str, T]]):
        self._path = path
        self._rows = {} if path is None else read(path)
        self._unused = dict.fromkeys(self._rows)
        if path is not None and not self._rows:
            _log.warning("%s has no rows", path)

    def find(self, path: Path, *names: str) -> T | None:
        """A file's row, by the first of its ``names`` that has one, or else by its whole path."""
        if not self._rows:
            return None
        for key in map(file_key, (*names, str(path), str(plain_path(path)))):
            if key in self._rows:
                self._unused.pop(key, None)
                return self._rows[key]
        return None

    def report_unused(self) -> None:
        if self._unused:
            _log.warning("rows of %s that match no file: %s", self._path, some_of([*self._unused]))


def plain_path(path: Path) -> Path:
    """An absolute path without ``..``, and with links left as they are named."""
    return Path(os.path.normpath(path.absolute()))


def some_of(names: Sequence[object], most: int = 8) -> str:
    """The first few of some names or values, and how many more there are."""
    shown = ", ".join(map(str, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
