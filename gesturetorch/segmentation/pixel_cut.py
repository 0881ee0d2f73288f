"""Cut masks at full resolution, in windows around coarse logit maps."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.detection.detections import OUTSIDE_LOGIT, sample_logits
from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.ops.grid import FORWARD, link_ends
from gesturetorch.ops.mincut import solve
from gesturetorch.ops.resample import PackedImages
from gesturetorch.ops.stacks import Stack
from gesturetorch.segmentation import energy, large, outline
from gesturetorch.segmentation.colours import Palette, fit_models, look_up, preference_table
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.refine import threshold_certain_logits
from gesturetorch.segmentation.rounds import both_sides

# A mask may reach this fraction of its box's longer side beyond the box.
_MARGIN = 0.06
_COLOR_GRID = (48, 48)
# A window up to this side is padded to suit the device. Padding changes no mask.
_MAX_PADDED_SIDE = 512


@dataclass(frozen=True)
class CoarseMasks:
    """``N`` low-resolution masks.

    Attributes:
        image_indices: ``(N,)``.
        logits: ``(N, h, w)``, positive on the foreground.
        regions: ``(N, 4)`` boxes that the logits cover.
        boxes: ``(N, 4)`` boxes around the foreground, inside the image.
    """

    image_indices: Tensor
    logits: Tensor
    regions: Tensor
    boxes: Tensor


def paint_masks(
    canvas: Tensor, values: Tensor, images: PackedImages, coarse: CoarseMasks, options: CutOptions
) -> None:
    """Cut each coarse mask on the pixels, and raise ``canvas`` to its value inside the result.

    Args:
        canvas: One ``uint8`` for each pixel of ``images``.
        values: ``(N,)`` ``uint8``.
    """
    layout = images.layout[coarse.image_indices]
    starts, stops = coarse.boxes.split(2, 1)
    margins = _MARGIN * (stops - starts).amax(1, keepdim=True) + 1
    starts = (starts - margins).floor().long().clamp_min(0)
    stops = (stops + margins).ceil().long().minimum(layout[:, :2])
    models, beta = _fit_color_models(images, coarse, torch.cat([starts, stops], 1), options)

    shapes = _choose_window_shapes(stops - starts)
    for shape in dict.fromkeys(shapes):
        members = [index for index, other in enumerate(shapes) if other == shape]
        rows = torch.tensor(members, device="cpu").to(canvas.device, non_blocking=True)
        xs, ys = (
            starts[rows, axis, None] + torch.arange(shape[1 - axis], device=rows.device)
            for axis in (0, 1)
        )
        windows = torch.cat([xs[:, :1], ys[:, :1], xs[:, -1:] + 1, ys[:, -1:] + 1], 1)
        pixels = images.crop_and_resize(coarse.image_indices[rows], windows, shape)
        outside = (xs >= stops[rows, :1])[:, None] | (ys >= stops[rows, 1:])[..., None]
        # A large window is cut on a reduced copy first.
        step = large.reduction(shape)
        centers = (x[:, ::step] + step / 2 for x in (xs, ys))
        logits = sample_logits(coarse.logits[rows], coarse.regions[rows], *centers)
        logits.masked_fill_(outside[:, ::step, ::step], OUTSIDE_LOGIT)
        masks = _cut_windows(large.reduce_maps(pixels), logits, models[rows], beta[rows], options)
        masks = large.enlarge(Stack(pixels), masks, models[rows], options) & ~outside

        widths, heights, offsets = layout[rows].split(1, 1)
        indices = (offsets + ys.minimum(heights - 1) * widths)[..., None] + xs.minimum(widths - 1)[
            :, None
        ]
        painted = masks * values[rows].view(-1, 1, 1)
        canvas.scatter_reduce_(0, indices.flatten(), painted.flatten(), "amax")


def _fit_color_models(
    images: PackedImages, coarse: CoarseMasks, windows: Tensor, options: CutOptions
) -> tuple[Tensor, Tensor]:
    """Fit both mixtures to the confident pixels of each window, and estimate its β."""
    pixels = images.crop_and_resize(coarse.image_indices, windows, _COLOR_GRID)
    x0, y0, x1, y1 = windows.float().split(1, 1)
    fractions = (torch.arange(_COLOR_GRID[0], device=windows.device).float() + 0.5) / _COLOR_GRID[0]
    logits = sample_logits(
        coarse.logits, coarse.regions, x0.lerp(x1, fractions), y0.lerp(y1, fractions)
    )
    sides = both_sides(logits.sigmoid()).pow(4)
    models = fit_models(Palette.of(pixels, options.bits), sides, None, options)
    # Steps between grid cells are about as large as those across an outline.
    return models, energy.contrast_scale(energy.colour_steps(pixels)) * options.contrast


def _choose_window_shapes(extents: Tensor) -> list[tuple[int, int]]:
    """Round ``(N, 2)`` widths and heights up: a little on a CPU, and to few shapes on a GPU."""
    shapes = []
    for width, height in extents.tolist():
        longer = max(width, height)
        if longer <= _MAX_PADDED_SIDE and not uses_cpu_kernels(extents.device):
            width = height = max(1 << (longer - 1).bit_length(), 128)
        unit = 32 if longer <= _MAX_PADDED_SIDE else 256
        shapes.append((height + -height % unit, width + -width % unit))
    return shapes


def _cut_windows(
    pixels: Tensor, logits: Tensor, models: Tensor, beta: Tensor, options: CutOptions
) -> Tensor:
    color = look_up(preference_table(models, options.colour_limit), pixels)
    terminal = energy.terminals(logits + color, threshold_certain_logits(logits))
    edges = outline.pixel_links(pixels, terminal, beta, options)
    # Padding must not pull on a mask that reaches the edge of its image or window.
    padding = logits <= OUTSIDE_LOGIT
    for direction, step in enumerate(FORWARD):
        link_ends(edges[:, direction], *step)[0].masked_fill_(
            torch.logical_or(*link_ends(padding, *step)), 0
        )
    return solve(terminal, edges).mask
