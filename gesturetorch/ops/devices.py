"""What differs between devices: precision, memory and the choice of kernels."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import torch

# A CPU is fastest on chunks that stay in its caches, however much memory is free.
_CPU_BYTES_PER_THREAD = 64 << 20
_FREE_MEMORY_SHARE = 0.6

_portable = ContextVar("portable", default=False)


def compute_device(device: torch.device) -> torch.device:
    """Where work on tensors of ``device`` runs: the CPU for Apple GPUs, which have no float64."""
    return torch.device("cpu") if device.type == "mps" else device


@contextmanager
def portable_kernels() -> Iterator[None]:
    """Make CPU tensors take the batched tensor code that a GPU runs, in place of Numba kernels."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def uses_cpu_kernels(device: torch.device) -> bool:
    """Whether an op with a CPU-only fast path should take it for tensors on ``device``."""
    return device.type == "cpu" and not _portable.get()


def memory_budget(device: torch.device) -> int:
    """The bytes that one chunk of a batch may use on ``device``."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int((torch.cuda.mem_get_info(device)[0] + cached) * _FREE_MEMORY_SHARE)
    return _CPU_BYTES_PER_THREAD * torch.get_num_threads()


def for_each_image(kernel: Callable[[int], object], count: int) -> None:
    """Call a GIL-free ``kernel`` on ``0 .. count - 1``, on as many threads as torch uses.

    The pool lives for one call: a longer-lived one, like Numba's own, does not survive a fork.
    """
    threads = min(torch.get_num_threads(), count)
    if threads <= 1:
        for index in range(count):
            kernel(index)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(kernel, range(count)))
