"""Tables that go to a file or to standard output."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

STDOUT = Path("-")


def get_output_file(path: Path | None) -> Path | None:
    """Return ``path``, or ``None`` if it selects standard output."""
    return None if path == STDOUT else path


def check_single_stdout(*paths: Path | None) -> None:
    """Refuse to mix several outputs on standard output."""
    if paths.count(STDOUT) > 1:
        raise ValueError("standard output (-) is given for two purposes; name a file for one")


def can_show_bar(*paths: Path | None) -> bool:
    """Whether a progress bar is safe: none of ``paths`` is printed to the terminal."""
    return STDOUT not in paths or not sys.stdout.isatty()


@contextmanager
def open_text_output(path: Path) -> Iterator[IO[str]]:
    """Open ``path`` atomically, or standard output for ``-``. Both are UTF-8 in any locale."""
    from gesturetorch.data.atomic import atomic_file

    if path == STDOUT:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
    else:
        with atomic_file(path, text=True) as file:
            yield file


@contextmanager
def open_table(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable], None]]:
    """Yield a function that writes one row to :func:`open_text_output` of ``path``."""
    from gesturetorch.data.tables import row_writer

    with open_text_output(path) as stream:
        yield row_writer(stream, columns)
