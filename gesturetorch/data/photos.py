"""An image read together with its box and seeds, all at one size."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.images import read_reduced
from gesturetorch.data.masks import read_seeds, read_trimap
from gesturetorch.data.tables import BoxRow
from gesturetorch.ops.boxes import check_boxes
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, UNKNOWN

PixelBox = tuple[int, int, int, int]


@dataclass(frozen=True)
class Photo:
    """A photo as it is computed on, which ``max_side`` may have shrunk.

    Attributes:
        image: ``(3, h, w)`` ``uint8``.
        size: The height and width in the file, to which results are brought back.
        box: In the pixels of ``image``.
        seeds: ``(h, w)``.
        full_seeds: The seeds as in their file.
    """

    image: Tensor
    size: tuple[int, int]
    box: PixelBox | None = None
    seeds: Tensor | None = None
    full_seeds: Tensor | None = None

    def reduce_box(self, box: BoxRow) -> PixelBox:
        """Clip a box in the pixels of the file, and scale it to ``image``."""
        clipped = tuple(check_boxes([box], [self.size])[0].tolist())
        return _rescale(clipped, self.size, (self.image.shape[1], self.image.shape[2]))

    def full_box(self, box: PixelBox) -> PixelBox:
        """A box on ``image``, in the pixels of the file."""
        return _rescale(box, (self.image.shape[1], self.image.shape[2]), self.size)


def read_photo(
    path: StrPath,
    max_side: int | None = None,
    box: BoxRow | None = None,
    seeds: StrPath | None = None,
    trimap: bool = False,
) -> Photo:
    """Read an image, and check its box and the file of its seeds, or its trimap, against it."""
    image, size = read_reduced(path, max_side)
    reduced = image.shape[1], image.shape[2]
    try:
        clipped = None if box is None else check_boxes([box], [size])[0].tolist()
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    full_seeds = None if seeds is None else (read_trimap if trimap else read_seeds)(seeds, size)
    return Photo(
        image,
        size,
        None if clipped is None else _rescale(tuple(clipped), size, reduced),
        None if full_seeds is None else _shrink_seeds(full_seeds, reduced),
        full_seeds,
    )


def enlarge_mask(mask: Tensor, size: tuple[int, int], seeds: Tensor | None = None) -> Tensor:
    """A shrunk photo's CPU mask at ``size``, with a smooth edge, obeying ``seeds`` of that size."""
    if mask.shape == size:
        return mask
    levels = Image.fromarray(mask.numpy() * np.uint8(255))
    full = torch.from_numpy(np.asarray(levels.resize(size[::-1], Image.Resampling.BILINEAR)) > 127)
    return full if seeds is None else torch.where(seeds == UNKNOWN, full, seeds == FOREGROUND)


def _rescale(box: tuple[int, ...], old: tuple[int, int], new: tuple[int, int]) -> PixelBox:
    """Starts round down and ends up, so that a box never becomes empty."""
    x0, y0, x1, y1 = box
    left, top = x0 * new[1] // old[1], y0 * new[0] // old[0]
    return left, top, -(-x1 * new[1] // old[1]), -(-y1 * new[0] // old[0])


def _shrink_seeds(seeds: Tensor, size: tuple[int, int]) -> Tensor:
    """A thin stroke survives; a pixel that covers strokes of both kinds is unknown."""
    if seeds.shape == size:
        return seeds
    # The two labels are separate bits, so OR says which of them a pixel covers.
    covered = seeds.numpy()
    for axis, length in enumerate(size):
        starts = np.arange(length) * covered.shape[axis] // length
        covered = np.bitwise_or.reduceat(covered, starts, axis)
    return torch.from_numpy(covered % (FOREGROUND | BACKGROUND))
