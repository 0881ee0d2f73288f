"""The segmentation pipelines as modules, for batches that a training pipeline has prepared."""

from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from gesturetorch.detection import HandDetector
from gesturetorch.nn.normalisation import Channels, Normalisation
from gesturetorch.ops.boxes import Boxes, check_corners
from gesturetorch.ops.stacks import FOREGROUND, ImageBatch, Images, Seeds
from gesturetorch.segmentation import grabcut, hands, refine
from gesturetorch.segmentation.options import CutOptions, from_preset


class _Segmenter(nn.Module):
    def __init__(self, mean: Channels | None, std: Channels | None) -> None:
        super().__init__()
        self.normalisation = Normalisation.of(mean, std)

    def _colours(self, images: Images) -> Images:
        if isinstance(images, list | tuple):
            return [self.normalisation.undo(image) for image in images]
        return self.normalisation.undo(images)  # type: ignore[arg-type]


class SegmentHands(_Segmenter):
    """:func:`gesturetorch.segment_hands`, for images normalised with ``mean`` and ``std``."""

    def __init__(
        self,
        preset: str | hands.HandOptions = "default",
        *,
        include_forearm: bool = False,
        detector: HandDetector | None = None,
        mean: Channels | None = None,
        std: Channels | None = None,
    ) -> None:
        super().__init__(mean, std)
        self.options = from_preset(preset, hands.PRESETS)
        self.include_forearm, self.detector = include_forearm, detector

    def forward(self, images: Images) -> Tensor | list[Tensor]:
        return hands.segment_hands(
            self._colours(images), self.options, self.include_forearm, self.detector
        )


class Refine(_Segmenter):
    """:func:`gesturetorch.refine`, for images normalised with ``mean`` and ``std``."""

    def __init__(
        self, *, mean: Channels | None = None, std: Channels | None = None, **options: float
    ) -> None:
        super().__init__(mean, std)
        signature(refine.refine).bind(None, None, **options)
        self.options = options

    def forward(self, images: Images, logits: Images) -> Tensor | list[Tensor]:
        return refine.refine(self._colours(images), logits, **self.options)


class GrabCut(_Segmenter):
    """:func:`gesturetorch.grabcut`, for images normalised with ``mean`` and ``std``.

    A box that augmentation has cropped to nothing is no error here: its mask holds only the
    foreground seeds, if there are any. Boxes may be ``(B, 1, 4)``, as a ``DataLoader`` stacks them.
    """

    def __init__(
        self,
        preset: str | CutOptions = "default",
        *,
        mean: Channels | None = None,
        std: Channels | None = None,
    ) -> None:
        super().__init__(mean, std)
        self.options = from_preset(preset, grabcut.PRESETS)

    def forward(
        self, images: Images, boxes: Boxes | None = None, seeds: Seeds | None = None
    ) -> Tensor | list[Tensor]:
        if boxes is None:
            return grabcut.grabcut(self._colours(images), None, seeds, self.options)
        if isinstance(images, Tensor) and images.ndim == 3:
            return self.forward([images], boxes, [seeds] if isinstance(seeds, Tensor) else seeds)[0]
        sizes, rows = ImageBatch(images).sizes, _rows(boxes)
        gone = [i for i, pair in enumerate(zip(rows, sizes, strict=False)) if is_cropped_out(*pair)]
        for index in gone:
            rows[index] = None
        masks = grabcut.grabcut(self._colours(images), rows, seeds, self.options)
        if isinstance(seeds, Tensor) and seeds.ndim == 2:
            seeds = seeds[None]
        for index in gone:
            marks = None if seeds is None else seeds[index]
            masks[index][...] = False if marks is None else marks == FOREGROUND
        return masks


def is_cropped_out(box: list[float] | None, size: tuple[int, int]) -> bool:
    """Whether a well-formed box has no area within an image of ``size``."""
    if box is None or len(box) != 4:
        return False
    x0, y0, x1, y1 = box
    ordered = x0 <= x1 and y0 <= y1
    return ordered and (min(x1, size[1]) <= max(x0, 0) or min(y1, size[0]) <= max(y0, 0))


def _rows(boxes: Any) -> list[Any]:
    """A list of numbers, or ``None``, for each box. A box that was dropped has no area."""
    each = _corners(boxes) if isinstance(boxes, Tensor) else boxes
    rows = [None if box is None else _corners(box).flatten().tolist() or [0] * 4 for box in each]
    numbers = [row[0] for row in rows if row and len(row) == 1]
    return [numbers] if len(numbers) == len(rows) == 4 else rows


def _corners(boxes: Any) -> Tensor:
    return torch.as_tensor(check_corners(boxes), device="cpu")
