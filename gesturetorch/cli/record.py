"""``gesturetorch record``."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gesturetorch.cli.display import say
from gesturetorch.cli.errors import SOME_FAILED
from gesturetorch.cli.live import Feed, video_source

if TYPE_CHECKING:
    from gesturetorch.cli.window import Window
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.data.video import Frame, Video, VideoWriter

_LEAST_HAND_SHARE = 0.25
_MOST_RATE = 30.0


def record(
    label: Annotated[
        str,
        typer.Argument(metavar="LABEL", help="The posture's name, or `_none` for anything else."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", file_okay=False, help="The folder for `train`.")
    ],
    takes: Annotated[int, typer.Option(min=1, metavar="N", help="How many clips.")] = 3,
    seconds: Annotated[
        float, typer.Option("--seconds", min=0.1, metavar="SECONDS", help="A clip's length.")
    ] = 3.0,
    countdown: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="The pause before each clip.")
    ] = 3.0,
    camera: Annotated[
        str, typer.Option(metavar="N|VIDEO", help="The camera's number, or a file to cut up.")
    ] = "0",
    show: Annotated[
        bool | None, typer.Option(help="Open a window; q closes it.", show_default="for a camera")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start at take-001, replacing existing takes.")
    ] = False,
) -> None:
    """Record training clips as FOLDER/LABEL/take-001.mp4 and so on, after the ones already there.

    Raise your hand during the countdown, hold the posture, and move it about a little.
    """
    from gesturetorch.cli.window import Window
    from gesturetorch.data.folders import is_hidden
    from gesturetorch.data.labelled import NO_GESTURE
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.data.video import Video, VideoWriter

    if not label.strip() or is_hidden(label) or set(label) & set('/\\:*?"<>|'):
        raise ValueError(f"the label {label!r} cannot be the name of a folder")
    if not math.isfinite(seconds + countdown):
        raise ValueError("--seconds and --countdown must be finite")
    source, saved = video_source(camera), 0
    guard = OutputGuard(overwrite, [source if isinstance(source, Path) else None])
    with guard, ExitStack() as stack:
        guard.claim_directory(out / label, exclusive=False)
        take_paths, path = _claim_take_paths(guard, out / label), None
        video = stack.enter_context(Video(source))
        feed = stack.enter_context(Feed(video).stopping_on_signals())
        window = stack.enter_context(Window()) if show or (show is None and video.live) else None
        studio = _Studio(video, feed, window)
        for take in range(1, takes + 1):
            title = f"{label}, take {take} of {takes}"
            if not studio.count_down(title, countdown):
                break
            path = path or next(take_paths)
            with VideoWriter(path, min(video.rate, _MOST_RATE)) as film:
                share = studio.film(title, seconds, film)
                is_usable = share is not None and (
                    share >= _LEAST_HAND_SHARE or label == NO_GESTURE
                )
                if not is_usable:
                    film.discard()
            if share is None:
                break
            if is_usable:
                say(f"saved {path}, with a hand in {share:.0%} of its frames")
                saved, path = saved + 1, None
            else:
                studio.notice = "No hand in the last take. "
                say(f"{title}: no hand, so not saved; move it a little, in good light", "yellow")
    say(f"{saved} of {takes} takes saved in {out / label}")
    if saved < takes:
        raise typer.Exit(SOME_FAILED)


def _claim_take_paths(guard: "OutputGuard", directory: Path) -> Iterator[Path]:
    """Yield locked paths for new takes, skipping those that another process is recording."""
    from gesturetorch.data.locks import OutputConflictError
    from gesturetorch.data.output_kinds import RECORDED_CLIP

    for index in count(1):
        path = directory / f"take-{index:03}.mp4"
        if guard.overwrite or not path.exists():
            with suppress(OutputConflictError):
                guard.claim_file(path, RECORDED_CLIP)
                yield path


class _Studio:
    """Tracks and shows every frame, through countdowns and takes alike."""

    def __init__(self, video: "Video", feed: Feed, window: "Window | None"):
        from gesturetorch.tracking import PostureReader

        self._video, self._feed, self._window = video, feed, window
        self._reader = PostureReader()
        self.notice = ""

    def count_down(self, title: str, seconds: float) -> bool:
        """False if the frames ran out first."""
        end, spoken = None, None
        for frame in self._feed:
            end = frame.time + seconds if end is None else end
            left = math.ceil(end - frame.time)
            self._look(frame, f"{self.notice}{title} in {left}")
            if left <= 0:
                self.notice = ""
                return True
            if left != spoken:
                say(f"{title} in {(spoken := left)}")
        return False

    def film(self, title: str, seconds: float, film: "VideoWriter") -> float | None:
        """Record a take. Returns the share of its frames with a hand; ``None`` if it broke off."""
        say(f"{title}: recording")
        start, hands = None, 0
        for frames, frame in enumerate(self._feed, 1):
            start = frame.time if start is None else start
            film.write(frame.image, frame.time - start)
            hands += self._look(frame, f"RECORDING {title}")
            if frame.time - start + 1.5 / self._video.rate > seconds:
                return hands / frames
        return None

    def _look(self, frame: "Frame", caption: str) -> bool:
        """Whether there is a hand."""
        from gesturetorch.cli.window import annotated

        readings, live = self._reader.update(frame.image, frame.time), self._video.live
        if self._window is not None:
            caption += "" if readings else " (no hand)"
            canvas = annotated(frame.image, readings, self._reader.tracks.molds[0], caption, live)
            self._feed.stopped |= not self._window.show(canvas, 0 if live else 1 / self._video.rate)
        return bool(readings)
