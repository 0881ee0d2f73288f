"""The three stages that every file goes through, wherever they are run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from gesturetorch.batch.faults import describe, stops_the_run
from gesturetorch.batch.tasks import Outcome, Task, failure
from gesturetorch.data.photos import Photo

T = TypeVar("T")

_CPU_BATCH_PIXELS = 32_000_000


@dataclass(frozen=True)
class Loaded:
    """A task with its decoded photo.

    Attributes:
        stamp: The task's stamp, if the job resumes.
        image_fingerprint: The hash of the file, taken before it was decoded.
    """

    task: Task
    photo: Photo
    stamp: str = ""
    image_fingerprint: str = ""


class Job(ABC):
    """What to do with each file. A job is pickled to reach its workers.

    Subclasses write the stages for files that are well. The ``*_all`` methods run them on lists
    in which finished and failed files stand as outcomes, and keep the order.
    """

    @abstractmethod
    def load(self, task: Task) -> Loaded | Outcome:
        """Decode a file, unless its result is there already."""

    @abstractmethod
    def compute(self, batch: list[Loaded], device: torch.device) -> Sequence[Any]:
        """An outcome, or something for :meth:`store` with a ``task``, for each photo."""

    def store(self, result: Any) -> Outcome:
        """Write a file's outputs."""
        raise NotImplementedError

    def load_all(self, tasks: list[Task | Outcome]) -> list[Loaded | Outcome]:
        return [_guarded(self.load, task) for task in tasks]

    def compute_all(self, items: list[Loaded | Outcome], device: torch.device) -> list[Any]:
        batch = [item for item in items if isinstance(item, Loaded)]
        results = iter(self._compute_or_fail(batch, device) if batch else ())
        return [item if isinstance(item, Outcome) else next(results) for item in items]

    def store_all(self, results: list[Any]) -> list[Outcome]:
        return [_guarded(self.store, result) for result in results]

    def run_all(self, tasks: list[Task | Outcome]) -> list[Outcome]:
        """All three stages on the CPU, holding only a batch's worth of pixels at a time."""
        loaded = (_guarded(self.load, task) for task in tasks)
        return [
            outcome
            for batch in batches(loaded, len(tasks), pixels, _CPU_BATCH_PIXELS)
            for outcome in self.store_all(self.compute_all(batch, torch.device("cpu")))
        ]

    def _compute_or_fail(self, batch: list[Loaded], device: torch.device) -> Sequence[Any]:
        try:
            with torch.no_grad():
                return self.compute(batch, device)
        except (ValueError, MemoryError, torch.OutOfMemoryError) as error:
            if len(batch) == 1:
                return [failure(batch[0].task.name, f"{batch[0].task.path}: {describe(error)}")]
        return [result for item in batch for result in self._compute_or_fail([item], device)]


def batches(
    items: Iterable[T], count: int, weigh: Callable[[T], int] = lambda _: 0, weight: int = 1
) -> Iterator[list[T]]:
    """Lists that close at ``count`` items, or when their weights reach ``weight``."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += weigh(item)
        if len(batch) == count or total >= weight:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def pixels(item: Loaded | Outcome) -> int:
    """The pixels that an item holds, or will hold once its mask is at full size."""
    return 0 if isinstance(item, Outcome) else item.photo.size[0] * item.photo.size[1]


def transfer(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    """Move tensors of one type and any shapes in one copy; to CUDA, through pinned memory."""
    if not tensors or tensors[0].device.type == device.type:
        return tensors
    sizes = [tensor.numel() for tensor in tensors]
    upload = device.type == "cuda"
    flat = tensors[0].new_empty(sum(sizes), pin_memory=upload)
    torch.cat([tensor.flatten() for tensor in tensors], out=flat)
    parts = flat.to(device, non_blocking=upload).split(sizes)
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def _guarded(stage: Callable[[Any], T], item: Any) -> T | Outcome:
    if isinstance(item, Outcome):
        return item
    task = item if isinstance(item, Task) else item.task
    try:
        return stage(item)
    except MemoryError as error:
        return failure(task.name, f"{task.path}: {describe(error)}")
    except (OSError, ValueError) as error:
        if stops_the_run(error):
            raise
        return failure(task.name, error)
