"""Resize ``uint8`` images to the same bytes on every device."""

import math
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.devices import uses_cpu_kernels


def resize(images: Tensor, size: list[int]) -> Tensor:
    """``(n, 3, H, W)`` images at another size, without aliasing.

    Torch resizes bytes only on a CPU. Elsewhere its fixed-point arithmetic is repeated, because
    resizing floats would round some pixels differently, and so move the scores.
    """
    if list(images.shape[-2:]) == size:
        return images
    if not images.numel():
        return images.new_zeros(*images.shape[:-2], *size)
    # Torch's kernel fails on a result of one pixel.
    if uses_cpu_kernels(images.device) and size != [1, 1]:
        return F.interpolate(images, size, mode="bilinear", antialias=True)
    for dim in (-1, -2):
        if images.shape[dim] != size[dim]:
            sources, weights, bits = _taps(images.shape[dim], size[dim], images.device)
            total = None
            for source, weight in zip(sources, weights, strict=True):
                term = images.index_select(dim, source) * (weight if dim == -1 else weight[:, None])
                total = term.add_(1 << bits - 1) if total is None else total.add_(term)
            assert total is not None
            images = (total >> bits).clamp_max_(255).byte()
    return images


@lru_cache(maxsize=1024)
def _taps(old: int, new: int, device: torch.device) -> tuple[Tensor, Tensor, int]:
    """A triangle filter's ``(taps, new)`` pixels and 16-bit weights, and the weights' scale."""
    reach = max(old / new, 1)
    centres = (torch.arange(new, dtype=torch.float64, device="cpu") + 0.5) * (old / new)
    first = (centres - reach + 0.5).long().clamp_min(0)
    sources = first + torch.arange(2 * math.ceil(reach) + 1, device="cpu")[:, None]
    weights = (1 - (sources + 0.5 - centres).abs() / reach).clamp_min(0) * (sources < old)
    weights /= weights.sum(0)
    largest = float(weights.max())
    bits = next((b for b in range(22) if int(0.5 + largest * (2 << b)) >= 1 << 15), 22)
    fixed = (weights * (1 << bits) + 0.5).int()
    return sources.clamp_max(old - 1).to(device), fixed.to(device), bits
