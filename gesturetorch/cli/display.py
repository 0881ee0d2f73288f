"""Messages and tables. Results go to standard output, and all else to standard error."""

import re
from collections.abc import Iterable, Sequence

from rich.console import Console

# A file's name or a label must not be able to move the cursor, or fail to encode.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

messages = Console(stderr=True, markup=False, emoji=False, highlight=False)
results = Console(markup=False, emoji=False, highlight=False)


def say(text: str, style: str | None = None) -> None:
    """Tell the user how things are going."""
    messages.print(printable(text), style=style, soft_wrap=True)


def show(text: str) -> None:
    """Print a line of results."""
    results.print(printable(text), soft_wrap=True)


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print results as a table: names in the first column, figures in the others."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(columns):
        table.add_column(printable(column), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    results.print(table)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
