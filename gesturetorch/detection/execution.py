"""Run a network on a batch of any length."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A CPU is fastest while the activations of this many input pixels a thread stay in its caches.
_CPU_PIXELS_PER_THREAD = 1 << 18
_CUDA_PIXELS = 1 << 25


def run_network(network: nn.Module, images: Tensor) -> Any:
    """Run ``network`` on ``uint8`` ``images`` in chunks, and join its named tuples of outputs."""
    count, _, height, width = images.shape
    dtype = next(network.parameters()).dtype
    pixels = _CUDA_PIXELS if images.is_cuda else _CPU_PIXELS_PER_THREAD * torch.get_num_threads()
    outputs = []
    # A power of two, so that only the last chunk is padded.
    for chunk in images.split(1 << (pixels // (height * width) | 1).bit_length() - 1):
        if images.is_cuda:
            # cuDNN plans each new shape for far longer than it runs it, so few lengths may occur.
            unit = 1 << max(len(chunk).bit_length() - 2, 0)
            chunk = F.pad(chunk, (0, 0, 0, 0, 0, 0, 0, -len(chunk) % unit))
        outputs.append(network(chunk.to(dtype, memory_format=torch.channels_last)))
    return type(outputs[0])(*(torch.cat(parts)[:count] for parts in zip(*outputs, strict=True)))
