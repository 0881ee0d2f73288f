"""Large images: segment a reduced copy, then sharpen only the tiles that its outline crosses."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.mincut import solve
from gesturetorch.ops.stacks import UNKNOWN, Stack
from gesturetorch.segmentation import energy, outline
from gesturetorch.segmentation.colours import look_up, preference_table
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.seeds import obey, overlay, undisputed, with_boxes
from gesturetorch.segmentation.window import Window

# Images with more pixels than the first are reduced, by a whole factor, to at most the second.
_LARGE, _REDUCED = 640_000, 480_000
# A tile's side and the overlap around it, in pixels of the reduced copy.
_TILE, _HALO = 16, 2
# Tiles are cut in batches of about this many pixels for each image of the stack.
_BATCH_PIXELS = 1 << 20


class Kept(NamedTuple):
    """Full-size masks that stand, except at the ``stale`` pixels of the reduced copy."""

    masks: Tensor
    stale: Tensor


def reduction(size: tuple[int, ...]) -> int:
    """The factor by which an image of ``size`` is reduced; 1 unless it is large."""
    pixels = size[0] * size[1]
    return math.ceil(math.sqrt(pixels / _REDUCED)) if pixels > _LARGE else 1


def reduce(stack: Stack) -> Stack:
    """Every few pixels of each image, with its box and all its strokes."""
    if reduction(stack.size) == 1:
        return stack
    boxes = None if stack.boxes is None else _window(stack.images).in_cells(stack.boxes)
    seeds = None if stack.seeds is None else undisputed(reduce_seeds(stack.seeds))
    return Stack(reduce_maps(stack.images), boxes, seeds)


def reduce_maps(maps: Tensor) -> Tensor:
    """The pixels of ``(n, ..., H, W)`` maps that :func:`reduce` keeps."""
    return maps if reduction(maps.shape[-2:]) == 1 else _window(maps).sample(maps)


def reduce_seeds(seeds: Tensor) -> Tensor:
    """The union of the ``(n, H, W)`` seeds that each pixel of the reduced copy stands for."""
    factor = reduction(seeds.shape[-2:])
    for _ in range(2):
        union = seeds[:, ::factor].clone()
        for offset in range(1, factor):
            lines = seeds[:, offset::factor]
            union[:, : lines.shape[1]] |= lines
        seeds = union.mT
    return seeds.contiguous()


def enlarge(
    stack: Stack,
    masks: Tensor,
    models: Tensor,
    options: CutOptions,
    kept: Kept | None = None,
) -> Tensor:
    """Full-size masks, from those of the :func:`reduce` copy and their colour models."""
    factor = reduction(stack.size)
    if factor == 1:
        return masks
    (height, width), device = stack.size, masks.device
    window, halo = _window(stack.images), _HALO * factor
    tall, wide = min(_TILE * factor, height), min(_TILE * factor, width)
    rows = torch.arange(height + -height % tall, device=device)[None]
    columns = torch.arange(width + -width % wide, device=device)[None]
    result = window.spread(masks, rows, columns)
    tiles = result.view(len(stack), -1, tall, columns.shape[1] // wide, wide).transpose(2, 3)

    cells = outline.settled(masks)
    band = cells == UNKNOWN if kept is None else (cells == UNKNOWN) & kept.stale
    crossed = F.max_pool2d(band.float(), _TILE, ceil_mode=True).nonzero()
    table = preference_table(models, options.colour_limit)
    beta = outline.pixel_contrast(stack.images)
    seeds = with_boxes(stack.seeds, stack.boxes, stack.size)
    dys, dxs = (torch.arange(-halo, side + halo, device=device) for side in (tall, wide))
    batch = max(_BATCH_PIXELS * len(stack) // (len(dys) * len(dxs)), 1)
    for owners, down, across in (part.T for part in crossed.split(batch) if len(part)):
        ys = (down[:, None] * tall + dys).clamp_(0, height - 1)
        xs = (across[:, None] * wide + dxs).clamp_(0, width - 1)
        owned = Window(window.boxes[owners], window.shape)
        pixel = owners[:, None, None], ys[:, :, None], xs[:, None]
        cell = pixel[0], owned.cells(ys, 0)[:, :, None], owned.cells(xs, 1)[:, None]
        images = torch.stack([channel[pixel] for channel in stack.images.unbind(1)], 1)
        preference = look_up(table, images, owners).add_(masks[cell] * 2.0 - 1, alpha=outline.STAY)
        fixed = overlay(cells[cell], None if seeds is None else seeds[pixel])
        terminal = energy.terminals(preference, fixed)
        cut = solve(terminal, outline.pixel_links(images, terminal, beta[owners], options)).mask
        tiles[owners, down, across] = cut[:, halo:-halo, halo:-halo]
    result = result[:, :height, :width]
    if kept is not None:
        stale = window.spread(kept.stale, rows[:, :height], columns[:, :width])
        # The same as torch.where, which is several times slower on a CPU.
        result = kept.masks ^ ((kept.masks ^ result) & stale)
    return obey(result, stack)


def _window(maps: Tensor) -> Window:
    """Cells of exactly ``factor`` pixels each way, so the last ones overhang the image."""
    factor = reduction(maps.shape[-2:])
    rows, columns = (-(-length // factor) for length in maps.shape[-2:])
    whole = Window.whole(maps, (rows, columns))
    return Window((whole.boxes + factor - 1) // factor * factor, whole.shape)
