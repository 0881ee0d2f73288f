"""Atomic file writes: a file is replaced completely or not at all."""

import os
import secrets
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

StrPath = str | os.PathLike[str]

HIDDEN_PREFIX = ".gesturetorch-"

_PARTIAL_SUFFIX = ".partial"

_commit_hooks: dict[Path, Callable[[Path], None]] = {}


@contextmanager
def atomic_path(path: StrPath, suffix: str | None = None) -> Iterator[Path]:
    """Yield a hidden file to write, and rename it to ``path`` if the block succeeds.

    Missing directories are created, and an ``OSError`` from writing names ``path``. An existing
    file keeps its permissions, and a symbolic link keeps pointing at the file.

    Args:
        path: The file's final name.
        suffix: The hidden file's suffix; that of ``path`` for writers that choose a format by it.
    """
    path = Path(path)
    if is_stream(path):
        yield path
        return
    target = follow_link(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = get_hidden_path(target, f"-{secrets.token_hex(6)}{suffix or path.suffix}")
    try:
        mode = stat.S_IMODE(target.stat().st_mode) if target.is_file() else None
        if mode is not None:
            partial.touch(0o600)  # The content of a private file is never readable by others.
        yield partial
        if mode is not None:
            with suppress(PermissionError):  # FAT and some network mounts have no permissions.
                partial.chmod(mode)
        if hook := _commit_hooks.get(path):
            hook(partial)
        partial.replace(target)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def atomic_file(path: StrPath, text: bool = False) -> Iterator[IO]:
    """:func:`atomic_path`, opened for bytes or for UTF-8 ``text``."""
    options = {"encoding": "utf-8", "errors": "surrogateescape", "newline": ""} if text else {}
    with (
        atomic_path(path, Path(path).suffix[:8] + _PARTIAL_SUFFIX) as partial,
        partial.open("w" if text else "wb", -1, **options) as file,
    ):
        yield file


@contextmanager
def register_commit_hook(path: Path, hook: Callable[[Path], None]) -> Iterator[None]:
    """Within the block, call ``hook`` on each finished file just before it replaces ``path``."""
    _commit_hooks[path] = hook
    try:
        yield
    finally:
        del _commit_hooks[path]


def is_stream(path: Path) -> bool:
    """Whether ``path`` is a pipe or a device such as ``/dev/stdout``, which is written in place."""
    return path.is_fifo() or (path.parent.as_posix() in ("/dev", "/dev/fd") and not path.is_dir())


def follow_link(path: Path) -> Path:
    """Return the target of ``path`` if it is a symbolic link, and otherwise ``path``."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def get_hidden_path(path: Path, suffix: str) -> Path:
    """Return the path of a hidden sibling of ``path``: a partial file, a lock or a receipt.

    A checksum replaces the name, which may already have the maximum length.
    """
    return path.with_name(f"{HIDDEN_PREFIX}{zlib.crc32(os.fsencode(path.name)):08x}{suffix}")
