"""A job's stages on Ray Data, for several GPUs or machines that share their files.

A row of the dataset is one pickled batch. Ray schedules the rows and retries those of a lost
worker, which is safe because every output is written atomically. The files of a batch that
exhausts its retries fail by name.
"""

import logging
import os
import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch

from gesturetorch.batch.job import Job
from gesturetorch.batch.options import RunOptions, file_batches
from gesturetorch.batch.tasks import Outcome, Task, failure
from gesturetorch.batch.workers import dumps

try:
    import ray
    import ray.data
except ImportError as error:
    raise ValueError("--ray needs Ray Data: pip install 'gesturetorch[ray]'") from error

# A dataset is made of items in memory, so a long stream becomes one dataset after another.
_FILES_PER_DATASET = 100_000
_MAX_RETRIES = 2

Row = dict[str, Any]


def run_on_ray(job: Job, tasks: Iterable[Task | Outcome], options: RunOptions) -> Iterator[Outcome]:
    """The outcomes in the order of the tasks."""
    if options.device not in (None, "cpu", "cuda"):
        raise ValueError(f"with --ray the device is cpu or cuda, not {options.device!r}")
    with connected(options.ray):
        resources = ray.cluster_resources()
        gpus = 0 if options.device == "cpu" else int(resources.get("GPU", 0))
        if options.device == "cuda" and not gpus:
            raise ValueError("the device is cuda, but the Ray cluster has no GPU")
        device = torch.device("cuda" if gpus else "cpu")
        cpus = max(int(resources.get("CPU", 0)), 1)
        actors = gpus or (cpus if options.workers is None else min(options.local_workers(), cpus))
        yield from run_datasets(job, tasks, device, actors, options.batch_on(device), bool(gpus))


def run_datasets(
    job: Job,
    tasks: Iterable[Task | Outcome],
    device: torch.device,
    actors: int,
    batch_size: int,
    staged: bool,
) -> Iterator[Outcome]:
    """Run on a connected Ray.

    If ``staged``, tasks on any free core decode and write, and the actors only compute.
    Otherwise each actor has one core, and takes its batches through all the stages.
    """
    chunks = file_batches(tasks, batch_size)
    shared = pickle.dumps((job, Path.cwd()))
    while part := list(islice(chunks, max(_FILES_PER_DATASET // batch_size, 1))):
        rows = [{"index": index, "batch": dumps(chunk)} for index, chunk in enumerate(part)]
        dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
        actor_options = {
            # A batch that waits on a dying actor would use up its retries too. A GPU needs the
            # next batch ready, and accepts that.
            "compute": ray.data.ActorPoolStrategy(
                min_size=1,
                max_size=min(actors, len(rows)),
                max_tasks_in_flight_per_actor=2 if staged else 1,
            ),
            "max_task_retries": _MAX_RETRIES,
            "max_restarts": (_MAX_RETRIES + 1) * len(rows),
        }
        if staged:
            dataset = dataset.map(
                _run_stage, fn_args=(shared, "load_all"), max_retries=_MAX_RETRIES
            )
            dataset = dataset.map(
                _Stage,
                fn_constructor_args=(shared, "compute_all", device),
                num_cpus=0,
                num_gpus=int(device.type == "cuda"),
                **actor_options,
            )
            dataset = dataset.map(
                _run_stage, fn_args=(shared, "store_all"), max_retries=_MAX_RETRIES
            )
        else:
            dataset = dataset.map(
                _Stage, fn_constructor_args=(shared, "run_all"), num_cpus=1, **actor_options
            )
        yield from _collect_outcomes(dataset.iter_rows(), part)


def _collect_outcomes(rows: Iterable[Row], chunks: list[list[Task | Outcome]]) -> Iterator[Outcome]:
    """Yield the outcomes of ``chunks`` in order. Ray drops the row of a lost batch."""
    next_index = 0
    for row in rows:
        yield from _fail_chunks(chunks[next_index : row["index"]])
        next_index = row["index"] + 1
        outcomes = pickle.loads(row["batch"])
        if isinstance(outcomes, Exception):
            raise outcomes
        yield from outcomes
    yield from _fail_chunks(chunks[next_index:])


def _fail_chunks(chunks: list[list[Task | Outcome]]) -> Iterator[Outcome]:
    reason = (
        f"the Ray worker of its batch died {_MAX_RETRIES + 1} times, perhaps for lack of memory; "
        "try --batch-size 1, or --max-side"
    )
    for task in chain.from_iterable(chunks):
        yield task if isinstance(task, Outcome) else failure(task.name, f"{task.path}: {reason}")


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """A quiet connection to the cluster at ``address``, or to a new one if it is ``"local"``."""
    local = {"include_dashboard": False} if address == "local" else {}
    ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
    try:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.max_errored_blocks = -1
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        yield
    except ray.exceptions.RayError as error:
        raise ChildProcessError(f"Ray gave up: {error}") from error
    finally:
        ray.shutdown()


class _Stage:
    """One method of a job, from row to row. An exception becomes the row's value, unretried."""

    def __init__(self, job: bytes, method: str, *arguments: Any):
        target, folder = pickle.loads(job)
        os.chdir(folder)  # Relative paths mean what they mean to the driver.
        self._method = getattr(target, method)
        self._arguments = arguments

    def __call__(self, row: Row) -> Row:
        batch = pickle.loads(row["batch"])
        if isinstance(batch, Exception):
            return row
        try:
            result = self._method(batch, *self._arguments)
        except Exception as error:  # Raised here, it would count as a lost batch.
            result = error
        return {"index": row["index"], "batch": dumps(result)}


def _run_stage(row: Row, job: bytes, method: str) -> Row:
    return _Stage(job, method)(row)
