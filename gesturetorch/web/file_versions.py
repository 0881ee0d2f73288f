"""Detect changes that other processes make to a file, without reading it."""

from pathlib import Path

FileVersion = tuple[int, ...] | None


def get_file_version(path: Path) -> FileVersion:
    """Return a cache key that changes with every write, or ``None`` for a missing file."""
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
