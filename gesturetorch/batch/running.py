"""Running a job over a stream of tasks, on this machine or on Ray."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

import torch

from gesturetorch.batch.job import Job, batches, pixels
from gesturetorch.batch.options import RunOptions, file_batches
from gesturetorch.batch.tasks import Outcome, Task
from gesturetorch.batch.workers import Workers

_FILES_PER_DECODE = 16
_GPU_BATCH_PIXELS = 256_000_000


def run(
    job: Job, tasks: Iterable[Task | Outcome], options: RunOptions
) -> Generator[Outcome, None, None]:
    """The outcomes in the order of the tasks, which are taken only as they are needed."""
    if options.ray is not None:
        # Ray reads these as it is imported. The second keeps a local Ray's ports on loopback.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if options.ray == "local":
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        from gesturetorch.batch.ray_data import run_on_ray

        yield from run_on_ray(job, tasks, options)
        return
    device = options.local_device()
    workers = options.local_workers()
    if device.type == "cpu":
        yield from run_side_by_side(job, tasks, workers, options.batch_on(device))
    else:
        yield from run_staged(job, tasks, workers, options.batch_on(device), device)


def run_side_by_side(
    job: Job, tasks: Iterable[Task | Outcome], workers: int, batch_size: int
) -> Iterator[Outcome]:
    """For the CPU: each worker takes a batch through all the stages, and no pixels travel."""
    chunks = file_batches(tasks, batch_size)
    first = list(islice(chunks, 2))
    if workers == 1 or len(first) < 2:
        yield from chain.from_iterable(map(job.run_all, chain(first, chunks)))
        return
    with _one_torch_thread(), Workers(job, workers) as pool:
        yield from chain.from_iterable(pool.map("run_all", chain(first, chunks), 4 * workers))


def run_staged(
    job: Job, tasks: Iterable[Task | Outcome], workers: int, batch_size: int, device: torch.device
) -> Iterator[Outcome]:
    """For a GPU: workers decode ahead and write behind, while this process feeds the device."""
    ahead = 2 * max(workers, batch_size // _FILES_PER_DECODE)
    with Workers(job, workers) as pool:
        loaded = chain.from_iterable(
            pool.map("load_all", file_batches(tasks, _FILES_PER_DECODE), ahead)
        )
        results = chain.from_iterable(
            job.compute_all(batch, device)
            for batch in batches(loaded, batch_size, pixels, _GPU_BATCH_PIXELS)
        )
        chunks = batches(results, _FILES_PER_DECODE)
        yield from chain.from_iterable(pool.map("store_all", chunks, ahead))


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """While this process is one worker among several, it takes one core like the others."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
