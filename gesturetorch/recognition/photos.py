"""Photos of any sizes at a few working shapes, and the crops that windows cut from them."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.devices import memory_budget
from gesturetorch.ops.stacks import Stack
from gesturetorch.recognition.pyramid import Pyramid
from gesturetorch.recognition.resizing import resize

# A working shape has about the area of a square of 128, 256, 512 or 1024 pixels.
_LEAST_SIDE, _MOST_DOUBLINGS = 128, 3
_ASPECT_STEP, _MOST_ASPECT_STEPS = 4 / 3, 4
#: The memory for each pixel of a photo and its copy at the working shape.
BYTES_PER_PIXEL = 6
# The memory for the crops of one photo. Fewer photos at once would spend their time in op calls.
_CROP_BYTES, _LEAST_GROUP = 3 << 20, 16


class Photos:
    """Photos that share a working shape.

    Attributes:
        units: ``(n, 1)``, the pixels of the original photo in one photo unit.
        extents: ``(n, 2)`` widths and heights in photo units.
        boxes: ``(n, 4)`` boxes in photo units; zeros where none was given.
    """

    def __init__(self, images: Tensor, sizes: Tensor, boxes: Tensor):
        self._pyramid = Pyramid(images)
        self.units = sizes.prod(1, keepdim=True).sqrt()
        self.extents = sizes / self.units
        self.boxes = boxes / self.units

    def __len__(self) -> int:
        return len(self.units)

    def part(self, places: Tensor) -> "Photos":
        """The photos at rising ``places``. If that is all of them, their pixels are not copied."""
        fields = [self.units, self.extents, self.boxes, *self._pyramid.levels]
        if len(places) < len(self):
            fields = [field.index_select(0, places.to(field.device)) for field in fields]
        part = copy(self)
        part.units, part.extents, part.boxes, *levels = fields
        part._pyramid = Pyramid(*levels)
        return part

    @property
    def images(self) -> Tensor:
        """``(n, 3, h, w)`` ``uint8``."""
        return self._pyramid.levels[0]

    @property
    def nbytes(self) -> int:
        """The memory that the pixels take, at all scales."""
        return sum(level.nbytes for level in self._pyramid.levels)

    @property
    def frames(self) -> Tensor:
        """``(n, 4)`` boxes of the whole photos."""
        return F.pad(self.extents, (2, 0))

    def resized(self, side: float, multiple: int) -> Tensor:
        """The images with about ``side²`` pixels, their sides multiples of ``multiple``."""
        shape = self.images.shape[-2:]
        scale = side / math.sqrt(shape.numel())
        size = [max(round(length * scale / multiple), 1) * multiple for length in shape]
        return self._pyramid.resized(size)

    def crops(self, windows: Tensor, size: int) -> Tensor:
        """``(n, K, 3, size, size)`` floats in 0–1 for ``(n, K, 5)`` windows. Edges repeat."""
        return self._pyramid.crops(windows, self.extents, size)


def group_photos(stacks: list[Stack]) -> Iterator[tuple[Photos, Tensor]]:
    """The stacks' photos by working shape, each group with its places in the stacks, on the CPU."""
    groups: dict[tuple[int, int], list[tuple[Stack, range]]] = defaultdict(list)
    start = 0
    for stack in stacks:
        groups[working_shape(*stack.size)].append((stack, range(start, start + len(stack))))
        start += len(stack)
    for shape, members in groups.items():
        images = torch.cat([resize(stack.images, list(shape)) for stack, _ in members])
        sizes = torch.tensor([stack.size[::-1] for stack, span in members for _ in span])
        boxes = [
            images.new_zeros(len(stack), 4) if stack.boxes is None else stack.boxes
            for stack, _ in members
        ]
        sizes = sizes.clamp_min(1).float().to(images.device, non_blocking=True)
        places = torch.tensor([place for _, span in members for place in span])
        most = memory_budget(images.device) // (_CROP_BYTES + 8 * images[0].numel())
        count = -(-len(images) // max(most, _LEAST_GROUP))
        fields = images, sizes, torch.cat(boxes).float(), places
        for *part, at in zip(*(field.tensor_split(count) for field in fields), strict=True):
            yield Photos(*part), at


def map_photos(work: Callable[[Photos], Tensor], stacks: list[Stack]) -> Sequence[Tensor]:
    """Run ``work`` once for each working shape, and deal its ``(n, ...)`` results to the stacks."""
    parts, places = zip(*((work(group), at) for group, at in group_photos(stacks)), strict=True)
    order = torch.cat(places).argsort().to(parts[0].device, non_blocking=True)
    return torch.cat(parts)[order].split([len(stack) for stack in stacks])


def working_shape(height: int, width: int) -> tuple[int, int]:
    """The shape at which a photo is processed. It depends on that photo's size alone."""
    height, width = max(height, 1), max(width, 1)
    steps = round(math.log(width / height, _ASPECT_STEP))
    stretch = _ASPECT_STEP ** (min(max(steps, -_MOST_ASPECT_STEPS), _MOST_ASPECT_STEPS) / 2)
    doublings = math.ceil(math.log2(math.sqrt(height * width) / _LEAST_SIDE) - 0.5)
    multiple = 8 << min(max(doublings, 0), _MOST_DOUBLINGS)
    return round(_LEAST_SIDE / 8 / stretch) * multiple, round(_LEAST_SIDE / 8 * stretch) * multiple
