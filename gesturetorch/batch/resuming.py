"""Resuming a job whose results go into one file, from a journal of per-file results."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from gesturetorch.batch.job import Job
from gesturetorch.batch.journal import Journal
from gesturetorch.batch.options import RunOptions
from gesturetorch.batch.running import run
from gesturetorch.batch.tasks import Outcome, Task
from gesturetorch.data.atomic import is_stream


@contextmanager
def open_temporary_journal(*output_paths: Path | None) -> Iterator[Journal | None]:
    """Open a hidden journal beside the first regular file among ``output_paths``, if any.

    The journal is deleted if the block succeeds.
    """
    output_path = next((path for path in output_paths if path and not is_stream(path)), None)
    if output_path is None:
        yield None
        return
    path = output_path.with_name(f".{output_path.name[:100]}.resume")
    with closing(Journal(path)) as journal:
        yield journal
    path.unlink()


def run_with_journal(
    job: Job, tasks: Iterable[Task | Outcome], options: RunOptions, journal: Journal | None
) -> Generator[Outcome, None, None]:
    """Run ``job``, passing each task its journal entry and storing that of each outcome.

    The job validates the entry, so that input files are hashed by the workers.
    """
    if journal is None:
        yield from run(job, tasks, options)
        return

    def attach_entry(task: Task | Outcome) -> Task | Outcome:
        if isinstance(task, Task) and (entry := journal.get(task.name)):
            return replace(task, journal_entry=entry)
        return task

    with closing(run(job, map(attach_entry, tasks), options)) as outcomes:
        for outcome in outcomes:
            if outcome.journal_entry is not None:
                journal.put(outcome.name, outcome.journal_entry)
            yield outcome
