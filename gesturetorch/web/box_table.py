"""The box table, which other servers and programs may change at any time."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from gesturetorch.data.locks import lock_file
from gesturetorch.data.tables import BOX_COLUMNS, file_key, read_boxes, write_boxes
from gesturetorch.web.backups import write_backup
from gesturetorch.web.file_versions import FileVersion, get_file_version

Box = Sequence[float]

_HEADER = f"{','.join(BOX_COLUMNS)}\n".encode()


class BoxTable:
    """Read and write single rows of the table at ``path``.

    Raises:
        ValueError: The table exists and is invalid.
    """

    def __init__(self, path: Path, photo_directory: Path):
        self._path, self._photo_directory = path, photo_directory
        self._cache: tuple[FileVersion, dict[str, Box]] = None, {}
        self._get_key = cache(self._resolve_key)
        self._read_rows()

    def read_box(self, name: str) -> Box | None:
        return self._read_rows().get(file_key(name))

    def write_box(self, name: str, box: Box | None) -> None:
        """Replace a photo's row, or delete it if ``box`` is ``None``."""
        if self.read_box(name) == box:
            return
        with lock_file(self._path):
            if self._path.exists() and not (content := self._path.read_bytes()).startswith(_HEADER):
                write_backup(self._path, content)
            rows = self._read_rows() | {file_key(name): box}
            write_boxes(
                self._path,
                {key: [*map(_format_number, row)] for key, row in rows.items() if row is not None},
            )

    def _read_rows(self) -> dict[str, Box]:
        if (version := get_file_version(self._path)) != self._cache[0]:
            rows = read_boxes(self._path) if version else {}
            self._cache = version, {self._get_key(file): box for file, box in rows.items()}
        return self._cache[1]

    def _resolve_key(self, file: str) -> str:
        """A row may hold a photo's absolute path, or its path from the working directory."""
        path = Path(file)
        if path.is_absolute() or not (self._photo_directory / path).exists():
            with suppress(ValueError):
                return file_key(path.resolve().relative_to(self._photo_directory).as_posix())
        return file


def _format_number(number: float) -> float:
    return int(number) if number % 1 == 0 else number
