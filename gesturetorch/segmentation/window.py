"""A box of each image, resampled to a working grid, and the way back to pixels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND


def pick(maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """The values of ``(n, ..., H, W)`` maps at ``(n, h)`` rows and ``(n, w)`` columns."""
    count, (height, width) = len(maps), maps.shape[-2:]
    planes = maps.reshape(count, -1, height, width)
    first = torch.arange(count * planes.shape[1], device=maps.device).view(count, -1, 1) * height
    # Whole rows first: copying them is much faster than gathering single pixels.
    lines = planes.reshape(-1, width).index_select(0, (first + rows[:, None]).flatten())
    lines = lines.view(count, -1, width)
    picked = lines.gather(2, columns[:, None].expand(-1, lines.shape[1], -1))
    return picked.view(*maps.shape[:-2], rows.shape[1], columns.shape[1])


@dataclass(frozen=True)
class Window:
    """Ties the cells of a working grid to the pixels of a box, by integer arithmetic alone.

    Attributes:
        boxes: ``(n, 4)``, the part of each image that the grid covers.
        shape: The grid's height and width.
    """

    boxes: Tensor
    shape: tuple[int, int]

    @classmethod
    def whole(cls, images: Tensor, shape: tuple[int, int]) -> "Window":
        """The window over all of each image."""
        boxes = torch.zeros(len(images), 4, dtype=torch.int64, device=images.device)
        boxes[:, 2], boxes[:, 3] = images.shape[-1], images.shape[-2]
        return cls(boxes, shape)

    def around(self, boxes: Tensor, margin: float) -> "Window":
        """The part of this window that holds ``boxes``, a share of their size, and a few pixels."""
        start, stop = boxes.split(2, 1)
        extra = ((stop - start) * margin).long() + 4
        corners = (
            (start - extra).maximum(self.boxes[:, :2]),
            (stop + extra).minimum(self.boxes[:, 2:]),
        )
        return Window(torch.cat(corners, 1), self.shape)

    def sample(self, maps: Tensor) -> Tensor:
        """The pixel at the centre of each cell, from ``(n, ..., H, W)`` maps."""
        # The last cells of a reduced copy overhang the image.
        rows, columns = (
            self._centres(axis).clamp_max_(maps.shape[axis - 2] - 1) for axis in (0, 1)
        )
        return pick(maps, rows, columns)

    def colours(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """One pixel of each cell, and the mean of four that are spread over it."""
        four = Window(self.boxes, (2 * self.shape[0], 2 * self.shape[1])).sample(images)
        pairs = four[..., ::2, :].float().add_(four[..., 1::2, :])
        return four[..., ::2, ::2], (pairs[..., ::2] + pairs[..., 1::2]).div_(4)

    def seeds(self, seeds: Tensor) -> Tensor:
        """``(n, h, w)`` seeds that lose no stroke, however thin. A cell with both kinds is 3."""
        # Seeds are bit flags, so the union over a cell is the largest of each bit.
        bits = torch.stack([seeds & FOREGROUND, seeds & BACKGROUND], 1)
        for axis in (0, 1):
            pixels = torch.arange(seeds.shape[1 + axis], device=seeds.device)[None]
            start, length = self._span(axis)
            # Pixels outside the window fall into a spare cell.
            outside = (pixels < start) | (pixels >= start + length)
            cells = self.cells(pixels, axis).masked_fill_(outside, self.shape[axis])
            index = cells[:, None].unsqueeze(3 - axis).expand_as(bits)
            shape = list(bits.shape)
            shape[2 + axis] = self.shape[axis] + 1
            bits = bits.new_zeros(shape).scatter_reduce_(2 + axis, index, bits, "amax")
        # A cell smaller than a pixel may hold no pixel's centre.
        return bits[:, 0, :-1, :-1] | bits[:, 1, :-1, :-1] | self.sample(seeds)

    def in_cells(self, boxes: Tensor) -> Tensor:
        """``(n, 4)`` boxes of pixels, as the boxes of the cells that they touch."""
        corners = boxes.unflatten(1, (2, 2)) - self.boxes[:, None, :2]
        xs, ys = corners.unbind(2)
        starts, stops = torch.stack([xs * self.shape[1], ys * self.shape[0]], 2).unbind(1)
        lengths = self.boxes[:, 2:] - self.boxes[:, :2]
        return torch.cat([starts // lengths, (stops + lengths - 1) // lengths], 1).clamp_min_(0)

    def spread(self, maps: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """``(n, h, w)`` maps on the grid, read at some rows and columns of the image."""
        wide = pick(maps, self._all_cells(0), self.cells(columns, 1))
        first = torch.arange(len(maps), device=maps.device)[:, None] * self.shape[0]
        lines = wide.flatten(0, 1).index_select(0, (first + self.cells(rows, 0)).flatten())
        return lines.view(len(maps), -1, wide.shape[-1])

    def cells(self, pixels: Tensor, axis: int) -> Tensor:
        """The cell that holds each row (axis 0) or column (axis 1), or the nearest cell."""
        start, length = self._span(axis)
        count = self.shape[axis]
        return ((2 * (pixels - start) + 1) * count // (2 * length)).clamp_(0, count - 1)

    def _centres(self, axis: int) -> Tensor:
        """The row or column of pixels in the middle of each cell."""
        start, length = self._span(axis)
        return start + (2 * self._all_cells(axis) + 1) * length // (2 * self.shape[axis])

    def _all_cells(self, axis: int) -> Tensor:
        return torch.arange(self.shape[axis], device=self.boxes.device).expand(len(self.boxes), -1)

    def _span(self, axis: int) -> tuple[Tensor, Tensor]:
        """``(n, 1)`` each: the first row or column of pixels, and how many there are."""
        start, stop = self.boxes[:, 1 - axis, None], self.boxes[:, 3 - axis, None]
        return start, stop - start
