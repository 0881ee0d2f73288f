"""Push-relabel compiled by Numba, one image a thread.

As in :mod:`.residual`, the graph is reversed: the pixels that can still reach a deficit at the
end are the smallest source side. Pixels are numbered on a grid with a border, so that every
neighbour exists. The border and the pixels with a hard terminal never enter the graph, and cost
no more than a look at their terminal.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.grid import FORWARD
from gesturetorch.ops.jit import kernel
from gesturetorch.ops.mincut.op import HARD

Ints = NDArray[np.int32]

# Heights. Only a pixel below _UNSEEN can reach a deficit.
_UNSEEN = 1 << 30
_HARD_SINK = _UNSEEN + 1
_HARD_SOURCE = _UNSEEN + 2
_BORDER = _UNSEEN + 3


def push_relabel(
    terminal: Tensor, edges: Tensor, reverse_edges: Tensor, flow: Tensor | None, keep_flow: bool
) -> tuple[Tensor, Tensor | None]:
    if terminal.device.type != "cpu":
        raise ValueError(f'backend="numba" takes CPU tensors, not tensors on {terminal.device}')
    no_flow = edges.new_empty(len(edges), 0, 0, 0)
    mask = torch.empty_like(terminal, dtype=torch.bool)
    new_flow = torch.empty_like(edges) if keep_flow else no_flow
    tensors = (terminal, edges, reverse_edges, no_flow if flow is None else flow, mask, new_flow)
    arrays = [tensor.numpy() for tensor in tensors]
    for_each_image(lambda index: _cut(*(array[index] for array in arrays)), len(terminal))
    return mask, new_flow if keep_flow else None


@kernel
def _cut(
    terminal: Ints,
    edges: Ints,
    reverse_edges: Ints,
    flow: Ints,
    mask: NDArray[np.bool_],
    new_flow: Ints,
) -> None:
    rows, columns = terminal.shape
    stride = columns + 2
    size = (rows + 2) * stride
    # Arc a + 4 is the opposite of arc a. A 4-connected grid leaves its diagonals closed.
    offsets = np.array((1, stride, stride + 1, stride - 1, -1, -stride, -stride - 1, 1 - stride))
    residual = np.empty(8 * size, np.int32)
    excess = np.empty(size, np.int32)
    height = np.full(size, _BORDER, np.int32)
    # Lists are appended to without branches, which writes one place past their end.
    free = np.empty(rows * columns + 1, np.int32)
    count = _build(terminal, edges, reverse_edges, flow, residual, excess, height, free)
    _drain(residual, excess, height, offsets, free, count)
    for y in range(rows):
        levels = height[(y + 1) * stride + 1 :]
        for x in range(columns):
            mask[y, x] = (levels[x] < _UNSEEN) | (levels[x] == _HARD_SOURCE)
    if new_flow.size:
        _read_flow(edges, reverse_edges, residual, height, new_flow)


@kernel
def _slot(pixel: np.uint64, arc: int) -> np.uint64:
    """An arc's place in the residuals. Unsigned indices spare Numba a check for negative ones."""
    return pixel * np.uint64(8) + np.uint64(arc)


@kernel
def _build(
    terminal: Ints,
    edges: Ints,
    reverse_edges: Ints,
    flow: Ints,
    residual: Ints,
    excess: Ints,
    height: Ints,
    free: Ints,
) -> int:
    """Fill in the graph, and list the pixels that are not hard. Returns their number."""
    directions, rows, columns = edges.shape
    stride = columns + 2
    for y in range(rows):
        levels = height[(y + 1) * stride + 1 :]
        for x in range(columns):
            value = terminal[y, x]
            levels[x] = _HARD_SOURCE if value >= HARD else _HARD_SINK if value <= -HARD else 0
    count = 0
    for y in range(rows):
        for x in range(columns):
            pixel = np.uint64((y + 1) * stride + x + 1)
            if height[pixel]:
                continue
            surplus = -terminal[y, x]
            for arc in range(8):
                residual[_slot(pixel, arc)] = 0
                direction, sign = arc & 3, 1 - 2 * (arc >> 2)
                dy, dx = FORWARD[direction]
                other = height[np.uint64(np.int64(pixel) + sign * (dy * stride + dx))]
                if direction >= directions or other == _BORDER:
                    continue
                if sign > 0:
                    link = (np.uint64(direction), np.uint64(y), np.uint64(x))
                    outward, inward = edges[link], reverse_edges[link]
                else:
                    link = (np.uint64(direction), np.uint64(y - dy), np.uint64(x - dx))
                    outward, inward = reverse_edges[link], edges[link]
                if other == _HARD_SINK:
                    surplus += outward
                elif other == _HARD_SOURCE:
                    surplus -= inward
                else:
                    sent = min(max(sign * flow[link], -inward), outward) if flow.size else 0
                    surplus += sent
                    residual[_slot(pixel, arc)] = inward + sent
            excess[pixel] = surplus
            free[count] = pixel
            count += 1
    return count


@kernel
def _drain(
    residual: Ints, excess: Ints, height: Ints, offsets: np.ndarray, pool: Ints, count: int
) -> None:
    """Move excess until a global relabel shows that none of it can reach a deficit.

    ``pool`` lists the pixels that have no deficit and may still reach one. Relabelling looks at
    these alone, so its cost falls as the cut settles.
    """
    free = count
    count -= free  # A literal zero would make Numba compile each callee twice.
    for index in range(free):
        pool[count] = pool[index]
        count += excess[pool[index]] >= 0
    # In the wave, a pixel can become active both before its turn and after it.
    queue, waiting = np.empty(2 * free + 1, np.int32), np.empty(2 * free + 1, np.int32)
    while True:
        count = _relabel_all(residual, height, offsets, pool, count)
        # Nothing flows to the pixels above the highest excess.
        top = count
        while top and excess[pool[top - 1]] <= 0:
            top -= 1
        if not top:
            return
        # One wave from there down merges all that flows the same way.
        for index in range(top):
            queue[index] = pool[top - 1 - index]
        count, woken, relabels = _discharge(
            residual, excess, height, offsets, pool, count, queue[:top], waiting
        )
        active = 0
        for index in range(woken):
            queue[active] = waiting[index]
            active += excess[waiting[index]] > 0
        # Then first in, first out, until the heights are stale.
        while active and relabels < count // 3 + 16:
            count, active, raised = _discharge(
                residual, excess, height, offsets, pool, count, queue[:active], waiting
            )
            queue, waiting, relabels = waiting, queue, relabels + raised


@kernel
def _relabel_all(residual: Ints, height: Ints, offsets: np.ndarray, pool: Ints, count: int) -> int:
    """Set heights to true distances, by a breadth-first search that leaves its path in ``pool``.

    Pixels that it does not reach leave the pool for good. Returns the number that stay.
    """
    # A height never exceeds the distance, so only the low pixels can lie beside a deficit.
    low = found = 0
    for index in range(count):
        pixel = np.uint64(pool[index])
        pool[np.uint64(low)] = pixel
        low += height[pixel] <= 1
        height[pixel] = _UNSEEN
    for index in range(low):
        pixel = np.uint64(pool[index])
        beside = False
        for arc in range(8):
            other = np.uint64(np.int64(pixel) + offsets[arc])
            beside |= (height[other] == 0) & (residual[_slot(pixel, arc)] > 0)
        height[pixel] = 1 if beside else _UNSEEN
        pool[np.uint64(found)] = pixel
        found += beside
    head = 0
    while head < found:
        pixel = np.uint64(pool[np.uint64(head)])
        head += 1
        level = height[pixel] + 1
        for arc in range(8):
            other = np.uint64(np.int64(pixel) + offsets[arc])
            new = (height[other] == _UNSEEN) & (residual[_slot(other, arc ^ 4)] > 0)
            height[other] = level if new else height[other]
            pool[np.uint64(found)] = other
            found += new
    return found


@kernel
def _discharge(
    residual: Ints,
    excess: Ints,
    height: Ints,
    offsets: np.ndarray,
    pool: Ints,
    count: int,
    queue: Ints,
    waiting: Ints,
) -> tuple[int, int, int]:
    """Push and relabel each pixel of ``queue`` until its excess is gone or cannot move.

    Returns:
        The pool's size, the number of pixels made active, which are listed in ``waiting``, and the
        number of relabels.
    """
    activated = relabels = 0
    for index in range(len(queue)):
        pixel = np.uint64(queue[index])
        left, level = excess[pixel], height[pixel]
        if left <= 0:
            continue
        while left and level < _UNSEEN:
            # The lowest open neighbour, found without a branch: its height, then its arc.
            lowest = np.int64(_UNSEEN) << 3
            for arc in range(8):
                other = np.uint64(np.int64(pixel) + offsets[arc])
                shut = np.int64(residual[_slot(pixel, arc)] == 0) << 40
                lowest = min(lowest, shut | np.int64(height[other]) << 3 | arc)
            below, way = lowest >> 3, int(lowest & 7)
            relabels += below >= level
            if below >= _UNSEEN:
                level = _UNSEEN
                break
            level, other = below + 1, np.uint64(np.int64(pixel) + offsets[way])
            sent, before = min(left, residual[_slot(pixel, way)]), excess[other]
            residual[_slot(pixel, way)] -= sent
            residual[_slot(other, way ^ 4)] += sent
            excess[other] = before + sent
            left -= sent
            pool[np.uint64(count)] = waiting[np.uint64(activated)] = other
            count += (before < 0) & (before + sent >= 0)
            activated += (before <= 0) & (before + sent > 0)
        excess[pixel], height[pixel] = left, level
    return count, activated, relabels


@kernel
def _read_flow(edges: Ints, reverse_edges: Ints, residual: Ints, height: Ints, flow: Ints) -> None:
    directions, rows, columns = edges.shape
    stride = columns + 2
    for y in range(rows):
        for direction in range(directions):
            dy, dx = FORWARD[direction]
            for x in range(columns):
                pixel = np.uint64((y + 1) * stride + x + 1)
                tail = height[pixel]
                head = height[np.uint64(np.int64(pixel) + dy * stride + dx)]
                if max(tail, head) < _HARD_SINK:
                    sent = residual[_slot(pixel, direction)] - reverse_edges[direction, y, x]
                elif head == tail or head >= _BORDER:
                    sent = 0
                elif tail == _HARD_SOURCE or head == _HARD_SINK:
                    sent = edges[direction, y, x]
                else:
                    sent = -reverse_edges[direction, y, x]
                flow[direction, y, x] = sent
