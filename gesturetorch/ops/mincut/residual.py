"""The residual graph in tensors, for the back ends that work on a whole batch at once.

Push-relabel finds the largest source side. The smallest is wanted, so the graph is reversed:
excess starts at the pixels that lean to the sink and drains into those that lean to the source.
The pixels that can still reach a deficit at the end are the mask.
"""

import torch
from torch import Tensor

from gesturetorch.ops.grid import FORWARD, shift
from gesturetorch.ops.mincut.op import HARD


def arc_steps(directions: int) -> list[tuple[int, int]]:
    """``(dy, dx)`` of each arc: the forward ones, then their opposites in the same order."""
    forward = FORWARD[:directions]
    return [*forward, *((-dy, -dx) for dy, dx in forward)]


def reversed_graph(
    terminal: Tensor, edges: Tensor, reverse_edges: Tensor, flow: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The reversed residual graph of ``flow``.

    Links at a pixel whose terminal is hard start out full, so such pixels never take part.

    Returns:
        ``(B, H, W)`` excess, negative for a deficit, and the ``(B, 2 D, H, W)`` capacity left on
        the arcs that leave each pixel, in the order of :func:`arc_steps`. Arcs off the grid have
        none.
    """
    batch, directions, height, width = edges.shape
    excess = -terminal.clamp(-HARD, HARD)
    side = excess.div(-HARD, rounding_mode="trunc").to(torch.int8)
    residual = edges.new_empty(batch, 2 * directions, height, width)
    grid = edges.new_ones(height, width)
    for direction, (dy, dx) in enumerate(FORWARD[:directions]):
        on_grid = shift(grid, dy, dx)
        ahead, back = edges[:, direction] * on_grid, reverse_edges[:, direction] * on_grid
        other = shift(side, dy, dx)
        sent = torch.zeros_like(ahead) if flow is None else flow[:, direction].clamp(-back, ahead)
        sent = torch.where(side > other, ahead, torch.where(side < other, -back, sent))
        excess += sent - shift(sent, -dy, -dx)
        residual[:, direction] = back + sent
        residual[:, directions + direction] = shift(ahead - sent, -dy, -dx)
    return excess, residual


def link_flow(residual: Tensor, reverse_edges: Tensor) -> Tensor:
    """The ``(B, D, H, W)`` flow, in the original graph, that leaves ``residual``."""
    directions = reverse_edges.shape[1]
    grid = residual.new_ones(residual.shape[-2:])
    on_grid = torch.stack([shift(grid, dy, dx) for dy, dx in FORWARD[:directions]])
    return torch.addcmul(residual[:, :directions], reverse_edges, on_grid, value=-1)
