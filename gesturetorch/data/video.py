"""Video files and cameras, a frame at a time, through OpenCV."""

import errno
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from gesturetorch.data.atomic import StrPath, atomic_path

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".3gp", ".mts"}
)
# The codecs that every build of OpenCV can write.
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}

_USUAL_RATE = 30.0
_CAMERA_SECONDS = 10.0
# The value of CAP_PROP_FORMAT that makes OpenCV read packets without decoding them.
_RAW_PACKETS = -1
# Containers round their frame counts, but a file that ends this early has been cut short.
_LEAST_SHARE_READ = 0.5


class Frame(NamedTuple):
    """A ``(3, H, W)`` ``uint8`` RGB image, upright; its number from 0; its time in seconds."""

    image: Tensor
    number: int
    time: float


def is_video(path: Path) -> bool:
    """Whether the suffix is a video's."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def opencv() -> Any:
    """The ``cv2`` module. Its own log stays quiet, since faults are raised as errors."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
    except ImportError as error:
        raise OSError(
            f"video needs OpenCV, which did not load ({error}); pip install 'gesturetorch[video]', "
            "or opencv-python-headless on a server without libGL"
        ) from None
    return cv2


class Video:
    """The frames of a file, or of the camera with this number. Use it in a ``with`` block.

    A camera is read all the time, and a loop that is slower gets only the newest frame.

    Attributes:
        live: Whether this is a camera.
        rate: Frames a second.
        length: The number of frames that a file claims to have, if any.
    """

    def __init__(self, source: StrPath | int):
        self.source, self.live = source, isinstance(source, int)
        self._cv2 = cv2 = opencv()
        if isinstance(source, int):
            self._capture = cv2.VideoCapture(source) if 0 <= source < 100 else cv2.VideoCapture()
            if not self._capture.isOpened():
                raise OSError(
                    f"camera {source} cannot be opened; check that it is connected, that no other "
                    "program is using it, and that this terminal may use cameras"
                )
        else:
            Path(source).open("rb").close()
            # An absolute path cannot be mistaken for a network address.
            self._capture = cv2.VideoCapture(str(Path(source).absolute()), cv2.CAP_FFMPEG)
            if not self._capture.isOpened():
                raise ValueError(f"{source} is not a video, or is damaged")
            self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        rate, length = map(self._capture.get, (cv2.CAP_PROP_FPS, cv2.CAP_PROP_FRAME_COUNT))
        self.rate: float = rate if 0 < rate <= 1000 else _USUAL_RATE
        self.length = int(length) if length > 0 and not self.live else None
        self._camera = _Newest(self._capture) if self.live else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._camera is None:
            self._capture.release()
        else:
            self._camera.stop()

    def __iter__(self) -> Iterator[Frame]:
        timed = self._from_file() if self._camera is None else self._from_camera(self._camera)
        for number, (pixels, time) in enumerate(timed):
            rgb = self._cv2.cvtColor(pixels, self._cv2.COLOR_BGR2RGB)
            yield Frame(torch.from_numpy(rgb).permute(2, 0, 1), number, time)

    def _from_file(self) -> Iterator[tuple[Any, float]]:
        count, time = 0, -1 / self.rate
        while (pixels := self._capture.read()[1]) is not None:
            # Phones vary their frame rate, so the stamps count, where a file has any.
            stamp = self._capture.get(self._cv2.CAP_PROP_POS_MSEC) / 1000
            count, time = count + 1, stamp if stamp > time else time + 1 / self.rate
            yield pixels, time
        claimed = (self.length or 1) * _LEAST_SHARE_READ
        if not count or max(count, (time * self.rate + 1)) < claimed:
            raise ValueError(f"{self.source} is damaged: it ends after {count} frames")

    def _from_camera(self, camera: "_Newest") -> Iterator[tuple[Any, float]]:
        start = None
        while (taken := camera.take()) is not None:
            start = taken[1] if start is None else start
            yield taken[0], taken[1] - start
        raise OSError(f"camera {self.source} gives no more frames; was it unplugged?")


def middle_frame(path: StrPath) -> Tensor:
    """The image that stands for a clip."""
    with Video(path) as video:
        return deque(islice(video, (video.length or 0) // 2 + 1), maxlen=1)[0].image


class _Newest:
    """Reads a camera on a thread of its own, and keeps one frame."""

    def __init__(self, capture: Any):
        self._capture, self._changed = capture, threading.Condition()
        self._frame: tuple[Any, float] | None = None
        self._running = True
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def take(self) -> tuple[Any, float] | None:
        """Wait for a frame that has not been taken, with its time; ``None`` if none will come."""
        with self._changed:
            self._changed.wait_for(lambda: self._frame or not self._running, _CAMERA_SECONDS)
            frame, self._frame = self._frame, None
        return frame

    def stop(self) -> None:
        self._running = False
        self._thread.join(1.0)

    def _read(self) -> None:
        try:
            while self._running and (pixels := self._capture.read()[1]) is not None:
                with self._changed:
                    self._frame = pixels, monotonic()
                    self._changed.notify()
        finally:
            self._capture.release()
            with self._changed:
                self._running = False
                self._changed.notify()


class VideoWriter:
    """Writes a video file, which appears when the ``with`` block succeeds with a frame in it.

    Frames are placed by their times, so a camera's video keeps its pace when frames were dropped.
    """

    def __init__(self, path: StrPath, rate: float):
        self._path, self._rate, self._cv2 = Path(path), rate, opencv()
        if self._path.suffix.lower() not in CODECS:
            raise ValueError(f"{path} must end in one of {', '.join(CODECS)}")
        self._stack = ExitStack()
        self._writer: Any = None
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *fault: Any) -> None:
        self._stack.__exit__(*fault)

    def write(self, image: Tensor, time: float | None = None) -> None:
        """Add a ``(3, H, W)`` ``uint8`` RGB image, at ``time`` or else as the next frame."""
        pixels = self._cv2.cvtColor(image.permute(1, 2, 0).cpu().numpy(), self._cv2.COLOR_RGB2BGR)
        if self._writer is None:
            self._open(pixels.shape[1], pixels.shape[0])
        due = self._count + 1 if time is None else round(time * self._rate) + 1
        while self._count < due:
            self._writer.write(pixels)
            self._count += 1

    def discard(self) -> None:
        """Leave no file behind."""
        with suppress(InterruptedError), self._stack:
            raise InterruptedError

    def _open(self, width: int, height: int) -> None:
        partial = self._stack.enter_context(atomic_path(self._path))
        codec = self._cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
        name = str(partial.absolute())
        self._writer = self._cv2.VideoWriter(name, codec, round(self._rate, 2), (width, height))
        if not self._writer.isOpened():
            raise OSError(errno.EIO, f"Cannot encode {width}×{height} video", str(self._path))
        self._stack.callback(self._finish, name)

    def _finish(self, name: str) -> None:
        """OpenCV reports no failed write, so count the packets; a header's count is a guess."""
        self._writer.release()
        cv2, packet_count = self._cv2, 0
        written = cv2.VideoCapture(name, cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, _RAW_PACKETS])
        while written.grab():
            packet_count += 1
        written.release()
        if packet_count < self._count:
            message = f"Only {packet_count} of {self._count} frames were written; is the disk full?"
            raise OSError(errno.ENOSPC, message, str(self._path))
