"""Tiled push-relabel over a whole batch in Triton. This file allocates and launches."""

import torch
import triton
from torch import Tensor

from gesturetorch.ops.mincut.residual import link_flow
from gesturetorch.ops.mincut.triton_graph import PIXELS_PER_PROGRAM, build_graph
from gesturetorch.ops.mincut.triton_schedule import FINISHED, advance
from gesturetorch.ops.mincut.triton_tiles import TILES_PER_PROGRAM, UNREACHABLE, visit_tiles

#: The side of a tile with its halo: a power of two, at least 4.
BLOCK_SIDE = 16
#: With fewer, the tile kernel runs out of registers.
WARPS = 4
# A few waves of programs on a large GPU. A prime, so that no program gets the same tile of every
# image: the busy tiles of similar images are in similar places.
PROGRAMS = 2039
_SWEEPS_PER_CHECK = 4


def push_relabel(
    terminal: Tensor, edges: Tensor, reverse_edges: Tensor, flow: Tensor | None, keep_flow: bool
) -> tuple[Tensor, Tensor | None]:
    if not (terminal.is_cuda or triton.knobs.runtime.interpret):
        raise ValueError(
            f'backend="triton" needs CUDA tensors, or TRITON_INTERPRET=1, not {terminal.device}'
        )
    # Triton launches on the current device, wherever the tensors are.
    with torch.cuda.device_of(terminal):
        excess, residual, open_arcs = _reversed_graph(terminal, edges, reverse_edges, flow)
        mask = _drain(excess, residual, open_arcs) < UNREACHABLE.value
    return mask, link_flow(residual, reverse_edges) if keep_flow else None


def _reversed_graph(
    terminal: Tensor, edges: Tensor, reverse_edges: Tensor, flow: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    batch, directions, rows, columns = edges.shape
    graph = (
        terminal.new_empty(terminal.shape),
        edges.new_empty(batch, 2 * directions, rows, columns),
        terminal.new_empty(terminal.shape, dtype=torch.uint8),
    )
    programs = batch * triton.cdiv(rows * columns, PIXELS_PER_PROGRAM.value)
    build_graph[(programs,)](
        terminal, edges, reverse_edges, flow, *graph, rows, columns, directions, num_warps=WARPS
    )
    return graph


def _drain(excess: Tensor, residual: Tensor, open_arcs: Tensor) -> Tensor:
    """Push until no excess can reach a deficit, and return each pixel's distance to one."""
    batch, arcs, rows, columns = residual.shape
    quads_down, quads_across = (triton.cdiv(size, 2 * (BLOCK_SIDE - 2)) for size in (rows, columns))
    image_quads = quads_down * quads_across
    quads = batch * image_quads
    programs = min(quads, PROGRAMS * triton.cdiv(quads, PROGRAMS * TILES_PER_PROGRAM.value))

    # Every image starts in a global relabel of all its tiles, which writes heights and statuses.
    height = torch.empty_like(excess)
    awake, stale, status = (excess.new_ones(4 * quads, dtype=torch.int8) for _ in range(3))
    phase, relabels = excess.new_zeros(batch), excess.new_zeros(batch)
    state = (excess, height, residual, open_arcs, awake, stale, status, phase)
    sizes = (rows, columns, quads_across, image_quads, quads)
    while True:
        for _ in range(_SWEEPS_PER_CHECK):
            for colour in range(4):
                visit_tiles[(programs,)](
                    *state, *sizes, colour, arcs // 2, BLOCK_SIDE, num_warps=WARPS
                )
            advance[(batch,)](
                awake, stale, status, phase, relabels, 4 * image_quads, num_warps=WARPS
            )
        if phase.max() == FINISHED.value:
            return height
