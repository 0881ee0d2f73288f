"""``gesturetorch track``."""

import json
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gesturetorch.cli import options
from gesturetorch.cli.display import say
from gesturetorch.cli.errors import SOME_FAILED
from gesturetorch.cli.live import Feed, video_source
from gesturetorch.cli.progress import Meter
from gesturetorch.cli.streams import (
    STDOUT,
    can_show_bar,
    check_single_stdout,
    get_output_file,
    open_table,
)

if TYPE_CHECKING:
    from gesturetorch.tracking import Event, Reading

COLUMNS = ("frame", "time", "hand", "x0", "y0", "x1", "y1", "state", "label", "score")


def track(
    source: Annotated[
        str, typer.Argument(metavar="VIDEO|CAMERA", help="A file, or a camera's number such as 0.")
    ],
    model: Annotated[Path | None, options.file_option("Name the postures too.", "MODEL")] = None,
    out: Annotated[
        Path | None, options.file_option("Where to write the table.", "CSV", show_default="stdout")
    ] = None,
    render: Annotated[
        Path | None, options.file_option("Write the video with its boxes and labels.", "VIDEO")
    ] = None,
    events: Annotated[
        bool,
        typer.Option("--events", help="Print a line of JSON when a posture begins or ends."),
    ] = False,
    show: Annotated[
        bool | None, typer.Option(help="Open a window; q closes it.", show_default="for a camera")
    ] = None,
    max_hands: options.MaxHands = 1,
    min_score: options.MinScore = 0.6,
    hold: Annotated[
        float, typer.Option(min=0, metavar="SECONDS", help="How long a posture takes to begin.")
    ] = 0.3,
    cooldown: Annotated[
        float,
        typer.Option(min=0, metavar="SECONDS", help="The pause before a posture can begin again."),
    ] = 0.5,
    preset: Annotated[
        Literal["default", "paper"] | None,
        typer.Option(help="`paper` follows the published tracker.", show_default="the model's"),
    ] = None,
    overwrite: options.Overwrite = False,
    device: Annotated[str, typer.Option(help="cpu, cuda or cuda:N.", metavar="NAME")] = "cpu",
) -> None:
    """Follow a hand through a video, as rows of frame,time,hand,x0,y0,x1,y1,state,label,score.

    Ctrl-C stops it, and keeps the table and the video up to that frame.
    """
    if events and model is None:
        raise ValueError("--events needs a --model to name the postures")
    event_output = STDOUT if events else None
    check_single_stdout(out, event_output)
    import torch

    import gesturetorch as gt
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.cli.window import Window, annotated
    from gesturetorch.data.output_kinds import RENDERED_VIDEO, make_table_kind
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.data.video import Video, VideoWriter, is_video
    from gesturetorch.tracking import EventFilter, PostureReader

    where, place = video_source(source), RunOptions(device).local_device()
    if out is not None and is_video(out):
        raise ValueError(f"--out is for the table, but {out} names a video; use --render")
    guard = OutputGuard(overwrite, [where if isinstance(where, Path) else None, model])
    recognizer = None if model is None else gt.GestureRecognizer.load(model).to(place)
    reader = PostureReader(recognizer, max_hands, min_score or 0.0, preset)
    postures = EventFilter(hold, cooldown)

    frames = seen = 0
    with guard, ExitStack() as stack:
        guard.claim_file(get_output_file(out), make_table_kind("track table", COLUMNS))
        guard.claim_file(render, RENDERED_VIDEO)
        video = stack.enter_context(Video(where))
        feed = stack.enter_context(Feed(video).stopping_on_signals())
        window = stack.enter_context(Window()) if show or (show is None and video.live) else None
        film = None if render is None else VideoWriter(render, video.rate)
        if out is None and not events and not (window and sys.stdout.isatty()):
            out = STDOUT
        write_row = None if out is None else stack.enter_context(open_table(out, COLUMNS))
        if film is not None:  # It is finished first, so that its failure keeps the earlier table.
            stack.enter_context(film)
        meter = stack.enter_context(Meter(can_show_bar(out, event_output)))
        for image, number, time in feed:
            readings = reader.update(image.to(place), time)
            frames, seen = frames + 1, seen + bool(readings)
            if write_row is not None:
                for cells in _hand_cells(readings):
                    write_row([number, round(time, 3), *cells])
            if events:
                _print_events(postures.update(readings, time))
            if film is not None:
                canvas = annotated(image, readings, reader.tracks.molds[0], "")
                film.write(torch.from_numpy(canvas).permute(2, 0, 1), time if video.live else None)
            if window is not None:
                caption = f"{window.rate:.0f} frames/s"
                canvas = annotated(image, readings, reader.tracks.molds[0], caption, video.live)
                feed.stopped |= not window.show(canvas, 0 if video.live else 1 / video.rate)
            meter.update("tracking", frames, video.length)
        _print_events(postures.close())
    cut_short = feed.stopped and not video.live
    say(f"{'stopped after ' * cut_short}{frames:,} frames, {seen:,} with a hand")
    if feed.failed or cut_short:
        raise typer.Exit(SOME_FAILED)


def _hand_cells(readings: list["Reading"]) -> list[list]:
    """The columns from ``hand`` on for each hand, or one empty row."""
    return [
        [number, *box, state, label, None if score is None else round(score, 4)]
        for number, box, state, label, score in readings
    ] or [[None] * (len(COLUMNS) - 2)]


def _print_events(events: Iterable["Event"]) -> None:
    for event in events:
        print(json.dumps(event._replace(time=round(event.time, 3))._asdict()), flush=True)
