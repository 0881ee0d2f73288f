"""Where a job runs, and in what portions. None of this changes a result."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

from gesturetorch.batch.job import batches
from gesturetorch.batch.tasks import Outcome, Task

# Each worker holds its own torch, so many cores do not get as many workers unasked.
_MOST_WORKERS = 16
_CPU_BATCH, _GPU_BATCH = 32, 256
# A batch of large files closes early, so that a few of them still spread over the workers.
_BYTES_PER_FILE = 200_000


@dataclass(frozen=True)
class RunOptions:
    """``None`` leaves a choice to the machine.

    Attributes:
        device: A torch device; CUDA where there is one.
        workers: Processes that decode and write and, on the CPU, compute. 0 counts as 1.
        batch_size: The most photos in one call.
        ray: The address of a Ray cluster, or ``"local"`` to start one.
    """

    device: str | None = None
    workers: int | None = None
    batch_size: int | None = None
    ray: str | None = None

    def local_device(self) -> torch.device:
        """The device, once it is known to work on this machine."""
        if self.device is None:
            return torch.device("cuda" if torch.cuda.is_available() else "cpu")
        try:
            return torch.zeros(1, device=self.device).cpu().to(self.device).device
        except (RuntimeError, AssertionError, ImportError) as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"the device {self.device!r} cannot be used: {reason}") from None

    def local_workers(self) -> int:
        if self.workers is None:
            return min(torch.get_num_threads(), _MOST_WORKERS)
        return max(self.workers, 1)

    def batch_on(self, device: torch.device) -> int:
        return self.batch_size or (_CPU_BATCH if device.type == "cpu" else _GPU_BATCH)


def file_batches(tasks: Iterable[Task | Outcome], count: int) -> Iterator[list[Task | Outcome]]:
    """Lists of at most ``count`` tasks."""
    return batches(
        tasks, count, lambda t: t.byte_count if isinstance(t, Task) else 0, count * _BYTES_PER_FILE
    )
