"""Backups of files that the page replaces but could not write again."""

from itertools import count
from pathlib import Path

from gesturetorch.data.atomic import atomic_file


def write_backup(path: Path, content: bytes) -> None:
    """Keep ``content`` as ``NAME.orig``, or as ``NAME.2.orig`` and so on if that differs."""
    for number in count(1):
        backup = path.with_name(f"{path.name}.{number}.orig" if number > 1 else f"{path.name}.orig")
        if not backup.exists():
            with atomic_file(backup) as file:
                file.write(content)
            return
        if backup.read_bytes() == content:
            return
