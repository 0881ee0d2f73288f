"""Segment one image step by step, from a user's strokes (paper 1, sections 3 and 4)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.boxes import Box, check_boxes, mask_boxes
from gesturetorch.ops.checks import check_choice, check_masks, check_pixels, check_tensor, to_uint8
from gesturetorch.ops.devices import compute_device
from gesturetorch.ops.stacks import Stack, check_map, check_seed_values
from gesturetorch.segmentation.baselines import BASELINES
from gesturetorch.segmentation.editing import (
    SolverState,
    compute_baseline_mask,
    compute_edited_mask,
)
from gesturetorch.segmentation.grabcut import PRESETS
from gesturetorch.segmentation.hands import segment_hands
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.seeds import obey, overlay
from gesturetorch.segmentation.strokes import Points, draw_stroke

METHODS = (*PRESETS, *BASELINES)


@dataclass(frozen=True)
class _Step:
    """An undo or redo entry. ``seeds`` and ``mask`` cover only the changed ``region``."""

    region: tuple[slice, slice]
    seeds: Tensor
    mask: Tensor
    box: Tensor | None
    start: Tensor | None
    state: SolverState | None


class InteractiveSegmenter:
    """One image's mask, refined by strokes, dots and a box, with undo and redo.

    Every edit returns the new ``(H, W)`` ``bool`` mask, which obeys all the seeds so far.

    Args:
        image: ``(3, H, W)`` RGB.
        method: ``"default"``, ``"paper"``, a :class:`CutOptions`, or one of the baselines
            ``"boykov_jolly"``, ``"random_walker"`` and ``"geodesic_star"``.
        start: A mask to correct, or ``"hand"`` for the one that :func:`segment_hands` gives. The
            baselines show it until the first edit, and then go by the seeds alone.
        seeds: Seeds from earlier work.
        box: A box from earlier work. With ``start``, these two restore that work: the mask is
            ``start`` itself, made to obey them.

    Example:
        >>> image = torch.zeros(3, 40, 40)
        >>> image[0, 10:30, 15:25] = 1
        >>> editor = InteractiveSegmenter(image)
        >>> int(editor.add_dot(20, 20, width=4).sum()), int(editor.undo().sum())
        (200, 0)
    """

    # Edits change this object's tensors in place, which inference tensors would forbid.
    @torch.inference_mode(False)
    def __init__(
        self,
        image: Tensor,
        method: str | CutOptions = "default",
        start: str | Tensor | None = None,
        seeds: Tensor | None = None,
        box: Box | None = None,
    ) -> None:
        image = to_uint8(check_pixels(check_tensor(image, "image", "3 H W"), "image"))
        if not isinstance(method, CutOptions):
            check_choice(method, "method", METHODS)
        self._method = PRESETS.get(method, method) if isinstance(method, str) else method
        self._input_device = image.device
        # A copy, since a camera may write its next frame to the same memory.
        self._images = image[None].to(
            compute_device(image.device), copy=True, memory_format=torch.contiguous_format
        )
        self._size = image.shape[1], image.shape[2]
        self._seeds = torch.zeros_like(self._images[0, 0])
        self._mask = self._seeds.bool()
        self._box: Tensor | None = None
        self._start: Tensor | None = None
        self._solver_state: SolverState | None = None
        self._undo_stack: list[_Step] = []
        self._redo_stack: list[_Step] = []
        self.reset(start, seeds, box)
        self._undo_stack.clear()

    @property
    def mask(self) -> Tensor:
        """``(H, W)`` ``bool``."""
        return self._mask.to(self._input_device, copy=True)

    @property
    def seeds(self) -> Tensor:
        """``(H, W)`` ``uint8``: all the strokes so far."""
        return self._seeds.to(self._input_device, copy=True)

    @property
    def box(self) -> tuple[int, ...] | None:
        """``x0, y0, x1, y1``, clipped to the image."""
        return None if self._box is None else tuple(self._box[0].tolist())

    @property
    def can_undo(self) -> bool:
        return bool(self._undo_stack)

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def add_seeds(self, seeds: Tensor) -> Tensor:
        """Overlay ``(H, W)`` seeds on the current ones: 0 keeps, 1 is object, 2 is background."""
        return self._add_seeds(self._check_seeds(seeds), None)

    def add_stroke(
        self,
        points: Points,
        foreground: bool = True,
        width: float = 8,
        max_distance: float | None = None,
    ) -> Tensor:
        """Draw a polyline with a round brush.

        Args:
            points: ``(x, y)`` vertices.
            foreground: Whether the stroke marks the object or the background.
            width: Brush diameter in pixels.
            max_distance: The mask changes only within this many pixels of the stroke. 0 changes
                exactly the painted pixels, and ``None`` sets no limit.
        """
        if max_distance is not None and not 0 <= max_distance < math.inf:
            raise ValueError(f"max_distance must be finite and at least 0, got {max_distance}")
        device = self._images.device
        added = draw_stroke(self._size, points, foreground, width).to(device)
        if max_distance is None:
            return self._add_seeds(added, None)
        if max_distance == 0:
            mask = obey(self._mask[None], self._build_stack(added, None))[0]
            seeds = overlay(self._seeds, added)
            return self._commit(seeds, mask, self._box, self._start, self._solver_state)
        editable = draw_stroke(self._size, points, True, width + 2 * max_distance)
        return self._add_seeds(added, editable.to(device, torch.bool))

    def add_dot(
        self,
        x: float,
        y: float,
        foreground: bool = True,
        width: float = 8,
        max_distance: float | None = None,
    ) -> Tensor:
        """Call :meth:`add_stroke` with one point."""
        return self.add_stroke([(x, y)], foreground, width, max_distance)

    def set_box(self, box: Box | None) -> Tensor:
        """Replace the box, or remove it with ``None``, and recompute the mask."""
        boxes = self._check_box(box)
        mask, state = self._solve(self._seeds, boxes, self._start, None)
        return self._commit(self._seeds, mask, boxes, self._start, state)

    def reset(
        self, start: str | Tensor | None = None, seeds: Tensor | None = None, box: Box | None = None
    ) -> Tensor:
        """Replace the mask, seeds and box in one undoable edit. Arguments are the constructor's."""
        seeds = torch.zeros_like(self._seeds) if seeds is None else self._check_seeds(seeds)
        boxes, start = self._check_box(box), self._check_start(start)
        if start is None:
            mask, state = self._solve(seeds, boxes, None, None)
        else:
            mask, state = obey(start[None], self._build_stack(seeds, boxes))[0], None
        return self._commit(seeds, mask, boxes, start, state)

    def undo(self) -> Tensor:
        """Revert the last edit, if there is one."""
        return self._apply_step(self._undo_stack, self._redo_stack)

    def redo(self) -> Tensor:
        """Reapply the last reverted edit, if there is one."""
        return self._apply_step(self._redo_stack, self._undo_stack)

    def _add_seeds(self, added: Tensor, editable: Tensor | None) -> Tensor:
        """Solve with ``added`` seeds, and keep the mask unchanged outside ``editable``."""
        seeds = overlay(self._seeds, added)
        mask, state = self._solve(seeds, self._box, self._start, added)
        if editable is not None:
            mask = self._mask ^ ((self._mask ^ mask) & editable)
        return self._commit(seeds, mask, self._box, self._start, state)

    def _commit(
        self,
        seeds: Tensor,
        mask: Tensor,
        box: Tensor | None,
        start: Tensor | None,
        state: SolverState | None,
    ) -> Tensor:
        x0, y0, x1, y1 = mask_boxes((mask ^ self._mask) | (seeds ^ self._seeds).bool()).tolist()
        region = slice(y0, y1), slice(x0, x1)
        self._redo_stack = [_Step(region, seeds[region], mask[region], box, start, state)]
        return self.redo()

    def _apply_step(self, source: list[_Step], target: list[_Step]) -> Tensor:
        """Pop and apply a step of ``source``, and push its inverse on ``target``."""
        if source:
            step = source.pop()
            seeds, mask = self._seeds[step.region], self._mask[step.region]
            target.append(
                _Step(
                    step.region,
                    seeds.clone(),
                    mask.clone(),
                    self._box,
                    self._start,
                    self._solver_state,
                )
            )
            seeds.copy_(step.seeds)
            mask.copy_(step.mask)
            self._box, self._start, self._solver_state = step.box, step.start, step.state
        return self.mask

    def _solve(
        self, seeds: Tensor, box: Tensor | None, start: Tensor | None, added: Tensor | None
    ) -> tuple[Tensor, SolverState | None]:
        stack = self._build_stack(seeds, box)
        if stack.seeds is None and box is None:
            return torch.zeros_like(self._mask) if start is None else start, None
        with torch.autocast(seeds.device.type, enabled=False):
            if isinstance(self._method, str):
                return compute_baseline_mask(BASELINES[self._method], stack), None
            return compute_edited_mask(
                stack, self._method, start, self._mask, added, self._solver_state
            )

    def _build_stack(self, seeds: Tensor, box: Tensor | None) -> Stack:
        return Stack(self._images, box, seeds[None] if seeds.numel() and seeds.max() else None)

    def _check_seeds(self, seeds: Tensor) -> Tensor:
        return check_seed_values(check_map(seeds, "seeds", self._size)).to(self._images.device)

    def _check_box(self, box: Box | None) -> Tensor | None:
        return None if box is None else check_boxes([box], [self._size]).to(self._images.device)

    def _check_start(self, start: str | Tensor | None) -> Tensor | None:
        if start is None:
            return None
        if isinstance(start, str):
            check_choice(start, "start", ["hand"])
            return segment_hands(self._images)[0]
        layout = "{} {}".format(*self._size)
        return check_masks(start, "start", layout).to(self._images.device, copy=True)
