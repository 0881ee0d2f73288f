"""CSV tables: read as spreadsheets save them, and written so that text stays text."""

import csv
import math
import posixpath
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, TypeVar

from gesturetorch.data.atomic import StrPath, atomic_file

T = TypeVar("T")
BoxRow = tuple[float, float, float, float]

BOX_COLUMNS = ("file", "x0", "y0", "x1", "y1")

_DELIMITERS = ",;\t|"
_TITLE_LINES = 50
_SYNONYMS = dict.fromkeys(("filename", "filepath", "path", "image"), "file")
_SYNONYMS |= {"xmin": "x0", "ymin": "y0", "xmax": "x1", "ymax": "y1"}
# Text that a spreadsheet would run. Text that only looks escaped is escaped too, to read back.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?$)'*\s*[=+\-@]")
# A byte of a file name that is not UTF-8: Python's lone surrogate, and its escape in a table.
_SURROGATE = re.compile("[\udc80-\udcff]")
_SURROGATE_ESCAPE = re.compile(r"\\u(dc[89a-f][0-9a-f])")
# A number such as 1,024: a side of an image is rarely 20,000 pixels or more.
_THOUSANDS = re.compile(r"([1-9]|1\d)[.,]\d{3}")


def file_key(name: str) -> str:
    """One spelling for a file's name, whatever its slashes, ``./`` and Unicode form."""
    return posixpath.normpath(unicodedata.normalize("NFC", _strip_name(name)).replace("\\", "/"))


def read_boxes(path: StrPath) -> dict[str, BoxRow]:
    """Read a ``file,x0,y0,x1,y1`` table. A row whose four cells are empty gives no box.

    Returns:
        Each file's box, under :func:`file_key` of its name.
    """
    return rows_by_file(path, BOX_COLUMNS, _box)


def read_labels(path: StrPath) -> dict[str, str]:
    """Read a ``file,label`` table, as :func:`read_boxes` does. An empty label gives no entry."""
    return rows_by_file(path, ("file", "label"), lambda cells, _: cells[0] or None)


def read_names(path: StrPath) -> list[str]:
    """Read the distinct names in a table's ``file`` column, without normalizing them."""
    return list(rows_by_file(path, ("file",), lambda *_: True, get_key=str))


def write_boxes(path: StrPath, boxes: Mapping[str, Sequence[float]]) -> None:
    """Write each file's box atomically, for :func:`read_boxes`."""
    with table_writer(path, BOX_COLUMNS) as write:
        for name, box in boxes.items():
            write([name, *box])


@contextmanager
def table_writer(path: StrPath, columns: Sequence[str]) -> Iterator[Callable[[Iterable], None]]:
    """Give a function that writes one row. The file appears when the block succeeds."""
    with atomic_file(path, text=True) as file:
        yield row_writer(file, columns)


def row_writer(stream: IO[str], columns: Sequence[str]) -> Callable[[Iterable], None]:
    """Write the header to a text stream, and return a function that writes one row.

    ``None`` is an empty cell. Text that a spreadsheet would run gets a leading apostrophe, and
    a byte of a file name that is not UTF-8 is escaped, so that the table is valid UTF-8.
    """
    writer = csv.writer(stream, lineterminator="\n")
    # The reader skips a leading space outside quotes, and before Python 3.13 the default
    # quoting ignores a carriage return.
    quoting = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)

    def write(cells: Iterable) -> None:
        row = [_escape_text(cell) if isinstance(cell, str) else cell for cell in cells]
        needs_quotes = any(isinstance(c, str) and (c[:1] == " " or "\r" in c) for c in row)
        (quoting if needs_quotes else writer).writerow(row)

    return write


def rows_by_file(
    path: StrPath,
    columns: Sequence[str],
    parse: Callable[[list[str], str], T | None],
    get_key: Callable[[str], str] = file_key,
) -> dict[str, T]:
    """Map ``get_key(name)`` to ``parse(cells after the name, delimiter)`` for each row."""
    values: dict[str, T] = {}
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        try:
            line, delimiter, header = _find_header(path, file, columns)
            indices = [header.index(column) for column in columns]
            # Strict, or a quote that is never closed would swallow the remaining rows.
            rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for row in rows:
                try:
                    if any(cell.strip() for cell in row[len(header) :]):
                        raise ValueError(f"there are {len(row)} cells for {len(header)} columns")
                    name, *cells = (row[i] if i < len(row) else "" for i in indices)
                    name = _unescape_text(_strip_name(name))
                    cells = [_unescape_text(cell.strip()) for cell in cells]
                    repeated = "." not in name and _columns(row) == header
                    blank = not name and not any(cells)
                    if blank or repeated or (value := parse(cells, delimiter)) is None:
                        continue
                    if not name:
                        raise ValueError("the file name is missing")
                    if values.setdefault(get_key(name), value) != value:
                        raise ValueError(f"{name} already has a different row")
                except ValueError as error:
                    raise ValueError(f"{path}, line {line + rows.line_num}: {error}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not UTF-8 text; save it as 'CSV UTF-8'") from None
        except csv.Error as error:
            raise ValueError(f"{path} is not a CSV table ({error}); check its quotes") from None
    return values


def _find_header(
    path: StrPath, lines: Iterator[str], columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    closest: list[str] = []
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            header = _columns(cells)
            present = [column for column in columns if column in header]
            if len(present) == len(columns):
                if twice := [column for column in columns if header.count(column) > 1]:
                    raise ValueError(f"{path} has two columns for {twice[0]}")
                return number, delimiter, header
            closest = max(closest, present, key=len)
    missing = ", ".join(column for column in columns if column not in closest)
    raise ValueError(f"{path} needs a header with {', '.join(columns)}; it lacks {missing}")


def _columns(cells: list[str]) -> list[str]:
    """A header's names. A synonym counts only where the proper name is absent."""
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    return [name if _SYNONYMS.get(name) in names else _SYNONYMS.get(name, name) for name in names]


def _strip_name(name: str) -> str:
    """Strip padding. Spaces that only precede a name are part of it; tables quote such a name."""
    return name if name.startswith(" ") and not name[-1].isspace() else name.strip()


def _escape_text(text: str) -> str:
    text = _SURROGATE.sub(lambda match: f"\\u{ord(match[0]):x}", text)
    return f"'{text}" if _FORMULA.match(text) else text


def _unescape_text(cell: str) -> str:
    cell = _SURROGATE_ESCAPE.sub(lambda match: chr(int(match[1], 16)), cell)
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _box(cells: list[str], delimiter: str) -> BoxRow | None:
    if not any(cells):
        return None
    x0, y0, x1, y1 = (
        cell_number(c, n, delimiter) for c, n in zip(cells, BOX_COLUMNS[1:], strict=True)
    )
    if max(x1, y1) <= 1 and any(value % 1 for value in (x0, y0, x1, y1)):
        raise ValueError("the box is in fractions of the image; give it in pixels")
    return x0, y0, x1, y1


def cell_number(cell: str, column: str, delimiter: str) -> float:
    digits = re.sub(r"(?<=\d)[\s'’](?=\d{3})|^'", "", cell).replace("−", "-")
    # Spreadsheets that separate cells by semicolons write decimal commas, and the others points.
    grouping = "." if delimiter == ";" else ","
    if grouping in digits and _THOUSANDS.fullmatch(digits):
        raise ValueError(f"{column} is {cell!r}, which is ambiguous; drop the thousands separator")
    *whole, fraction = re.split("[.,]", digits)
    try:
        number = float(f"{''.join(whole)}.{fraction}" if whole else fraction)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or max(digits.count("."), digits.count(",")) > 1:
        raise ValueError(f"{column} is {cell!r}, not a number")
    return number
