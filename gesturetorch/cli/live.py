"""What the commands that read a camera share: naming the source, and stopping cleanly."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from gesturetorch.batch.faults import describe
from gesturetorch.cli.display import say

if TYPE_CHECKING:
    from gesturetorch.data.video import Frame, Video


def video_source(text: str) -> Path | int:
    """A camera's number, unless a file has that name."""
    return int(text) if text.isdecimal() and not Path(text).is_file() else Path(text)


class Feed:
    """A video's frames, which end early, and without an exception, on Ctrl-C or a fault.

    Whatever is being written can therefore be finished.

    Attributes:
        stopped: Whether the user has asked to stop.
        failed: Whether the video broke off. The user has been told why.
    """

    def __init__(self, video: "Video"):
        self._frames = iter(video)
        self.stopped = self.failed = False
        self._started = False

    def __iter__(self) -> "Feed":
        return self

    def __next__(self) -> "Frame":
        if self.stopped:
            raise StopIteration
        try:
            frame = next(self._frames)
        except (OSError, ValueError) as error:
            if not self._started:
                raise
            say(f"error: {describe(error)}", "red")
            self.failed = True
            raise StopIteration from None
        self._started = True
        return frame

    @contextmanager
    def stopping_on_signals(self) -> Iterator["Feed"]:
        """Within the block, Ctrl-C and a polite kill only set :attr:`stopped`."""
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        handlers = {number: signal.signal(number, self._stop) for number in numbers}
        try:
            yield self
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def _stop(self, *_: object) -> None:
        self.stopped = True
