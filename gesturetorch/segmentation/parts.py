"""Keep some of a mask's connected parts."""

import torch
from torch import Tensor

from gesturetorch.ops.components import connected_components


def touching(masks: Tensor, marks: Tensor) -> Tensor:
    """The parts of ``(B, H, W)`` masks that hold a marked pixel."""
    labels = connected_components(masks).flatten(1).long()
    marked = torch.zeros(len(labels), labels.shape[1] + 1, dtype=torch.bool, device=masks.device)
    marked.scatter_(1, labels * marks.flatten(1), True)
    return masks & marked.gather(1, labels).view_as(masks)
