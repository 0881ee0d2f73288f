"""Telling a bad file from a fault that ends the run, and putting either into words."""

import errno
import os

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


def stops_the_run(error: BaseException) -> bool:
    """Whether later files would fail too: the disk is full, or a worker is gone."""
    disk = isinstance(error, OSError) and error.errno in _DISK_FAULTS
    return disk or isinstance(error, ChildProcessError)


def describe(error: BaseException | str) -> str:
    """An error as one would say it, without Python's ``[Errno 2]``."""
    if isinstance(error, OSError) and error.strerror:
        path = error.filename2 or error.filename
        return f"{os.fsdecode(path)}: {error.strerror}" if path else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else str(error)
