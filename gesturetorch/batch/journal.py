"""A dictionary on disk, so that memory stays flat however many files a run has seen."""

import errno
import json
import sqlite3
import time
from pathlib import Path
from typing import Any

_COMMIT_SECONDS = 0.5


class Journal:
    """JSON values by text key, in SQLite. A kill loses only the last half second of entries.

    Args:
        path: Its file. Without one, the journal is temporary.
    """

    def __init__(self, path: Path | None = None):
        self._path = path
        self._committed = time.monotonic()
        try:
            self._database = sqlite3.connect(path or "", timeout=1)
        except sqlite3.Error as error:
            raise OSError(errno.EACCES, str(error), str(path)) from error
        self._run("PRAGMA locking_mode = EXCLUSIVE")
        self._run("PRAGMA journal_mode = WAL")
        self._run("PRAGMA synchronous = NORMAL")
        self._run("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, value) WITHOUT ROWID")

    def get(self, key: str) -> Any:
        """The value of ``key``, or ``None``."""
        row = self._run("SELECT value FROM entries WHERE key = ?", ascii(key))
        return row and json.loads(row[0])

    def put(self, key: str, value: Any) -> None:
        self._run("REPLACE INTO entries VALUES (?, ?)", ascii(key), json.dumps(value))
        if self._path and time.monotonic() - self._committed > _COMMIT_SECONDS:
            self._run("COMMIT")
            self._committed = time.monotonic()

    def close(self) -> None:
        try:
            if self._path and self._database.in_transaction:
                self._run("COMMIT")
        finally:
            self._database.close()

    def _run(self, statement: str, *values: str) -> Any:
        try:
            return self._database.execute(statement, values).fetchone()
        except sqlite3.Error as error:
            code = errno.ENOSPC if error.sqlite_errorcode == sqlite3.SQLITE_FULL else errno.EIO
            raise OSError(code, str(error), str(self._path or "a temporary file")) from error
