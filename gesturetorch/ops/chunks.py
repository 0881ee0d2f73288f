"""Runs a chain of cheap tensor steps over a batch in pieces that suit the device."""

from collections.abc import Callable
from functools import partial
from itertools import chain
from math import prod

import torch
from torch import Tensor

from gesturetorch.ops.devices import memory_budget, uses_cpu_kernels

# Such chains are bound by memory, so a CPU runs them several times faster inside its caches.
_CACHE_BYTES_PER_THREAD = 4 << 20
# Work this small fits on any device, which then need not be asked for its free memory.
_ALWAYS_FITS = 256 << 20


def map_chunks(
    work: Callable[[Tensor], Tensor], batch: Tensor, item_dims: int, bytes_per_value: int
) -> Tensor:
    """Apply ``work``, which maps ``(n, *item)`` to ``(n, *result)``, to ``(..., *item)``.

    Args:
        item_dims: How many of the last dimensions make one item. An item is never split.
        bytes_per_value: The working memory of ``work`` for each value of its input.
    """
    leading, item = batch.shape[:-item_dims], batch.shape[-item_dims:]
    results = _in_pieces(work, batch.reshape(prod(leading), *item), 0, bytes_per_value)
    return results.reshape(leading + results.shape[1:])


def map_pixels(work: Callable[[Tensor], Tensor], images: Tensor, bytes_per_value: int) -> Tensor:
    """Apply a function of single pixels to ``(..., C, H, W)``, large images in bands of rows."""
    bands = partial(_in_pieces, work, dim=-2, bytes_per_value=bytes_per_value)
    return map_chunks(bands, images, 3, bytes_per_value)


def piece_length(values: Tensor, dim: int, bytes_per_value: int) -> int:
    """How much of ``values`` along ``dim`` to work on at once."""
    if torch.compiler.is_compiling():
        return values.shape[dim]
    needed = values.numel() * bytes_per_value
    if uses_cpu_kernels(values.device):
        budget = _CACHE_BYTES_PER_THREAD * torch.get_num_threads()
    else:
        budget = _ALWAYS_FITS if needed <= _ALWAYS_FITS else memory_budget(values.device)
    return values.shape[dim] if needed <= budget else max(values.shape[dim] * budget // needed, 1)


def _in_pieces(
    work: Callable[[Tensor], Tensor], values: Tensor, dim: int, bytes_per_value: int
) -> Tensor:
    step = piece_length(values, dim, bytes_per_value)
    if step == values.shape[dim]:
        return work(values)
    results = map(work, values.split(step, dim))
    first = next(results)
    if first.requires_grad:
        return torch.cat([first, *results], dim)
    # Each result is put in its place at once, so that the next can reuse its memory.
    shape = list(first.shape)
    shape[dim] = values.shape[dim]
    joined = first.new_empty(shape)
    for place, result in zip(joined.split(step, dim), chain([first], results), strict=True):
        place.copy_(result)
    return joined
