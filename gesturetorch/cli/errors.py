"""Faults and warnings as one line each, and the exit status."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from gesturetorch.batch.faults import describe, stops_the_run
from gesturetorch.cli.display import say

SOME_FAILED, BAD_USAGE = 1, 2


@contextmanager
def reported() -> Iterator[None]:
    """Show the library's log, and end on its errors without a traceback."""
    log, handler = logging.getLogger("gesturetorch"), _Handler()
    log.addHandler(handler)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # Odd metadata in a readable file.
            warnings.showwarning = lambda message, *_, **__: log.warning("%s", message)
            yield
    except (OSError, ValueError, MemoryError) as error:
        say(f"error: {describe(error)}", "red")
        if stops_the_run(error):
            say("Stopped with nothing damaged. The same command will finish the job.")
        sys.exit(SOME_FAILED if stops_the_run(error) else BAD_USAGE)
    finally:
        log.removeHandler(handler)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{record.levelname.lower()}: {record.getMessage()}", "yellow")
