"""The path that every segmentation takes: sample a working grid, sketch on it, sharpen."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.stacks import FOREGROUND, ImageBatch, Stack, Work
from gesturetorch.segmentation import large, outline
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.rounds import Sketch
from gesturetorch.segmentation.seeds import DISPUTED, undisputed, with_boxes
from gesturetorch.segmentation.window import Window

# A working grid covers a box and this share of its size on each side.
_MARGIN = 0.15


@dataclass(frozen=True)
class Sample:
    """Images, boxes and seeds on a working grid.

    Attributes:
        pixels: ``(B, 3, h, w)`` ``uint8``, one pixel of each cell.
        colours: ``(B, 3, h, w)`` float, each cell's mean colour.
        boxes: ``(B, 4)`` in cells, as in :class:`Stack`.
        seeds: ``(B, h, w)``, from :meth:`Window.seeds`.
    """

    pixels: Tensor
    colours: Tensor
    boxes: Tensor | None
    seeds: Tensor | None

    @classmethod
    def of(cls, stack: Stack, window: Window) -> "Sample":
        return cls(*window.colours(stack.images), None, None).with_hints(stack, window)

    def with_hints(self, stack: Stack, window: Window) -> "Sample":
        """The same colours, with the boxes and seeds of ``stack``."""
        boxes = None if stack.boxes is None else window.in_cells(stack.boxes)
        seeds = None if stack.seeds is None else window.seeds(stack.seeds)
        return Sample(self.pixels, self.colours, boxes, seeds)

    def fixed(self) -> Tensor | None:
        """The cells whose side the seeds or the box decide."""
        shape = self.pixels.shape[-2], self.pixels.shape[-1]
        seeds = with_boxes(self.seeds, self.boxes, shape)
        return None if seeds is None else undisputed(seeds)


def segment_batch(batch: ImageBatch, work: Work, options: CutOptions) -> Tensor | list[Tensor]:
    """Run ``work``, which calls :func:`segment_stacks`, on chunks that fit in memory."""
    if options.side is None:
        return batch.masks(work, bytes_per_pixel=700)
    # A cell of the working grid needs the memory of about three pixels.
    return batch.masks(work, bytes_per_pixel=160, least_pixels=3 * options.side**2)


def segment_stacks(
    stacks: list[Stack], sketcher: Callable[[Sample], Sketch], options: CutOptions
) -> list[Tensor]:
    """``(n, H, W)`` masks for each stack. ``sketcher`` is called once for each working shape."""
    reduced = [large.reduce(stack) for stack in stacks]
    windows = [working_window(stack, options) for stack in reduced]
    samples = [Sample.of(stack, window) for stack, window in zip(reduced, windows, strict=True)]
    sketches = _sketch_together(samples, sketcher)
    masks = sharpen(reduced, windows, samples, sketches, options)
    parts = zip(stacks, masks, sketches, strict=True)
    return [large.enlarge(stack, mask, sketch.models, options) for stack, mask, sketch in parts]


def sharpen(
    stacks: list[Stack],
    windows: list[Window],
    samples: list[Sample],
    sketches: list[Sketch],
    options: CutOptions,
) -> list[Tensor]:
    """The sketches as masks of their stacks' pixels."""
    if options.side is None:
        return [sketch.mask for sketch in sketches]
    graphs = []
    for stack, window, sample, sketch in zip(stacks, windows, samples, sketches, strict=True):
        disputed = None if sample.seeds is None else sample.seeds == DISPUTED
        graphs.append(outline.band_graph(stack, window, sketch, disputed, options))
    return outline.cut_graphs(graphs)


def working_window(stack: Stack, options: CutOptions) -> Window:
    """The whole image or, where it has a box, that box and its foreground seeds with a margin."""
    if options.side is None:
        return Window.whole(stack.images, stack.size)
    whole = Window.whole(stack.images, (options.side, options.side))
    if stack.boxes is None:
        return whole
    start, stop = stack.boxes.split(2, 1)
    if stack.seeds is not None:
        seeded = mask_boxes(stack.seeds == FOREGROUND)
        start = torch.where(seeded.any(1, keepdim=True), start.minimum(seeded[:, :2]), start)
        stop = stop.maximum(seeded[:, 2:])
    boxes = whole.around(torch.cat([start, stop], 1), _MARGIN).boxes
    return Window(torch.where(stack.boxes.any(1, keepdim=True), boxes, whole.boxes), whole.shape)


def _sketch_together(samples: list[Sample], sketcher: Callable[[Sample], Sketch]) -> list[Sketch]:
    by_shape = defaultdict(list)
    for index, sample in enumerate(samples):
        by_shape[sample.pixels.shape[-2:]].append(index)
    sketches = {}
    for indices in by_shape.values():
        fields = zip(*(vars(samples[index]).values() for index in indices), strict=True)
        joined = [None if parts[0] is None else torch.cat(parts) for parts in fields]
        sketch = sketcher(Sample(*joined))  # type: ignore[arg-type]
        counts = [len(samples[index].pixels) for index in indices]
        pieces = zip(*(field.split(counts) for field in vars(sketch).values()), strict=True)
        sketches.update(
            {index: Sketch(*piece) for index, piece in zip(indices, pieces, strict=True)}
        )
    return [sketches[index] for index in range(len(samples))]
