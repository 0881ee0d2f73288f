"""The Triton kernel that builds ``residual.reversed_graph`` in one pass over memory."""

import triton
import triton.language as tl

from gesturetorch.ops.mincut.op import HARD

PIXELS_PER_PROGRAM = tl.constexpr(128)
_HARD = tl.constexpr(HARD)
_INPUTS = ["terminal_ptr", "edges_ptr", "reverse_ptr", "flow_ptr"]


@triton.jit
def arc_step(direction: tl.tensor) -> tl.tuple:
    """``grid.FORWARD[direction]``, as arithmetic, so that ``direction`` may be a tensor."""
    return (direction + 3) // 4, 1 - direction % 2 - direction // 3


@triton.jit
def open_bits(residual: tl.tuple) -> tl.tensor:
    """A byte per pixel, with a bit for each arc that has capacity left: all a relabel reads."""
    bits = tl.full(residual[0].shape, 0, tl.int32)
    for arc in tl.static_range(len(residual)):
        bits |= tl.where(residual[arc] > 0, 1 << arc, 0)
    return bits.to(tl.uint8)


@triton.jit(do_not_specialize=["rows", "columns"], do_not_specialize_on_alignment=_INPUTS)
def build_graph(
    terminal_ptr: tl.tensor,
    edges_ptr: tl.tensor,
    reverse_ptr: tl.tensor,
    flow_ptr: tl.tensor,
    excess_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    open_ptr: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    DIRECTIONS: tl.constexpr,
) -> None:
    """No input is written and no output read. Both ends of a link work out the same flow."""
    programs = tl.cdiv(rows * columns, PIXELS_PER_PROGRAM)
    pixel = tl.program_id(0) % programs * PIXELS_PER_PROGRAM + tl.arange(0, PIXELS_PER_PROGRAM)
    plane = rows.to(tl.int64) * columns
    start = tl.program_id(0) // programs * plane
    y, x = pixel // columns, pixel % columns
    on_grid = y < rows
    terminal_ptrs = terminal_ptr + start + pixel
    terminal = tl.load(terminal_ptrs, on_grid, 0)

    excess = -tl.minimum(tl.maximum(terminal, -_HARD), _HARD)
    forward = ()  # type: tl.tuple
    backward = ()  # type: tl.tuple
    links = (edges_ptr, reverse_ptr)
    for direction in tl.static_range(DIRECTIONS):
        dy, dx = arc_step(direction)
        step = dy * columns + dx
        link = DIRECTIONS * start + direction * plane + pixel

        exists = (y + dy < rows) & (x + dx >= 0) & (x + dx < columns)
        head = tl.load(terminal_ptrs + step, exists, 0)
        sent, _, back = _link(links, flow_ptr, link, exists, terminal, head)
        forward += (back + sent,)

        exists = on_grid & (y - dy >= 0) & (x - dx >= 0) & (x - dx < columns)
        tail = tl.load(terminal_ptrs - step, exists, 0)
        received, ahead, _ = _link(links, flow_ptr, link - step, exists, tail, terminal)
        backward += (ahead - received,)
        excess += sent - received

    residual = forward + backward
    tl.store(excess_ptr + start + pixel, excess, on_grid)
    tl.store(open_ptr + start + pixel, open_bits(residual), on_grid)
    residual_ptrs = residual_ptr + 2 * DIRECTIONS * start + pixel
    for arc in tl.static_range(2 * DIRECTIONS):
        tl.store(residual_ptrs + arc * plane, residual[arc], on_grid)


@triton.jit
def _link(
    links: tl.tuple,
    flow_ptr: tl.tensor,
    link: tl.tensor,
    exists: tl.tensor,
    tail: tl.tensor,
    head: tl.tensor,
) -> tl.tuple:
    """A link's starting flow and both its capacities, given the terminals at its ends."""
    ahead, back = tl.load(links[0] + link, exists, 0), tl.load(links[1] + link, exists, 0)
    if flow_ptr is None:
        flow = tl.zeros_like(ahead)
    else:
        flow = tl.minimum(tl.maximum(tl.load(flow_ptr + link, exists, 0), -back), ahead)
    fall = _side(tail) - _side(head)
    return tl.where(fall > 0, ahead, tl.where(fall < 0, -back, flow)), ahead, back


@triton.jit
def _side(terminal: tl.tensor) -> tl.tensor:
    """1 at a hard source, -1 at a hard sink, 0 at a free pixel."""
    return (terminal >= _HARD).to(tl.int32) - (terminal <= -_HARD).to(tl.int32)
