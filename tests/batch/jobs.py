"""A job with no model in it, which worker processes can import."""

import errno
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from gesturetorch.batch.inputs import Inputs, make_tasks
from gesturetorch.batch.job import Job, Loaded
from gesturetorch.batch.tasks import Outcome, Task
from gesturetorch.data import write_image, write_mask
from gesturetorch.data.photos import read_photo


@dataclass(frozen=True)
class Thresholded:
    task: Task
    mask: torch.Tensor


@dataclass(frozen=True)
class ThresholdJob(Job):
    """Writes each photo's bright pixels. An outcome's quality is the process that wrote it.

    Attributes:
        slow_in: A process that takes its time, so that workers get to join in.
        fault: What another process does once, in place of writing: ``"die"`` or ``"full"``.
        fatal_name: A file that kills every process that computes it.
    """

    out: Path
    slow_in: int | None = None
    fault: str | None = None
    fatal_name: str | None = None

    def load(self, task):
        if os.getpid() == self.slow_in and not (self.out / "joined").exists():
            time.sleep(0.3)
        return Loaded(task, read_photo(task.path))

    def compute(self, batch, device):
        if any(item.task.name == self.fatal_name for item in batch):
            os.kill(os.getpid(), signal.SIGKILL)
        if any(item.task.name == "refused.png" for item in batch):
            raise ValueError("it is refused")
        return [Thresholded(item.task, item.photo.image[0] > 127) for item in batch]

    def store(self, result):
        if self.slow_in not in (None, os.getpid()) and not (self.out / "joined").exists():
            self.out.mkdir(exist_ok=True)
            (self.out / "joined").touch()
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.fault == "full":
                raise OSError(errno.ENOSPC, "No space left on device", result.task.name)
        write_mask(self.out / result.task.name, result.mask)
        return Outcome(result.task.name, "done", quality=os.getpid())


def noise_tasks(folder, count):
    """Tasks for new photos of noise, and the mask that each should get."""
    images = torch.randint(256, (count, 3, 6, 8), generator=torch.Generator().manual_seed(0)).byte()
    masks = {}
    for index, image in enumerate(images):
        write_image(folder / f"{index:04}.png", image)
        masks[f"{index:04}.png"] = image[0] > 127
    return list(make_tasks(Inputs([folder]), None)), masks
