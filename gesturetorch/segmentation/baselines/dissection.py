"""The random walker's linear system, solved exactly by nested dissection.

Weights span ten orders of magnitude, which stalls iterative solvers. Here the grid is cut into
boxes by lines of pixels. A box stands for its inside by the links that the inside adds between
the pixels around it. Two boxes merge by eliminating the line between them, and all boxes of one
size merge at once, as a batch of small dense matrices.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise, product

import torch
import torch.nn.functional as F
from torch import Tensor

# With this few boxes along the image's longer side, they merge singly and leave out the padding.
_TILES = 11


@dataclass(frozen=True)
class _Boxes:
    """A grid of equal boxes.

    Attributes:
        sides: The numbers of the ``n`` pixels around each box, clockwise: above, to the right,
            below and to the left, each ``(rows, columns, length)``. Corners are left out.
        links: ``(B, rows, columns, n, n + 2)`` weights from them to each other and the terminals.
    """

    sides: list[Tensor]
    links: Tensor

    def part(self, rows: slice, columns: slice) -> "_Boxes":
        return _Boxes([side[rows, columns] for side in self.sides], self.links[:, rows, columns])


def source_probabilities(weights: Tensor, terminals: Tensor) -> Tensor:
    """The chance that a walk from each pixel reaches the source before the sink.

    Args:
        weights: ``(B, 2, H, W)`` ``float64`` links to the right and below; zero off the grid.
        terminals: ``(B, 2, H, W)`` links to the source and the sink. Every pixel has a path to one.
    """
    # Only a row of tiles can be thinner than the pitch, so a narrow image is laid on its side.
    if weights.shape[-2] > 2 * weights.shape[-1]:
        return _Dissection(weights.flip(1).mT, terminals.mT).solve().mT
    return _Dissection(weights, terminals).solve()


class _Dissection:
    def __init__(self, weights: Tensor, terminals: Tensor):
        self.height, self.width = weights.shape[-2:]
        self.pitch = 2
        while max(self.height, self.width) >= _TILES * self.pitch:
            self.pitch *= 2
        self.tiles = self.height // self.pitch + 1, self.width // self.pitch + 1
        # Lines run at multiples of the pitch, and the outermost are padding, tied to the sink.
        rows, columns = (count * self.pitch + 1 for count in self.tiles)
        padding = (1, columns - self.width - 1, 1, rows - self.height - 1)
        self.weights = F.pad(weights, padding).flatten(2)
        self.terminals = F.pad(terminals, padding, value=1).flatten(2)
        self.pixels = torch.arange(rows * columns, device=weights.device).view(rows, columns)
        # From a pixel's number to that of its neighbour along each axis, x and then y.
        self.strides = 1, columns
        # Eliminated pixels, the pixels around them, and the chances of going from those to these.
        self.steps: list[tuple[Tensor, Tensor, Tensor]] = []

    def solve(self) -> Tensor:
        # A row of tiles at a time, so that the large matrices reuse each other's memory.
        tiles = [self._tile_row(row) for row in range(self.tiles[0])]
        self._merge_tiles(tiles, range(self.tiles[0]), range(self.tiles[1]))

        values = self.weights.new_zeros(len(self.weights), self.pixels.numel())
        for inner, around, chances in reversed(self.steps):
            reached = chances[..., :-2] @ _take(values, around)[..., None]
            values.index_copy_(1, inner.flatten(), (reached[..., 0] + chances[..., -2]).flatten(1))
        return values.view(-1, *self.pixels.shape)[:, 1 : self.height + 1, 1 : self.width + 1]

    def _tile_row(self, row: int) -> list[_Boxes]:
        top = row * self.pitch
        bottom = top + self._row_pitch(row)
        boxes = self._single_pixels(self.pixels[top + 1 : bottom : 2, 1::2, None])
        every, even, odd = slice(None), slice(0, None, 2), slice(1, None, 2)
        while boxes.links.shape[2] > self.tiles[1]:
            boxes = self._merge(boxes.part(every, even), boxes.part(every, odd), axis=0)
            if boxes.links.shape[1] > 1:
                boxes = self._merge(boxes.part(even, every), boxes.part(odd, every), axis=1)
        return [
            self._without_padding(boxes.part(every, slice(column, column + 1)), row, column)
            for column in range(self.tiles[1])
        ]

    def _row_pitch(self, row: int) -> int:
        """The last row of tiles is only as high as it must be."""
        return min(self.pitch, 1 << max(self.height - row * self.pitch, 1).bit_length())

    def _single_pixels(self, inner: Tensor) -> _Boxes:
        steps = -self.strides[1], 1, self.strides[1], -1
        links = torch.stack([self._weight(inner, step) for step in steps], -1)
        outward = torch.cat([links, self._terminals(inner)], -1)
        inward = torch.zeros_like(outward[..., :1])
        return self._eliminate(inner, [inner + step for step in steps], inward, outward)

    def _weight(self, pixels: Tensor, step: int) -> Tensor:
        """The links from these pixels to the neighbours whose numbers are ``step`` more."""
        return _take(self.weights[:, self.strides.index(abs(step))], pixels + min(step, 0))

    def _terminals(self, pixels: Tensor) -> Tensor:
        return torch.stack([_take(links, pixels) for links in self.terminals.unbind(1)], -1)

    def _merge(self, first: _Boxes, second: _Boxes, axis: int) -> _Boxes:
        """Join boxes that are neighbours along ``axis``, 0 for x and 1 for y."""
        shared, step = 1 + axis, (self.strides[1], -1)[axis]
        line, sides = first.sides[shared], list(first.sides)
        sides[shared] = second.sides[shared]
        # Each end of the line leads to a pixel amid a flank, unless that is padding left out.
        flanks = [
            (shared - 1, 0, -step, first, second),
            ((shared + 1) % 4, -1, step, second, first),
        ]
        flanks = [flank for flank in flanks if sides[flank[0]].shape[-1]]
        for side, end, onward, leader, follower in flanks:
            parts = leader.sides[side], line[..., end, None] + onward, follower.sides[side]
            sides[side] = torch.cat(parts, -1)
        places = _spans(sides)

        inward = torch.diag_embed(self._weight(line[..., :-1], step), 1)
        inward = inward + inward.mT
        outward = inward.new_zeros(*inward.shape[:-1], places[-1].stop)
        outward[..., -2:] = self._terminals(line)
        for side, end, onward, leader, _ in flanks:
            column = places[side].start + leader.sides[side].shape[-1]
            outward[..., end, column] = self._weight(line[..., end], onward)

        moves = []
        for child, side in ((first, shared), (second, (shared + 2) % 4)):
            span, runs = _spans(child.sides)[side], _runs(child, side, places)
            rows = child.links[..., span, :]
            # The second box goes along the line the other way.
            rows = rows.flip(-2) if child is second else rows
            inward += rows[..., span].flip(-1) if child is second else rows[..., span]
            for old, new in runs:
                outward[..., new].add_(rows[..., old])
            moves.append((child.links, runs))
        merged = self._eliminate(line, sides, inward, outward)
        for links, runs in moves:
            # A slice of rows stops short of the terminals by itself.
            for (old_rows, new_rows), (old, new) in product(runs, repeat=2):
                merged.links[..., new_rows, new].add_(links[..., old_rows, old])
        return merged

    def _eliminate(
        self, inner: Tensor, sides: list[Tensor], inward: Tensor, outward: Tensor
    ) -> _Boxes:
        """Remove pixels that have these links to each other, and to the sides and terminals."""
        # The diagonal is a sum of weights, never a difference, so weak links are not rounded away.
        inward.diagonal(0, -2, -1).zero_()
        degrees = inward.sum(-1) + outward.sum(-1)
        leaving = outward[..., :-2].mT
        if inner.shape[-1] == 1:
            chances = outward / degrees[..., None]
            links = leaving * chances
        else:
            laplacian = torch.diag_embed(degrees) - inward
            if outward.shape[-1] > inner.shape[-1]:
                chances = torch.linalg.inv_ex(laplacian).inverse @ outward
            else:
                chances = torch.linalg.solve_ex(laplacian, outward).result
            links = leaving @ chances
        self.steps.append((inner, torch.cat(sides, -1), chances))
        return _Boxes(sides, links)

    def _merge_tiles(self, tiles: list[list[_Boxes]], rows: range, columns: range) -> _Boxes:
        if len(rows) == len(columns) == 1:
            return tiles[rows[0]][columns[0]]
        if len(columns) >= len(rows):
            middle = len(columns) // 2
            halves, axis = [(rows, columns[:middle]), (rows, columns[middle:])], 0
        else:
            middle = len(rows) // 2
            halves, axis = [(rows[:middle], columns), (rows[middle:], columns)], 1
        first, second = (self._merge_tiles(tiles, *half) for half in halves)
        return self._merge(first, second, axis)

    def _without_padding(self, tile: _Boxes, row: int, column: int) -> _Boxes:
        """The tile with only those pixels around it that can belong to the image."""
        # At least one stays on a line between tiles, so that no such line is empty.
        height = min(max(self.height - row * self.pitch, 1), self.pitch - 1)
        width = min(max(self.width - column * self.pitch, 1), self.pitch - 1)
        lengths = [
            width * (row > 0),
            height * (column + 1 < self.tiles[1]),
            width * (row + 1 < self.tiles[0]),
            height * (column > 0),
        ]
        spans = enumerate(zip(_spans(tile.sides), [*lengths, 2], strict=True))
        kept = [_within(span, length, at_end=side > 1) for side, (span, length) in spans]
        links = torch.cat([tile.links[..., span, :] for span in kept[:-1]], -2)
        sides = [torch.cat(tile.sides, -1)[..., span] for span in kept[:-1]]
        return _Boxes(sides, torch.cat([links[..., span] for span in kept], -1))


def _spans(sides: list[Tensor]) -> list[slice]:
    """Where each side, and then the pair of terminals, lies among the columns of the links."""
    bounds = accumulate([*(side.shape[-1] for side in sides), 2], initial=0)
    return [slice(*pair) for pair in pairwise(bounds)]


def _runs(child: _Boxes, shared: int, places: list[slice]) -> list[tuple[slice, slice]]:
    """Where a box's columns go among the ``places`` of a merged box, in as few runs as can be."""
    runs: list[tuple[slice, slice]] = []
    for side, (old, place) in enumerate(zip(_spans(child.sides), places, strict=True)):
        if side == shared:
            continue
        # The side that follows the shared one is the second half of its flank.
        new = _within(place, old.stop - old.start, at_end=side == (shared + 1) % 4)
        if runs and (runs[-1][0].stop, runs[-1][1].stop) == (old.start, new.start):
            last_old, last_new = runs.pop()
            old, new = slice(last_old.start, old.stop), slice(last_new.start, new.stop)
        runs.append((old, new))
    return runs


def _take(values: Tensor, pixels: Tensor) -> Tensor:
    batch = values.shape[0]
    return values.gather(1, pixels.reshape(-1).expand(batch, -1)).view(batch, *pixels.shape)


def _within(span: slice, length: int, at_end: bool) -> slice:
    start = span.stop - length if at_end else span.start
    return slice(start, start + length)
