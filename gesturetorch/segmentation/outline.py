"""Sharpening: one cut on the pixels, in a band around the outline of a coarser mask."""

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.devices import uses_cpu_kernels
from gesturetorch.ops.links import band_links
from gesturetorch.ops.mincut import HARD, solve
from gesturetorch.ops.morphology import dilate, erode
from gesturetorch.ops.stacks import BACKGROUND, Stack
from gesturetorch.segmentation import energy
from gesturetorch.segmentation.colours import look_up, preference_table
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.rounds import Sketch
from gesturetorch.segmentation.seeds import overlay, with_boxes
from gesturetorch.segmentation.window import Window

#: The nats by which a pixel leans to the side that the coarser mask gave it.
STAY = 1.0
# About this many pairs of rows are enough to estimate β.
_BETA_ROWS = 16
# Link weights are tabled at this many steps for each unit of contrast, up to this contrast.
_TABLE_STEPS, _TABLE_REACH = 64, 12


@dataclass(frozen=True)
class Graph:
    """The cut of a part of each image of a stack: the part's ``corner``, and the images' size."""

    terminal: Tensor
    edges: Tensor
    corner: tuple[int, int]
    size: tuple[int, int]


def settled(masks: Tensor, doubtful: Tensor | None = None) -> Tensor:
    """Coarse masks as seeds, unknown within a cell of their outline and of ``doubtful`` cells."""
    band = dilate(masks, 3) ^ erode(masks, 3)
    if doubtful is not None:
        band |= dilate(doubtful, 3)
    return (BACKGROUND - masks.to(torch.uint8)) * ~band


def band_graph(
    stack: Stack, window: Window, sketch: Sketch, doubtful: Tensor | None, options: CutOptions
) -> Graph:
    """The graph that sharpens a sketch."""
    cells = settled(sketch.mask, doubtful)
    top, left, bottom, right = _busy_part(cells, window, stack.size)
    rows = torch.arange(top, bottom, device=cells.device)[None]
    columns = torch.arange(left, right, device=cells.device)[None]
    images = stack.images[..., top:bottom, left:right]
    preference = look_up(preference_table(sketch.models, options.colour_limit), images)
    lean = F.avg_pool2d(sketch.mask * 2.0 - 1, 3, 1, 1, count_include_pad=False)
    preference += window.spread(sketch.bias + STAY * lean, rows, columns)
    seeds = with_boxes(stack.seeds, stack.boxes, stack.size)
    seeds = None if seeds is None else seeds[:, top:bottom, left:right]
    terminal = energy.terminals(preference, overlay(window.spread(cells, rows, columns), seeds))
    edges = pixel_links(images, terminal, pixel_contrast(stack.images), options)
    return Graph(terminal, edges, (top, left), stack.size)


def cut_graphs(graphs: list[Graph]) -> list[Tensor]:
    """Each graph's full-size masks. Graphs of like sizes are padded and cut as one batch."""
    buckets = defaultdict(list)
    for index, graph in enumerate(graphs):
        buckets[tuple(side.bit_length() for side in graph.terminal.shape[1:])].append(index)
    masks = {}
    for indices in buckets.values():
        members = [graphs[index] for index in indices]
        cuts = solve(*_padded(members)).mask.split([len(graph.terminal) for graph in members])
        for index, graph, cut in zip(indices, members, cuts, strict=True):
            (top, left), (height, width) = graph.corner, graph.terminal.shape[1:]
            margins = (left, graph.size[1] - left - width, top, graph.size[0] - top - height)
            masks[index] = F.pad(cut[:, :height, :width], margins)
    return [masks[index] for index in range(len(graphs))]


def pixel_contrast(images: Tensor) -> Tensor:
    """``(n,)`` values of β, from pairs of rows spread over each image."""
    count, _, height, _ = images.shape
    pairs = images.unfold(2, min(2, height), max(height // _BETA_ROWS, 1))
    steps = energy.colour_steps(pairs.permute(0, 2, 1, 4, 3).flatten(0, 1))
    return energy.contrast_scale(steps.view(count, -1, *steps.shape[-2:]))


def pixel_links(images: Tensor, terminal: Tensor, beta: Tensor, options: CutOptions) -> Tensor:
    """The contrast links that a cut with these terminals needs."""
    table = _link_table(options.pixel_smoothness, images.device)
    return band_links(images, terminal, beta * _TABLE_STEPS, table)


@lru_cache
def _link_table(smoothness: float, device: torch.device) -> Tensor:
    # Every device gets the CPU's roundings of exp.
    columns = torch.arange(_TABLE_REACH * _TABLE_STEPS, dtype=torch.float32, device="cpu")
    contrasts = columns.expand(1, 4, -1) / _TABLE_STEPS
    return energy.links(energy.contrast_weights(contrasts, smoothness))[0].to(device)


def _padded(graphs: list[Graph]) -> tuple[Tensor, Tensor]:
    if len(graphs) == 1:
        return graphs[0].terminal, graphs[0].edges
    height, width = (max(graph.terminal.shape[dim] for graph in graphs) for dim in (1, 2))
    counts = [len(graph.terminal) for graph in graphs]
    terminal = graphs[0].terminal.new_full((sum(counts), height, width), -HARD)
    edges = terminal.new_zeros(sum(counts), 4, height, width)
    slots = zip(graphs, terminal.split(counts), edges.split(counts), strict=True)
    for graph, terminals, links in slots:
        rows, columns = graph.terminal.shape[1:]
        terminals[:, :rows, :columns] = graph.terminal
        links[..., :rows, :columns] = graph.edges
    return terminal, edges


def _busy_part(cells: Tensor, window: Window, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """Top, left, bottom and right of a part outside which every pixel is settled background.

    A GPU takes the whole image, so that the host need not wait for these.
    """
    if not uses_cpu_kernels(cells.device):
        return 0, 0, *size
    busy = mask_boxes(cells != BACKGROUND).view(-1, 2, 2).flip(2)
    corners = window.boxes.view(-1, 2, 2).flip(2)
    pixels = corners[:, :1] + busy * corners.diff(dim=1) // busy.new_tensor(window.shape)
    top, left = (pixels[:, 0].amin(0) - 2).clamp_min(0).tolist()
    bottom, right = (pixels[:, 1].amax(0) + 3).minimum(busy.new_tensor(size)).tolist()
    return top, left, bottom, right
