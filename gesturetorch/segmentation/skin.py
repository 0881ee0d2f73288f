"""Paper 1's automatic segmentation (§3.2): GrabCut from the seeds of a skin color ellipse."""

from functools import partial

import torch
from torch import Tensor

from gesturetorch.ops.skin import skin_ellipse
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, ImageBatch, Images
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.pipeline import Sample, segment_batch, segment_stacks
from gesturetorch.segmentation.priors import frame_edge
from gesturetorch.segmentation.rounds import Grid, Sketch, both_sides, run_rounds


def segment_skin(
    images: Images, luma: tuple[float, float], options: CutOptions
) -> Tensor | list[Tensor]:
    """Mask the skin in ``images``. The ellipse within the range ``luma`` seeds the foreground."""

    def segment_sample(sample: Sample) -> Sketch:
        edge = frame_edge(sample.pixels)
        skin = skin_ellipse(sample.pixels, luma) & ~edge
        seeds = (skin * FOREGROUND + edge * BACKGROUND).to(torch.uint8)
        grid = Grid.of(sample.pixels, sample.colours, options)
        return run_rounds(
            grid, both_sides(skin), torch.zeros_like(grid.colours[:, 0]), seeds, options
        )

    work = partial(segment_stacks, sketcher=segment_sample, options=options)
    return segment_batch(ImageBatch(images), work, options)
