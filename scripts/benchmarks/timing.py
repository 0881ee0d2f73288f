"""Clocks, and the row that compares two times."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def timed(call: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """A call's result, and its seconds."""
    start = time.perf_counter()
    result = call(*arguments)
    return result, time.perf_counter() - start


def median_time(call: Callable[[], object], seconds: float = 0.5) -> float:
    """The median of at least three warm calls, and of as many more as fit in ``seconds``."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        times.append(timed(call)[1])
    return statistics.median(times)


def mediapipe_seconds(python: Path, source: Path, hands: int) -> float:
    """MediaPipe's CPU time a picture, for a video or a folder of labelled photos."""
    command = [python, "-P", Path(__file__).with_name("mediapipe_times.py"), source, str(hands)]
    return float(subprocess.run(command, capture_output=True, check=True).stdout)


def report(work: str, ours: float, peer: str, theirs: float, note: str = "") -> None:
    times = f"{ours * 1e3:9.2f} ms   {peer:24} {theirs * 1e3:9.2f} ms {theirs / ours:7.2f}×"
    print(f"{work:42} {times}   {note}", flush=True)


def race(work: str, ours: Callable[[], object], peers: dict[str, Callable[[], object]]) -> None:
    """Report one call beside each of its peers."""
    seconds = median_time(ours)
    for name, peer in peers.items():
        report(work, seconds, name, median_time(peer))
