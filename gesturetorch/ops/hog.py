"""Histograms of oriented gradients (Dalal and Triggs, 2005), laid out as in scikit-image."""

import math
from functools import partial
from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.checks import check_choice, check_count, check_pixels, check_tensor
from gesturetorch.ops.chunks import map_chunks, piece_length
from gesturetorch.ops.color import to_levels

BlockNorm = Literal["L2-Hys", "L2", "none"]

_BYTES_PER_VALUE = 32
_NORM_EPSILON = 1e-5
_HYSTERESIS_CLIP = 0.2
# A gradient this small, in 0–255 levels, is flat. Its length and angle have no derivative at zero.
_FLAT = 1e-9
# As a share of all bins. An angle on a bin's edge, like 45°, goes up however atan2 rounds it.
_EDGE_SLACK = 1e-6


def hog(
    images: Tensor,
    bins: int = 9,
    cell: int = 8,
    block: int = 2,
    *,
    signed: bool = False,
    interpolate: bool = False,
    floor: float = 0.0,
    norm: BlockNorm = "L2-Hys",
) -> Tensor:
    """The HOG descriptor of each image: :func:`hog_cells`, then :func:`hog_blocks`, flattened.

    The defaults give ``skimage.feature.hog(x, 9, (8, 8), (2, 2))`` for ``x`` in 0–1, with two
    departures: rows and columns beyond the last whole cell join that cell and are not dropped, and
    an image smaller than a block gives one block and no error.

    Args:
        images: ``(B, C, H, W)``, ``uint8`` 0–255 or float 0–1.

    Returns:
        ``(B, F)``, ordered by block row, block column, cell row, cell column and bin.

    Example:
        >>> hog(torch.rand(5, 3, 64, 64)).shape
        torch.Size([5, 1764])
    """
    cells = hog_cells(images, bins, cell, signed=signed, interpolate=interpolate, floor=floor)
    return hog_blocks(cells, block, norm=norm).permute(0, 2, 3, 1).flatten(1)


def hog_cells(
    images: Tensor,
    bins: int = 9,
    cell: int = 8,
    *,
    signed: bool = False,
    interpolate: bool = False,
    floor: float = 0.0,
) -> Tensor:
    """Each cell's mean gradient length, by direction.

    Gradients are central differences of 0–1 values, zero across the image's edge, from the channel
    where they are longest. Angles run from the x axis towards the y axis, which points down.

    Args:
        images: ``(B, C, H, W)``, ``uint8`` 0–255 or float 0–1.
        bins: The number of directions. The first starts at 0°.
        cell: A cell's side in pixels. The last cell of a row or column takes in what is left over.
        signed: Spread the bins over 360°, not 180°, so that opposite edges differ.
        interpolate: Share each gradient between the two nearest bin centres. The result is then
            continuous in the angle, which suits training through it.
        floor: Drop the gradients that are no longer than this.

    Returns:
        ``(B, bins, max(H // cell, 1), max(W // cell, 1))``, channels last in memory.
    """
    check_pixels(check_tensor(images, "images", "B C H W"))
    check_count(bins, "bins")
    check_count(cell, "cell")
    if not 0 <= floor < math.inf:
        raise ValueError(f"floor must be finite and at least 0, not {floor}")
    rows, columns = (max(side // cell, 1) for side in images.shape[2:])
    if not images.numel():
        return to_levels(images).new_zeros(len(images), bins, rows, columns)
    column, widths = _cell_layout(images.shape[3], cell, images.device)
    bins_per_radian = bins / (2 * math.pi if signed else math.pi)

    def band_means(framed: Tensor) -> Tensor:
        row, heights = _cell_layout(framed.shape[2] - 2, cell, framed.device)
        owners = (row[:, None] * columns + column).flatten()
        x, y, squares = _strongest_gradients(to_levels(framed))
        squares = F.threshold(squares, (floor * 255) ** 2, 0.0) if floor else squares
        lengths = squares * (squares + _FLAT**2).rsqrt_()
        angles = torch.atan2(y, x + _FLAT) if interpolate else torch.atan2(y.detach(), x.detach())
        places = angles * bins_per_radian
        sums = _vote(lengths, places, owners, len(heights) * columns, bins, interpolate)
        return sums.unflatten(1, (-1, columns)) / (heights[:, None, None] * widths[:, None] * 255)

    def means(chunk: Tensor) -> Tensor:
        return torch.cat([band_means(band) for band in _framed_bands(chunk, cell)], 1)

    return map_chunks(means, images, 3, _BYTES_PER_VALUE).permute(0, 3, 1, 2)


def hog_blocks(cells: Tensor, block: int = 2, *, norm: BlockNorm = "L2-Hys") -> Tensor:
    """Gather each square of cells, at a stride of one cell, and normalise its contrast.

    A linear model on :func:`hog` of ``h × w`` blocks slides over this map as ``conv2d``, with the
    kernel ``weights.view(1, h, w, -1).permute(0, 3, 1, 2)``.

    Args:
        cells: ``(B, bins, h, w)`` from :func:`hog_cells`. Too few are filled up with empty ones.
        block: A block's side in cells.
        norm: ``"L2"`` scales a block to unit length. ``"L2-Hys"`` then clips it at 0.2 and scales
            it again. ``"none"`` leaves it.

    Returns:
        ``(B, block² · bins, h - block + 1, w - block + 1)``, channels last in memory. The channels
        are ordered by cell row, cell column and bin.
    """
    if not check_tensor(cells, "cells", "B bins h w").is_floating_point():
        raise TypeError(f"cells must be floats from hog_cells, not {cells.dtype}")
    check_count(block, "block")
    check_choice(norm, "norm", get_args(BlockNorm))
    cells = cells.to(torch.promote_types(cells.dtype, torch.float32))
    if min(cells.shape[2:]) < block:
        cells = F.pad(cells, (0, max(block - cells.shape[3], 0), 0, max(block - cells.shape[2], 0)))
    normalised = partial(_normalised_blocks, block=block, norm=norm)
    return map_chunks(normalised, cells.permute(0, 2, 3, 1), 3, 16 * block**2).permute(0, 3, 1, 2)


def _cell_layout(side: int, cell: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Along one axis: each pixel's cell, and each cell's extent."""
    count = max(side // cell, 1)
    owners = (torch.arange(side, device=device) // cell).clamp_max(count - 1)
    is_last = torch.arange(count, device=device) == count - 1
    return owners, cell + is_last * (side - count * cell)


def _framed_bands(images: Tensor, cell: int) -> list[Tensor]:
    """Bands of whole cell rows that suit the device, each with one more pixel row on both sides."""
    height = images.shape[2]
    # Mirrored rows make the differences across the image's edge zero.
    second = min(1, height - 1)
    framed = torch.cat([images.narrow(2, second, 1), images, images.narrow(2, -1 - second, 1)], 2)
    step = max(piece_length(images, 2, _BYTES_PER_VALUE) // cell, 1) * cell
    bands = []
    while framed.shape[2] - 2 >= step + cell:
        bands.append(framed[:, :, : step + 2])
        framed = framed[:, :, step:]
    return [*bands, framed]


def _strongest_gradients(framed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """``(n, H·W)`` x parts, y parts and squared lengths, from each pixel's strongest channel."""
    channels, height, width = framed.shape[1], framed.shape[2] - 2, framed.shape[3]
    size = height * width
    # On flat images every pass is contiguous; the differences that wrap around are zeroed.
    flat = framed.flatten(2).contiguous()
    has_sides = flat.new_zeros(height, width)
    has_sides[:, 1:-1].fill_(1)
    dx = flat.narrow(2, width + 1, size) - flat.narrow(2, width - 1, size)
    dx = dx.mul_(has_sides.flatten())
    dy = flat[..., 2 * width :] - flat[..., :size]
    squares = (dx * dx).addcmul_(dy, dy)

    x, y, square = dx[:, 0], dy[:, 0], squares[:, 0]
    for channel in range(1, channels):
        # lerp by 0 or 1 is an exact choice, and on a CPU much faster than where.
        longer = (squares[:, channel] - square).detach().gt_(0)
        x, y = x.lerp(dx[:, channel], longer), y.lerp(dy[:, channel], longer)
        square = square.lerp(squares[:, channel], longer)
    return x, y, square


def _vote(
    lengths: Tensor, places: Tensor, owners: Tensor, cells: int, bins: int, interpolate: bool
) -> Tensor:
    """``(n, cells, bins)`` sums of ``lengths``, at angles of ``-bins`` to ``bins`` bin widths."""
    # The votes go to four laps of bins, folded at the end, which spares a remainder per pixel.
    places = places.add_(2 * bins + (-0.5 if interpolate else _EDGE_SLACK * bins))
    slots = places.long().add_(owners, alpha=4 * bins)
    # CUDA adds in an order that changes from run to run, which float32 sums would show.
    precision = torch.float64 if lengths.is_cuda else lengths.dtype
    sums = lengths.new_zeros(len(lengths), cells * 4 * bins, dtype=precision)
    if interpolate:
        upper = lengths * places.frac()
        sums = sums.scatter_add_(1, slots + 1, upper.to(precision))
        lengths = lengths - upper
    sums = sums.scatter_add_(1, slots, lengths.to(precision))
    laps = sums.view(len(sums), cells, 4, bins).unbind(2)
    return (laps[0] + laps[1] + laps[2] + laps[3]).to(lengths.dtype)


def _normalised_blocks(cells: Tensor, block: int, norm: BlockNorm) -> Tensor:
    """``(n, h, w, bins)`` to ``(n, h', w', block² · bins)``."""
    blocks = cells.unfold(1, block, 1).unfold(2, block, 1).movedim(3, -1).flatten(3)
    if norm != "none":
        blocks = _unit_length(blocks)
    if norm == "L2-Hys":
        blocks = _unit_length(blocks.clamp_max(_HYSTERESIS_CLIP))
    return blocks


def _unit_length(blocks: Tensor) -> Tensor:
    return blocks * ((blocks * blocks).sum(-1, keepdim=True) + _NORM_EPSILON**2).rsqrt()
