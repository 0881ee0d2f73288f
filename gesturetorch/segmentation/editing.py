"""One edit of an interactive segmentation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.components import component_areas, connected_components
from gesturetorch.ops.morphology import dilate
from gesturetorch.ops.stacks import FOREGROUND, Stack
from gesturetorch.segmentation import focus, large, pipeline
from gesturetorch.segmentation.grabcut import sketch_correction, sketch_object
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.parts import touching
from gesturetorch.segmentation.rounds import Grid, Sketch
from gesturetorch.segmentation.seeds import with_boxes
from gesturetorch.segmentation.window import Window

# An edit that flips more than this fraction of the mask's area has changed the color models, and
# is applied everywhere. A smaller edit is applied only in the regions that its strokes touch.
_MAX_LOCAL_FRACTION = 0.12
# A fragment that a removal disconnects is removed too, if under this fraction of the removed area.
_MAX_FRAGMENT_FRACTION = 0.03
# The working window is the object's box plus this fraction of its size. It is recomputed when a
# third of that margin is left, or when its area exceeds the required area by _MAX_AREA_RATIO.
_MARGIN, _MAX_AREA_RATIO = 0.25, 1.4


@dataclass(frozen=True)
class SolverState:
    """What the next edit reuses: the working grid, and the models and flow of the last cut."""

    window: Window
    sample: pipeline.Sample
    grid: Grid
    sketch: Sketch
    # The origin and shape of the crop that the other fields refer to; empty without a crop.
    crop_geometry: tuple[int, ...] = ()


def compute_edited_mask(
    stack: Stack,
    options: CutOptions,
    start: Tensor | None,
    previous_mask: Tensor,
    added: Tensor | None,
    state: SolverState | None,
) -> tuple[Tensor, SolverState]:
    """Compute the mask for a one-image ``stack`` that holds all the seeds so far.

    Args:
        start: The ``(H, W)`` mask that the work began from.
        previous_mask: The mask before this edit.
        added: The seeds that this edit added; ``None`` to segment anew.
        state: The solver state that the previous edit returned.
    """
    if not (crops := focus.crops(stack)):
        return _solve_edit(
            stack,
            options,
            start,
            previous_mask,
            added,
            None if state and state.crop_geometry else state,
        )
    (crop,) = crops
    crop_geometry = (*crop.corners[0].tolist(), *crop.shape)
    start, added = (None if x is None else crop.cut_out(x[None])[0] for x in (start, added))
    state = state if state and state.crop_geometry == crop_geometry else None
    mask, state = _solve_edit(
        crop.of(stack), options, start, crop.cut_out(previous_mask[None])[0], added, state
    )
    return crop.put_back(mask[None])[0], replace(state, crop_geometry=crop_geometry)


def _solve_edit(
    stack: Stack,
    options: CutOptions,
    start: Tensor | None,
    previous_mask: Tensor,
    added: Tensor | None,
    state: SolverState | None,
) -> tuple[Tensor, SolverState]:
    previous_sketch = state.sketch if state and added is not None else None
    to_correct = _get_mask_to_correct(stack, start, None if added is None else previous_mask)
    # New strokes on a mask that exists take one round. Anything else takes all of them.
    resumes = added is not None and (previous_sketch is not None or to_correct is not None)
    schedule = replace(options, rounds=1) if resumes else options
    reduced, before = large.reduce(stack), large.reduce_maps(previous_mask[None])

    def solve_in_window(window: Window) -> SolverState:
        if state and torch.equal(window.boxes, state.window.boxes):
            sample, grid, resumed = (
                state.sample.with_hints(reduced, window),
                state.grid,
                previous_sketch,
            )
        else:
            sample = pipeline.Sample.of(reduced, window)
            grid = Grid.of(sample.pixels, sample.colours, options)
            # The models are valid on any grid, but the flow only on its own.
            resumed = previous_sketch and replace(
                previous_sketch, mask=window.sample(before), flow=None
            )
        if to_correct is None:
            return SolverState(window, sample, grid, sketch_object(grid, sample, schedule, resumed))
        cells = window.sample(large.reduce_maps(to_correct[None]))
        sketch = sketch_correction(grid, sample, cells, schedule, resumed)
        return SolverState(window, sample, grid, sketch)

    widest = pipeline.working_window(reduced, options)
    shrinks_window = resumes and stack.boxes is None and options.side and before.count_nonzero()
    new = solve_in_window(_fit_window(widest, before, reduced, state) if shrinks_window else widest)
    if shrinks_window and _reaches_window_edge(new, widest):
        new = solve_in_window(widest)
    (mask,) = pipeline.sharpen([reduced], [new.window], [new.sample], [new.sketch], options)

    kept = None
    # The paper's editor has no priors, and takes each cut whole.
    if added is not None and resumes and options.prior:
        strokes = large.reduce_seeds(added[None]).bool()
        mask = _select_changes(before, mask, strokes, force_local=to_correct is not None)
        if to_correct is not None and reduced.seeds is not None:
            mask = mask ^ _find_fragments(before & ~mask, mask, reduced.seeds == FOREGROUND)
        kept = large.Kept(previous_mask[None], stale=dilate((mask ^ before) | strokes, 3))
    return large.enlarge(stack, mask, new.sketch.models, options, kept)[0], new


def _get_mask_to_correct(
    stack: Stack, start: Tensor | None, previous_mask: Tensor | None
) -> Tensor | None:
    """Strokes correct work that began from a mask. A new box, or an empty mask, starts afresh."""
    if start is None or (previous_mask is None and stack.boxes is not None):
        return None
    mask = start if previous_mask is None else previous_mask
    return mask if mask.count_nonzero() else None


def _fit_window(
    whole: Window, previous_mask: Tensor, stack: Stack, state: SolverState | None
) -> Window:
    """Return a window around the mask and the foreground seeds: the last one if it fits."""
    assert stack.seeds is not None
    box = mask_boxes(previous_mask | (stack.seeds == FOREGROUND))
    target = whole.around(box, _MARGIN)
    if state is None:
        return target
    kept, needed = state.window.boxes, whole.around(box, _MARGIN / 3).boxes
    holds = (kept[:, :2] <= needed[:, :2]).all() and (needed[:, 2:] <= kept[:, 2:]).all()
    areas = [(boxes[:, 2:] - boxes[:, :2]).prod() for boxes in (kept, target.boxes)]
    return state.window if holds and areas[0] < _MAX_AREA_RATIO * areas[1] else target


def _reaches_window_edge(state: SolverState, whole: Window) -> bool:
    """Whether the mask has reached a side of its window that is not a side of the image."""
    height, width = state.window.shape
    box = mask_boxes(state.sketch.mask)
    gaps = (box - box.new_tensor([0, 0, width, height])).abs()
    return bool(((gaps <= 1) & (state.window.boxes != whole.boxes)).any())


def _select_changes(
    previous_mask: Tensor, proposed: Tensor, strokes: Tensor, force_local: bool
) -> Tensor:
    """Return ``proposed`` or, for a local edit, only its changes that touch ``strokes``."""
    change = previous_mask ^ proposed
    x0, y0, x1, y1 = mask_boxes(change[0]).tolist()
    region = slice(None), slice(y0, y1), slice(x0, x1)
    local_change = touching(change[region], strokes[region])
    if (
        not force_local
        and local_change.count_nonzero() > _MAX_LOCAL_FRACTION * previous_mask.count_nonzero()
    ):
        return proposed
    mask = previous_mask.clone()
    mask[region] ^= local_change
    return mask


def _find_fragments(removed: Tensor, mask: Tensor, marked: Tensor) -> Tensor:
    """Return the small unseeded components of ``mask`` that ``removed`` has disconnected."""
    areas = component_areas(connected_components(mask))
    tiny = mask & (areas < _MAX_FRAGMENT_FRACTION * removed.count_nonzero())
    return touching(tiny, dilate(removed, 9)) & ~touching(tiny, marked)


def compute_baseline_mask(baseline: Callable[[Tensor, Tensor], Tensor], stack: Stack) -> Tensor:
    """A baseline's mask for a one-image stack. It sees what lies outside the box as seeds."""
    seeds = with_boxes(stack.seeds, stack.boxes, stack.size)
    assert seeds is not None
    # A box around the whole image leaves no seed, which the random walker would refuse.
    return baseline(stack.images, seeds)[0] if seeds.any() else seeds[0].bool()
