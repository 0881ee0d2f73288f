"""From a command's inputs to a lazy stream of tasks."""

import logging
import os
import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gesturetorch.batch.journal import Journal
from gesturetorch.batch.tasks import Outcome, Task, failure
from gesturetorch.data.folders import find_files, find_images, is_image, is_photo, png_name
from gesturetorch.data.matching import FileTable, plain_path, some_of
from gesturetorch.data.tables import BoxRow, file_key, read_boxes, read_names

STDIN = Path("-")

Named = tuple[Path, str]

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """Files and folders, or a list of files.

    Attributes:
        paths: Files, and folders to search. With ``listing``, at most the one folder that its
            lines are relative to.
        listing: A text file with a path on each line, a table with a ``file`` column, or ``STDIN``.
        accept: Which of a folder's files count.
        seeds: A folder of seeds, whose PNGs are no photos even where it lies among them.
        buffer_listing: Keep the lines of ``listing`` in memory, so that a pipe can be read twice.
    """

    paths: Sequence[Path]
    listing: Path | None = None
    accept: Callable[[Path], bool] = is_photo
    seeds: Path | None = None
    buffer_listing: bool = False

    def __post_init__(self) -> None:
        if self.listing is None:
            if not self.paths:
                raise ValueError("name a file or a folder, or give --files")
            if not any(path.exists() for path in self.paths):
                self.paths[0].stat()
        elif len(self.paths) > 1 or not all(path.is_dir() for path in self.paths):
            raise ValueError("with --files, INPUT can only be the folder that holds the files")
        elif self.listing != STDIN:
            self.listing.stat()

    def __iter__(self) -> Iterator[Named | Outcome]:
        """Each file's path and name, and a failure for a folder that gives none."""
        if self.listing is not None:
            yield from self._listed(self.listing)
            return
        for path in self.paths:
            if path.is_dir():
                yield from self._search(path)
            else:
                yield path, path.name

    def count(self) -> int | None:
        """The number of inputs, by listing them; ``None`` for a list that can be read only once."""
        return None if self._is_piped else sum(1 for _ in self)

    def list_files(self) -> Iterator[Path]:
        """Yield every photo and seed file. A piped ``listing`` needs ``buffer_listing``."""
        yield from (named[0] for named in self if not isinstance(named, Outcome))
        if self.seeds:
            yield from find_files(self.seeds, lambda _: None)

    @property
    def _is_piped(self) -> bool:
        return self.listing is not None and (self.listing == STDIN or not self.listing.is_file())

    @cached_property
    def _buffered_lines(self) -> list[str]:
        return list(_lines(self.listing)) if self.listing else []

    def _search(self, folder: Path) -> Iterator[Named | Outcome]:
        errors: list[OSError] = []
        depth, found = len(folder.parts), False
        seeds = _inside(folder, self.seeds)
        for path in find_images(folder, errors.append, self.accept):
            if not (seeds and path.suffix == ".png" and path.is_relative_to(seeds)):
                found = True
                yield path, "/".join(path.parts[depth:])
        yield from (failure(str(error.filename), error) for error in errors)
        if not found and not errors:
            yield failure(str(folder), f"{folder} holds no photos")

    def _listed(self, listing: Path) -> Iterator[Named]:
        base = self.paths[0] if self.paths else Path()
        root = plain_path(base)
        is_buffered = self.buffer_listing and self._is_piped
        for text in self._buffered_lines if is_buffered else _lines(listing):
            # As written, and then as `find`, Windows, macOS or a spreadsheet writes it.
            tidy = file_key(text.strip().strip('"'))
            decomposed = unicodedata.normalize("NFD", tidy)
            spellings = [base / text, base / tidy, base / decomposed, Path(text), Path(tidy)]
            path = next((path for path in spellings if os.path.lexists(path)), spellings[0])
            full = plain_path(path)
            name = full.relative_to(root if full.is_relative_to(root) else full.anchor)
            yield path, name.as_posix()


def make_tasks(
    inputs: Inputs, boxes: Path | None, output_name: Callable[[str], str] | None = None
) -> Iterator[Task | Outcome]:
    """A task or a failure for each input. A file that is named twice is done once.

    Args:
        inputs: The files.
        boxes: Their box table, which is read at once.
        output_name: The name of a file's output. Of two files that share one, the later fails.
            Without it, the later of two files with one name goes by its whole path.
    """
    return _tasks(inputs, FileTable(boxes, read_boxes), output_name)


def _tasks(
    inputs: Inputs, boxes: FileTable[BoxRow], output_name: Callable[[str], str] | None
) -> Iterator[Task | Outcome]:
    alone = set(inputs.paths)
    with closing(Journal()) as seen, closing(Journal()) as used:
        for named in inputs:
            if isinstance(named, Outcome):
                yield named
                continue
            path, name = named
            # A file that is given alone does not say what its row and its seeds are relative to.
            names = _endings(path) if path in alone else [name]
            try:
                byte_count = path.stat().st_size
            except OSError as error:
                yield failure(name, error)
                continue
            seeds = _find_seeds(inputs.seeds, path, names, used) if inputs.seeds else None
            task = Task(path, name, byte_count, boxes.find(path, *names), seeds)
            key = name if output_name is None else _as_stored(output_name(name))
            if (earlier := seen.get(key)) is None:
                seen.put(key, str(path))
                yield task
            elif plain_path(path) == plain_path(Path(earlier)):
                continue
            elif output_name is not None:
                shared = output_name(name)
                yield failure(name, f"{path} would share the output {shared} with {earlier}")
            elif (own := boxes.find(path, *names[:-1])) or task.box is None:
                yield replace(task, name=path.as_posix(), box=own)
            else:
                yield failure(name, f"{path} would share the box of {name} with {earlier}")
        boxes.report_unused()
        if inputs.seeds:
            _report_unused_seeds(inputs.seeds, used)


def _lines(listing: Path) -> Iterator[str]:
    if listing.suffix.lower() in (".csv", ".tsv"):
        yield from read_names(listing)
        return
    with nullcontext(sys.stdin.buffer) if listing == STDIN else listing.open("rb") as lines:
        for line in lines:
            text = line.decode("utf-8-sig", "surrogateescape").rstrip("\r\n")
            if "\0" in text:
                raise ValueError(f"{listing} must be UTF-8 text with a path on each line")
            if text.strip():
                yield text


def _endings(path: Path) -> list[str]:
    """A file's name as seen from each folder above it, the longest first."""
    parts = plain_path(path).parts
    return ["/".join(parts[start:]) for start in range(1, len(parts))]


def _find_seeds(folder: Path, photo: Path, names: list[str], used: Journal) -> Path | None:
    """The photo is marked as used too, since it may lie beside its seeds."""
    seeds = next(filter(os.path.lexists, (folder / png_name(name) for name in names)), None)
    for path in filter(None, (photo, seeds)):
        used.put(_as_stored(str(plain_path(path))), True)
    return seeds


def _report_unused_seeds(folder: Path, used: Journal) -> None:
    empty, unused = True, []
    for path in filter(is_image, find_files(folder, lambda _: None)):
        empty = False
        if not used.get(_as_stored(str(plain_path(path)))):
            unused.append(str(path))
    if empty:
        _log.warning("%s holds no seeds", folder)
    elif unused:
        _log.warning("seeds that match no photo, as a/b.png does a/b.jpg: %s", some_of(unused))


def _inside(folder: Path, other: Path | None) -> Path | None:
    """``other``, spelled as a search of ``folder`` finds it, if it lies there."""
    if other is None or not other.resolve().is_relative_to(folder.resolve()):
        return None
    return folder / other.resolve().relative_to(folder.resolve())


def _as_stored(name: str) -> str:
    """The usual file systems of macOS and Windows take two spellings for one file."""
    return file_key(name).casefold() if sys.platform in ("darwin", "win32") else name
