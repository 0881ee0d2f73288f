"""Seed maps: 0 unknown, 1 foreground, 2 background."""

import torch
from torch import Tensor

from gesturetorch.ops.boxes import box_masks
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, UNKNOWN, Stack

#: A cell of a working grid that holds seeds of both kinds.
DISPUTED = FOREGROUND | BACKGROUND


def overlay(seeds: Tensor, newer: Tensor | None) -> Tensor:
    """``seeds`` with the known pixels of ``newer`` laid over them."""
    return seeds if newer is None else seeds * ~newer.bool() + newer


def with_boxes(seeds: Tensor | None, boxes: Tensor | None, size: tuple[int, int]) -> Tensor | None:
    """Seeds, laid over the background that lies outside each box."""
    if boxes is None:
        return seeds
    outside = ~box_masks(boxes, size) & boxes.any(1).view(-1, 1, 1)
    return overlay(outside.view(torch.uint8) * BACKGROUND, seeds)


def undisputed(seeds: Tensor) -> Tensor:
    """Seeds on a grid, with the cells that hold both kinds left unknown."""
    return seeds.masked_fill(seeds == DISPUTED, UNKNOWN)


def obey(masks: Tensor, stack: Stack) -> Tensor:
    """A copy of ``masks`` that agrees with a stack's seeds and boxes."""
    seeds = with_boxes(stack.seeds, stack.boxes, stack.size)
    if seeds is None:
        return masks.clone(memory_format=torch.contiguous_format)
    return masks & ~seeds.bool() | (seeds & FOREGROUND).view(torch.bool)
