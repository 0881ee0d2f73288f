"""The door for images, boxes and seeds: check them once, then work on same-sized stacks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from gesturetorch.ops.boxes import Boxes, check_boxes
from gesturetorch.ops.checks import check_pixels, check_tensor, to_uint8
from gesturetorch.ops.devices import compute_device, memory_budget

Images = Tensor | Sequence[Tensor]
Seeds = Tensor | Sequence[Tensor | None]

UNKNOWN, FOREGROUND, BACKGROUND = 0, 1, 2

# Pipelines resample small images up to a working shape, so none costs less than this.
_LEAST_PIXELS = 128 * 128


@dataclass(frozen=True)
class Stack:
    """Checked images of one size, on the device that computes them.

    Attributes:
        images: ``(n, 3, H, W)`` ``uint8``.
        boxes: ``(n, 4)`` ``int64``, inside the image; a row of zeros where an image has no box.
            ``None`` if the call gave no boxes.
        seeds: ``(n, H, W)`` ``uint8``, or ``None`` if the call gave no seeds.
        logits: ``(n, H, W)`` ``float32``, or ``None`` likewise.
    """

    images: Tensor
    boxes: Tensor | None = None
    seeds: Tensor | None = None
    logits: Tensor | None = None

    def __len__(self) -> int:
        return len(self.images)

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[-2], self.images.shape[-1]


Work = Callable[[list[Stack]], Sequence[Tensor]]


class ImageBatch:
    """A caller's images in any arrangement: ``(B, 3, H, W)``, ``(3, H, W)`` or a list.

    Attributes:
        sizes: Each image's height and width.
        device: The device of the images, where results are returned.
        boxes: ``(B, 4)`` on the CPU, as in :class:`Stack`, or ``None``.
    """

    def __init__(
        self,
        images: Images,
        boxes: Boxes | None = None,
        seeds: Seeds | None = None,
        logits: Images | None = None,
    ) -> None:
        self._single = isinstance(images, Tensor) and images.ndim == 3
        self._images: Tensor | list[Tensor]
        if isinstance(images, list | tuple):
            self._images = [check_tensor(x, f"images[{i}]", "3 H W") for i, x in enumerate(images)]
            self.sizes = [(image.shape[1], image.shape[2]) for image in self._images]
            devices = {image.device for image in self._images} or {torch.device("cpu")}
            if len(devices) > 1:
                raise ValueError(f"images must share a device, not {sorted(map(str, devices))}")
            self.device = devices.pop()
        else:
            stacked = check_tensor(images, "images", "3 H W" if self._single else "B 3 H W")
            self._images = stacked[None] if self._single else stacked
            self.sizes = [(stacked.shape[-2], stacked.shape[-1])] * len(self._images)
            self.device = stacked.device
        self.boxes = None if boxes is None else check_boxes(boxes, self.sizes)
        self._seeds = None if seeds is None else _check_maps(seeds, "seeds", self.sizes)
        self._logits = None if logits is None else _check_maps(logits, "logits", self.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def masks(
        self, work: Work, bytes_per_pixel: int, least_pixels: int = 0
    ) -> Tensor | list[Tensor]:
        """Run ``work``, which gives ``(n, H, W)`` for each stack; arrange that like the images.

        Args:
            bytes_per_pixel: About the most memory that ``work`` needs.
            least_pixels: A smaller image needs as much as one of this size.
        """

        def on_pixels(stacks: list[Stack]) -> list[Tensor]:
            filled = [stack for stack in stacks if stack.images.numel()]
            results = iter(work(filled) if filled else ())
            return [next(results) if s.images.numel() else s.images[:, 0].bool() for s in stacks]

        # Inference mode spares each small op a tenth of its time. Copies are ordinary tensors.
        with torch.inference_mode():
            order, parts = self._run(on_pixels, bytes_per_pixel, least_pixels)
        if isinstance(self._images, list):
            by_index = dict(zip(order, (mask for part in parts for mask in part), strict=True))
            return [by_index[index].clone() for index in range(len(self))]
        if not parts:
            return self._images[:, 0].bool()
        masks = torch.cat(parts)
        return masks[0] if self._single else masks

    def rows(self, work: Work, bytes_per_pixel: int, least_pixels: int = 0) -> Tensor:
        """Run ``work``, which gives ``(n, ...)`` for each stack, and join that as ``(B, ...)``.

        The batch must not be empty.
        """
        order, parts = self._run(work, bytes_per_pixel, least_pixels)
        places = torch.tensor(order, device="cpu").argsort()
        return torch.cat(parts)[places.to(self.device, non_blocking=True)]

    def map_images(
        self, work: Callable[[list[Stack]], Sequence[Any]], bytes_per_pixel: int, least_pixels: int
    ) -> list[Any]:
        """Run ``work``, which gives an object with a ``to`` method for each image, in order."""
        with torch.no_grad():
            by_index = dict(zip(*self._run(work, bytes_per_pixel, least_pixels), strict=True))
        return [by_index[index] for index in range(len(self))]

    def _run(
        self, work: Work, bytes_per_pixel: int, least_pixels: int = 0
    ) -> tuple[list[int], list[Tensor]]:
        """Feed ``work`` chunks that fit in memory. Returns the order of the images, and results."""
        # Similar shapes stand together, so that a chunk holds few working shapes.
        shape_keys = [(height > width, height, width) for height, width in self.sizes]
        order = sorted(range(len(self)), key=shape_keys.__getitem__)
        costs = [
            max(self.sizes[i][0] * self.sizes[i][1], least_pixels, _LEAST_PIXELS) for i in order
        ]
        budget = memory_budget(compute_device(self.device)) // bytes_per_pixel
        parts: list[Tensor] = []
        start = 0
        while start < len(order):
            stop, pixels = start + 1, costs[start]
            while stop < len(order) and pixels + costs[stop] <= budget:
                stop, pixels = stop + 1, pixels + costs[stop]
            try:
                groups = groupby(order[start:stop], key=self.sizes.__getitem__)
                with torch.autocast(compute_device(self.device).type, enabled=False):
                    results = work([self._stack(list(indices)) for _, indices in groups])
            except torch.OutOfMemoryError:
                if stop - start == 1:
                    raise
                budget = pixels // 2
                continue
            parts += [result.to(self.device) for result in results]
            start = stop
        return order, parts

    def _stack(self, indices: list[int]) -> Stack:
        device = compute_device(self.device)
        if isinstance(self._images, Tensor):
            images = to_uint8(check_pixels(self._images[indices[0] : indices[-1] + 1]))
        else:
            chosen = [self._images[index] for index in indices]
            if len({image.dtype for image in chosen}) > 1:
                chosen = [to_uint8(check_pixels(image)) for image in chosen]
            images = to_uint8(check_pixels(torch.stack(chosen)))
        boxes = None if self.boxes is None else self.boxes[indices].to(device, non_blocking=True)
        images = images.to(device).contiguous()
        seeds = logits = None
        if self._seeds is not None:
            seeds = check_seed_values(_stack_maps(self._seeds, indices, images))
        if self._logits is not None:
            logits = _stack_maps(self._logits, indices, images).detach().float()
            if logits.isnan().any():
                raise ValueError("logits contain NaN")
        return Stack(images, boxes, seeds, logits)


def _stack_maps(maps: Seeds, indices: list[int], images: Tensor) -> Tensor:
    """The maps that go with a stack of images; zeros for an image without one."""
    if isinstance(maps, Tensor):
        return maps[indices[0] : indices[-1] + 1].to(images.device)
    chosen = (maps[index] for index in indices)
    blank = images.new_zeros(images.shape[-2:])
    return torch.stack([blank if found is None else found.to(images.device) for found in chosen])


def check_seed_values(seeds: Tensor) -> Tensor:
    """Return ``seeds`` as ``uint8``, if they hold nothing but the three integer labels."""
    if seeds.is_floating_point() or seeds.is_complex():
        raise TypeError(f"seeds must be uint8 labels 0, 1 and 2, not {seeds.dtype}")
    if seeds.numel():
        low, high = torch.stack(seeds.aminmax()).tolist()
        if low < UNKNOWN or high > BACKGROUND:
            raise ValueError(
                "seeds must be 0 (unknown), 1 (foreground) or 2 (background), "
                f"but hold {low if low < UNKNOWN else high}"
            )
    return seeds.to(torch.uint8)


def check_map(value: object, name: str, size: tuple[int, int]) -> Tensor:
    """Return ``value`` if it is a map for an image of ``size``."""
    found = check_tensor(value, name, "H W")
    if found.shape != size:
        raise ValueError(f"{name} has the size {tuple(found.shape)}, but its image has {size}")
    return found


def _check_maps(maps: Seeds, name: str, sizes: list[tuple[int, int]]) -> Seeds:
    """Maps arranged like the images, as a ``(B, H, W)`` tensor or a list."""
    if not isinstance(maps, list | tuple):
        maps = check_tensor(maps, name, "... H W")
        maps = check_tensor(maps[None] if maps.ndim == 2 else maps, name, "B H W")
    if len(maps) != len(sizes):
        raise ValueError(f"{name} has {len(maps)} maps for {len(sizes)} images")
    if isinstance(maps, Tensor):
        for size in set(sizes):
            check_map(maps[0], name, size)
        return maps
    for index, (found, size) in enumerate(zip(maps, sizes, strict=True)):
        if found is not None:
            check_map(found, f"{name}[{index}]", size)
    return maps
