"""Labelling as batched tensor code: hook trees together, then flatten them by pointer jumping.

A horizontal run is a node, named by its first pixel. A parent is never after its child and always
in its component, so once all touching runs agree, their parent is the component's first pixel.
The rounds grow with the logarithm of a path's length, and each ends in one host wait.
"""

import torch
from torch import Tensor

from gesturetorch.ops.grid import shift


def label(masks: Tensor, diagonal: bool) -> Tensor:
    count, height, width = masks.shape
    pixels = torch.arange(height * width, device=masks.device).view(height, width)
    runs = torch.where(masks & shift(masks, 0, -1), 0, pixels).cummax(2).values

    def run_above(dx: int, otherwise: Tensor) -> Tensor:
        return torch.where(masks & shift(masks, -1, dx), shift(runs, -1, dx), otherwise)

    # A set pixel straight above shares its run with either diagonal one, so two links are enough.
    links = [run_above(0, run_above(-1, runs)), run_above(1, runs)] if diagonal else []
    heads = torch.stack(links or [run_above(0, runs)], 1).flatten(2)
    runs, pixels = runs.flatten(1), pixels.flatten()

    parents = pixels.repeat(count, 1)
    own, other = runs[:, None], heads
    while True:
        earlier, later = own.minimum(other), own.maximum(other)
        # A settled link writes nothing new to its own pixel; at a root, all would contend.
        targets = torch.where(earlier == later, pixels, later)
        values = torch.where(earlier == later, pixels, earlier)
        parents.scatter_reduce_(1, targets.flatten(1), values.flatten(1), "amin")
        for _ in range(max(height, width).bit_length()):
            parents = parents.gather(1, parents)
        own = parents.gather(1, runs)[:, None]
        other = parents.gather(1, heads.flatten(1)).view_as(heads)
        if bool((own == other).all()):
            break

    roots, flat = own[:, 0], masks.flatten(1)
    numbers = (flat & (roots == pixels)).cumsum(1, dtype=torch.int32)
    return (numbers.gather(1, roots) * flat).view(masks.shape)
