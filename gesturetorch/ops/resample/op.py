"""The crop-and-resize op.

Each output pixel mixes two rows and two columns, its *taps*. They are adjacent when enlarging,
which is bilinear interpolation, and half an output pixel apart when reducing, which limits aliasing
at a cost that does not depend on the image's size. The arithmetic is in integers.

Every back end has one function, ``mix_taps(pixels, planes, rows, columns, fill)``. ``planes`` is
``(N, 3)`` offsets of the color planes. ``rows`` and ``columns`` are ``(N, 3, size)``: the offsets
of both taps within a plane, and the second tap's weight in sixteenths, or -1 outside the image.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.registry import back_end, register_op


@dataclass(frozen=True)
class PackedImages:
    """Images of any sizes in one buffer, so that one op can read from all of them.

    Attributes:
        pixels: The flattened ``uint8`` ``(3, H, W)`` images, one after another.
        layout: ``(B, 3)``: each image's width, height, and the number of pixels before it.
        shapes: The count, height and width of each batch that was packed.
    """

    pixels: Tensor
    layout: Tensor
    shapes: list[tuple[int, int, int]]

    @classmethod
    def pack(cls, batches: Sequence[Tensor]) -> "PackedImages":
        """Pack ``(n, 3, H, W)`` ``uint8`` batches. A single contiguous batch is not copied."""
        shapes = [(len(batch), batch.shape[2], batch.shape[3]) for batch in batches]
        flat = [batch.flatten() for batch in batches]
        rows, offset = [], 0
        for count, height, width in shapes:
            rows += [(width, height, offset + index * height * width) for index in range(count)]
            offset += count * height * width
        layout = torch.tensor(rows, device="cpu").to(flat[0].device, non_blocking=True)
        return cls(flat[0] if len(flat) == 1 else torch.cat(flat), layout, shapes)

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Each image's height and width."""
        return [(height, width) for count, height, width in self.shapes for _ in range(count)]

    def unpack_maps(self, values: Tensor) -> list[Tensor]:
        """Split one value for each pixel into ``(n, H, W)`` views, one for each packed batch."""
        parts = values.split([count * height * width for count, height, width in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def crop_and_resize(
        self, image_indices: Tensor, boxes: Tensor, size: tuple[int, int], fill: int = 0
    ) -> Tensor:
        """Resample ``(N, 4)`` boxes of the images at ``image_indices`` to ``(N, 3, *size)``.

        Pixels outside an image get the value ``fill``. No indexed image may be empty.
        """
        widths, heights, offsets = self.layout[image_indices].split(1, 1)
        x0, y0, x1, y1 = boxes.double().split(1, 1)
        planes = 3 * offsets + torch.arange(3, device=boxes.device) * (widths * heights)
        rows = _compute_taps(y0, y1, heights, size[0], widths)
        return _op(self.pixels, planes, rows, _compute_taps(x0, x1, widths, size[1], 1), fill)


def _compute_taps(
    starts: Tensor, stops: Tensor, lengths: Tensor, size: int, stride: Tensor | int
) -> Tensor:
    steps = (stops - starts) / size
    centers = starts + steps * (torch.arange(size, device=starts.device) + 0.5)
    spacing = (steps / 2).round_().clamp_min_(1)
    first = (centers - spacing / 2).floor_()
    weights = ((centers - 0.5 - first) * (16 / spacing)).round_().clamp_(0, 16)
    weights.masked_fill_((centers < 0) | (centers >= lengths), -1)
    taps = torch.stack([first, first + spacing]).clamp_min_(0).minimum(lengths - 1) * stride
    return torch.stack([*taps, weights], 1).long()


def _allocate_output(
    pixels: Tensor, planes: Tensor, rows: Tensor, columns: Tensor, fill: int
) -> Tensor:
    return pixels.new_empty((planes.shape[0], 3, rows.shape[2], columns.shape[2]))


def _dispatch(pixels: Tensor, planes: Tensor, rows: Tensor, columns: Tensor, fill: int) -> Tensor:
    return back_end(__package__, pixels.device).mix_taps(pixels, planes, rows, columns, fill)


_op = register_op(
    "mix_taps",
    "(Tensor pixels, Tensor planes, Tensor rows, Tensor columns, int fill) -> Tensor",
    _dispatch,
    _allocate_output,
)
