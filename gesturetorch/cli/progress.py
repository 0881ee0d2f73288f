"""Progress with its rate and the time left: a bar on a terminal, plain lines anywhere else."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from datetime import timedelta
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING

import typer
from rich.progress import BarColumn, Progress, TextColumn

from gesturetorch.cli.display import messages, say
from gesturetorch.cli.errors import SOME_FAILED

if TYPE_CHECKING:
    from gesturetorch.batch.tasks import Outcome

_LINE_SECONDS = 5.0
_BAR_SECONDS = 0.1


class Meter:
    """Shows the progress of one stage after another. Use it in a ``with`` block.

    Args:
        bar: ``False`` for plain lines on a terminal too, as when results are printed to it.
    """

    def __init__(self, bar: bool = True):
        self._live = bar and messages.is_interactive
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TextColumn("{task.fields[figures]}"),
            console=messages,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=None, figures="")
        self._stage: str | None = None
        self._began = self._shown = monotonic()
        self._skipped = 0

    def __enter__(self) -> "Meter":
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def update(self, stage: str, done: int, total: int | None, skipped: bool = False) -> None:
        """Say how far ``stage`` is. The rate counts from the last ``skipped`` item on."""
        now = monotonic()
        fresh = stage != self._stage
        if fresh or skipped:
            self._stage, self._began, self._skipped = stage, now, done
        if now - self._shown < (_BAR_SECONDS * (not fresh) if self._live else _LINE_SECONDS):
            return
        self._shown = now
        figures = f"{done:,}" if total is None else f"{done:,}/{total:,}"
        if done > self._skipped and now > self._began:
            rate = (done - self._skipped) / (now - self._began)
            figures += f", {rate:,.1f}/s"
            if total is not None:
                figures += f", {timedelta(seconds=round(max(total - done, 0) / rate))} left"
        if self._live:
            self._bar.update(
                self._task, description=stage, completed=done, total=total, figures=figures
            )
        else:
            say(f"{stage}: {figures}")


class Tally:
    """Counts the outcomes of a run, and names each failure as it happens."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._no_hand_count = 0
        self._total: int | None = None
        self._began = monotonic()

    def watch(
        self,
        stage: str,
        outcomes: Iterable["Outcome"],
        count: Callable[[], int | None],
        bar: bool = True,
    ) -> Generator["Outcome", None, None]:
        """Pass the outcomes on. ``count`` gives their number; the work does not wait for it."""
        counter = Thread(target=self._count, args=(count,), daemon=True)
        counter.start()
        counter.join(_BAR_SECONDS)
        with Meter(bar) as meter:
            meter.update(stage, 0, self._total)
            for outcome in outcomes:
                self.counts[outcome.status] += 1
                self._no_hand_count += outcome.has_no_hand
                if outcome.error:
                    say(f"failed: {outcome.error}", "red")
                meter.update(stage, self.counts.total(), self._total, outcome.status == "kept")
                yield outcome

    def require_success(self) -> None:
        """End the command here, before it writes a table of nothing, if every input failed."""
        if self.counts["failed"] == self.counts.total():
            self.finish()

    def finish(self, where: object = None) -> None:
        """Sum the run up, and exit with status 1 if an input failed."""
        words = {"done": "done", "kept": "already done", "corrected": "corrected and left alone"}
        parts = [f"{n:,} {words.get(status, status)}" for status, n in self.counts.items()]
        summary = f"{', '.join(parts) or 'no inputs'}, in {monotonic() - self._began:.1f} s"
        if self._no_hand_count:
            summary += f" ({self._no_hand_count:,} with no hand)"
        say(summary if where is None else f"{summary}: {where}")
        if self.counts["failed"] or not self.counts:
            raise typer.Exit(SOME_FAILED)

    def _count(self, count: Callable[[], int | None]) -> None:
        with suppress(OSError, ValueError):  # The run itself meets the same fault, and reports it.
            self._total = count()
