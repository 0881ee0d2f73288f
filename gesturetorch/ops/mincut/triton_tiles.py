"""The Triton kernel that works on tiles: pushes, and the global relabel.

A *block* is ``SIDE × SIDE`` pixels: a *tile*, and a one-pixel *halo* of the tiles around it. Tiles
come in 2 × 2 *quads*, one of each colour. A launch visits the awake tiles of one colour. Each image
is in a phase of its own, which only ``triton_schedule.advance`` changes, between launches.

Why there is no race, with no atomics:

1. Launches share one stream, so each sees all that the earlier ones wrote.
2. A tile, at least two pixels wide, lies between any two of one colour. Their blocks are disjoint,
   and a visit reads and writes the pixels of its own block only.
3. A tile's flags are read or written by its own visit, or by visits of its neighbours, which run in
   other launches. Neighbours only ever store 1, so two that meet agree. They read just ``stale``,
   and just while relabelling, when no neighbour stores to it.
4. A visit is loads, arithmetic, a barrier, stores. No thread can therefore see a store of its own
   visit, and all threads take the same branches. Values pass between pixels only through
   ``tl.gather`` and reductions, whose barriers the compiler places.

The order of the visits in a launch thus changes nothing, and even the flow is repeatable.

Pixels are numbered along one axis, so a step off the block wraps around. That is harmless: only
arcs with an end in the tile are used, and those never wrap.
"""

import triton
import triton.language as tl

from gesturetorch.ops.mincut.triton_graph import arc_step, open_bits
from gesturetorch.ops.mincut.triton_schedule import ACTIVE, DEEP, RELABELLING, SETTLED

UNREACHABLE = tl.constexpr(1 << 30)
#: The most tiles that one program looks after.
TILES_PER_PROGRAM = tl.constexpr(32)
_ROUNDS_PER_VISIT = tl.constexpr(8)


@triton.jit(do_not_specialize=["rows", "columns", "quads_across", "image_quads", "quads", "colour"])
def visit_tiles(
    excess_ptr: tl.tensor,
    height_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    open_ptr: tl.tensor,
    awake_ptr: tl.tensor,
    stale_ptr: tl.tensor,
    status_ptr: tl.tensor,
    phase_ptr: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    quads_across: tl.tensor,
    image_quads: tl.tensor,
    quads: tl.tensor,
    colour: tl.tensor,
    DIRECTIONS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """Program ``p`` of ``n`` visits the awake tiles of ``colour`` in quads ``p``, ``p + n``, ..."""
    first, stride = tl.program_id(0).to(tl.int64), tl.num_programs(0).to(tl.int64)
    turns = tl.arange(0, TILES_PER_PROGRAM)
    mine = first + turns * stride
    awake = tl.load(awake_ptr + 4 * mine + colour, mine < quads, 0) != 0
    turn = tl.min(tl.where(awake, turns, TILES_PER_PROGRAM))
    while turn < TILES_PER_PROGRAM:
        image = (first + turn * stride) // image_quads
        quad = (first + turn * stride - image * image_quads).to(tl.int32)
        place = tl.arange(0, SIDE * SIDE)
        on_grid, pixel, owner = _locate(place, quad, colour, rows, columns, quads_across, SIDE)
        plane = rows.to(tl.int64) * columns
        start, flags = image * plane, image * image_quads * 4
        maps = (excess_ptr + start + pixel, height_ptr + start + pixel, open_ptr + start + pixel)
        tiles = (awake_ptr + flags, stale_ptr + flags, 4 * quad + colour, owner)
        if tl.load(phase_ptr + image) == RELABELLING:
            _relabel(place, maps, tiles, status_ptr + flags, on_grid, DIRECTIONS, SIDE)
        else:
            arcs = residual_ptr + 2 * DIRECTIONS * start
            _discharge(place, maps, tiles, arcs + pixel, plane, on_grid, DIRECTIONS, SIDE)
        turn = tl.min(tl.where(awake & (turns > turn), turns, TILES_PER_PROGRAM))


@triton.jit
def _locate(
    place: tl.tensor,
    quad: tl.tensor,
    colour: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    quads_across: tl.tensor,
    SIDE: tl.constexpr,
) -> tl.tuple:
    """For each place in a block: whether it is on the grid, its pixel, and that pixel's tile."""
    y = (quad // quads_across * 2 + colour // 2) * (SIDE - 2) + place // SIDE - 1
    x = (quad % quads_across * 2 + colour % 2) * (SIDE - 2) + place % SIDE - 1
    on_grid = (y >= 0) & (y < rows) & (x >= 0) & (x < columns)
    y, x = tl.where(on_grid, y, 0), tl.where(on_grid, x, 0)
    down, across = y // (SIDE - 2), x // (SIDE - 2)
    owner = ((down >> 1) * quads_across + (across >> 1)) * 4 + (down & 1) * 2 + (across & 1)
    return on_grid, y * columns + x, owner


@triton.jit
def _in_tile(place: tl.tensor, SIDE: tl.constexpr) -> tl.tensor:
    y, x = place // SIDE, place % SIDE
    return (y > 0) & (y < SIDE - 1) & (x > 0) & (x < SIDE - 1)


@triton.jit
def _relabel(
    place: tl.tensor,
    maps: tl.tuple,
    tiles: tl.tuple,
    status_ptr: tl.tensor,
    on_grid: tl.tensor,
    DIRECTIONS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """Lower the tile's heights as far as its halo allows, and wake the tiles that this can lower.

    A stale tile counts as zero at deficits and unreachable elsewhere. So every height is the length
    of a real path to a deficit, and every pixel that could be lowered is in an awake tile. Once no
    tile is awake, the heights are the exact distances.
    """
    excess_ptrs, height_ptrs, open_ptrs = maps
    awake_ptr, stale_ptr, tile, owner = tiles
    excess = tl.load(excess_ptrs, on_grid, 0)
    height = tl.load(height_ptrs, on_grid, UNREACHABLE)
    bits = tl.load(open_ptrs, on_grid, 0).to(tl.int32)
    stale = tl.load(stale_ptr + owner, on_grid, 0) != 0
    height = tl.where(stale, tl.where(excess < 0, 0, UNREACHABLE), height)

    inside = _in_tile(place, SIDE)
    arc = tl.arange(0, 2 * DIRECTIONS)[:, None]
    dy, dx = arc_step(arc % DIRECTIONS)
    step = tl.where(arc < DIRECTIONS, 1, -1) * (dy * SIDE + dx)
    head = (place[None, :] + step) & (SIDE * SIDE - 1)
    usable = _in_tile(place[None, :], SIDE) | _in_tile(head, SIDE)
    usable &= ((bits[None, :] >> arc) & 1) != 0
    # A closed arc becomes a loop, which can lower nothing.
    heads = tl.reshape(tl.where(usable, head, place[None, :]), [2 * DIRECTIONS * SIDE * SIDE])

    offered = height
    falling = tl.full([], 1, tl.int32)
    while falling != 0:
        around = tl.reshape(tl.gather(height, heads, 0), [2 * DIRECTIONS, SIDE * SIDE])
        offered = tl.min(around, 0) + 1
        lower = inside & (offered < height)
        height = tl.where(lower, offered, height)
        falling = tl.max(lower.to(tl.int32))
    deep = inside & (height > 0) & (height < UNREACHABLE)
    status = tl.max(tl.where(deep, tl.where(excess > 0, ACTIVE, DEEP), SETTLED))

    tl.debug_barrier()
    tl.store(height_ptrs, height, on_grid & inside)
    tl.store(awake_ptr + owner, 1, on_grid & (offered < height))
    tl.store(awake_ptr + tile, 0)
    tl.store(stale_ptr + tile, 0)
    tl.store(status_ptr + tile, status)


@triton.jit
def _discharge(
    place: tl.tensor,
    maps: tl.tuple,
    tiles: tl.tuple,
    residual_ptrs: tl.tensor,
    plane: tl.tensor,
    on_grid: tl.tensor,
    DIRECTIONS: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """Some rounds of push-relabel in the tile. The halo keeps its heights and only receives."""
    excess_ptrs, height_ptrs, open_ptrs = maps
    awake_ptr, stale_ptr, tile, owner = tiles
    excess = tl.load(excess_ptrs, on_grid, 0)
    height = tl.load(height_ptrs, on_grid, UNREACHABLE)
    residual = ()  # type: tl.tuple
    for arc in tl.static_range(2 * DIRECTIONS):
        residual += (tl.load(residual_ptrs + arc * plane, on_grid, 0),)

    inside = on_grid & _in_tile(place, SIDE)
    first_excess = excess
    rounds, active = tl.full([], 0, tl.int32), tl.full([], 1, tl.int32)
    while (active != 0) & (rounds < _ROUNDS_PER_VISIT):
        excess, height, residual = _round(place, excess, height, residual, inside, DIRECTIONS, SIDE)
        active = tl.max((inside & (excess > 0) & (height < UNREACHABLE)).to(tl.int32))
        rounds += 1
    fed = (owner != tile) & (excess > first_excess)
    changed = inside | fed

    tl.debug_barrier()
    tl.store(height_ptrs, height, inside)
    tl.store(excess_ptrs, excess, changed)
    tl.store(open_ptrs, open_bits(residual), changed)
    for arc in tl.static_range(2 * DIRECTIONS):
        tl.store(residual_ptrs + arc * plane, residual[arc], changed)
    # This tile is stale already: it was woken as an active one, or by these same two stores.
    tl.store(stale_ptr + owner, 1, fed)
    tl.store(awake_ptr + owner, 1, fed & (excess > 0))
    tl.store(awake_ptr + tile, active)


@triton.jit
def _round(
    place: tl.tensor,
    excess: tl.tensor,
    height: tl.tensor,
    residual: tl.tuple,
    inside: tl.tensor,
    DIRECTIONS: tl.constexpr,
    SIDE: tl.constexpr,
) -> tl.tuple:
    """Push one step downhill along each arc in turn, then relabel all pixels but the deficits.

    Heights only rise, each to one above the old height of a neighbour, so they stay valid.
    """
    downhill = tl.where(inside & (height < UNREACHABLE), height - 1, -1)
    lowest = tl.full([SIDE * SIDE], UNREACHABLE - 1, tl.int32)
    forward = ()  # type: tl.tuple
    backward = ()  # type: tl.tuple
    for direction in tl.static_range(DIRECTIONS):
        dy, dx = arc_step(direction)
        after = (place + (dy * SIDE + dx)) & (SIDE * SIDE - 1)
        before = (place - (dy * SIDE + dx)) & (SIDE * SIDE - 1)
        height_after, height_before = tl.gather(height, after, 0), tl.gather(height, before, 0)
        ahead, back = residual[direction], residual[DIRECTIONS + direction]
        excess, ahead, back = _push(excess, ahead, back, height_after == downhill, before)
        excess, back, ahead = _push(excess, back, ahead, height_before == downhill, after)
        lowest = tl.where(ahead > 0, tl.minimum(lowest, height_after), lowest)
        lowest = tl.where(back > 0, tl.minimum(lowest, height_before), lowest)
        forward += (ahead,)
        backward += (back,)
    return excess, tl.where(inside & (excess >= 0), lowest + 1, height), forward + backward


@triton.jit
def _push(
    excess: tl.tensor,
    arc: tl.tensor,
    opposite: tl.tensor,
    allowed: tl.tensor,
    sender: tl.tensor,
) -> tl.tuple:
    """Send along one arc of every pixel. Each pixel receives from the place ``sender`` alone."""
    sent = tl.where(allowed, tl.maximum(tl.minimum(excess, arc), 0), 0)
    received = tl.gather(sent, sender, 0)
    return excess - sent + received, arc - sent, opposite + received
