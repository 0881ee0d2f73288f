"""Crop large images to their boxes, so that a small object is not reduced with the whole image."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.stacks import Stack, Work
from gesturetorch.segmentation import large
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.pipeline import working_window
from gesturetorch.segmentation.window import pick

# A crop's side is this, which needs no reducing, times a power of two. So crops share batches.
_SIDE = 800


@dataclass(frozen=True)
class Crop:
    """Parts of one size, from some images of a stack.

    Attributes:
        members: ``(m,)`` indices into the stack.
        corners: ``(m, 2)``, the x and y at which each part begins.
        shape: The parts' height and width.
        size: The images' height and width.
    """

    members: Tensor
    corners: Tensor
    shape: tuple[int, int]
    size: tuple[int, int]

    def cut_out(self, maps: Tensor) -> Tensor:
        """The parts of the stack's ``(n, ..., H, W)`` maps."""
        chosen = maps if len(self.members) == len(maps) else maps[self.members]
        return chosen if self.shape == self.size else pick(chosen, *self._lines(self.shape, 1))

    def of(self, stack: Stack) -> Stack:
        assert stack.boxes is not None
        boxes = stack.boxes[self.members] - self.corners.repeat(1, 2)
        seeds = None if stack.seeds is None else self.cut_out(stack.seeds)
        return Stack(self.cut_out(stack.images), boxes, seeds)

    def put_back(self, masks: Tensor) -> Tensor:
        """The parts' masks at the images' size."""
        if self.shape == self.size:
            return masks
        # Every line outside a part reads the blank one that padding adds.
        rows, columns = (
            lines.masked_fill((lines < 0) | (lines > length), length)
            for lines, length in zip(self._lines(self.size, -1), self.shape, strict=True)
        )
        return pick(F.pad(masks, (0, 1, 0, 1)), rows, columns)

    def _lines(self, lengths: tuple[int, int], sign: int) -> tuple[Tensor, Tensor]:
        ys, xs = (torch.arange(length, device=self.corners.device) for length in lengths)
        return ys + sign * self.corners[:, 1:], xs + sign * self.corners[:, :1]


def crops(stack: Stack) -> list[Crop]:
    """The least crops that hold each image's working window; none unless it is large and boxed."""
    if stack.boxes is None or large.reduction(stack.size) == 1:
        return []
    start, stop = working_window(stack, CutOptions()).boxes.split(2, 1)
    doublings = ((stop - start).amax(1).double() / _SIDE).log2().ceil().clamp_min(0).int().cpu()
    found = []
    for doubling in doublings.unique().tolist():
        members = (doublings == doubling).nonzero()[:, 0].to(start.device)
        height, width = (min(_SIDE << doubling, length) for length in stack.size)
        lefts, tops = (start + stop)[members].unbind(1)
        lefts = ((lefts - width) // 2).clamp(0, stack.size[1] - width)
        tops = ((tops - height) // 2).clamp(0, stack.size[0] - height)
        found.append(Crop(members, torch.stack([lefts, tops], 1), (height, width), stack.size))
    return found


def on_crops(work: Work, stacks: list[Stack]) -> Sequence[Tensor]:
    """Run ``work`` on the :func:`crops` of each stack, or on the stack if it has none."""
    plans = [(stack, crops(stack)) for stack in stacks]
    parts = [part for stack, plan in plans for part in [c.of(stack) for c in plan] or [stack]]
    results, masks = iter(work(parts)), []
    for stack, plan in plans:
        masks.append(
            torch.empty_like(stack.images[:, 0], dtype=torch.bool) if plan else next(results)
        )
        for crop in plan:
            masks[-1][crop.members] = crop.put_back(next(results))
    return masks
