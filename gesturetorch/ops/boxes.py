"""Boxes: ``x0, y0, x1, y1`` in pixels, ends excluded."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_masks, check_tensor

Box = Tensor | Sequence[float]
Boxes = Box | Sequence[Box | None]


def mask_boxes(masks: Tensor) -> Tensor:
    """The tightest box around each mask.

    Args:
        masks: ``(..., H, W)`` ``bool``.

    Returns:
        ``(..., 4)`` ``int64`` boxes, ends excluded; zeros for an empty mask.
    """
    check_masks(masks)
    if not masks.numel():
        return masks.new_zeros((*masks.shape[:-2], 4), dtype=torch.int64)
    starts, ends = [], []
    for dim in (-2, -1):
        # Pillow's 1-bit images store True as 255.
        filled = masks.view(torch.uint8).amax(dim).clamp_max_(1)
        starts.append(filled.argmax(-1))
        ends.append((filled * torch.arange(1, filled.shape[-1] + 1, device=masks.device)).amax(-1))
    return torch.stack(starts + ends, -1)


def box_masks(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """``(B, H, W)`` masks of the pixels inside ``(B, 4)`` boxes."""
    check_tensor(boxes, "boxes", "B 4")
    rows = torch.arange(size[0], device=boxes.device)
    columns = torch.arange(size[1], device=boxes.device)
    x0, y0, x1, y1 = boxes[:, :, None].unbind(1)
    return ((rows >= y0) & (rows < y1))[:, :, None] & ((columns >= x0) & (columns < x1))[:, None]


def box_intersection(first: Tensor, second: Tensor) -> Tensor:
    """Return the ``(..., N, M)`` areas that ``(..., N, 4)`` and ``(..., M, 4)`` boxes share."""
    first, second = first.unsqueeze(-2), second.unsqueeze(-3)
    sides = first[..., 2:].minimum(second[..., 2:]) - first[..., :2].maximum(second[..., :2])
    return torch.mul(*sides.clamp_min(0).unbind(-1))


def box_area(boxes: Tensor) -> Tensor:
    """Return the areas of ``(..., 4)`` boxes; zero for a reversed one."""
    return torch.mul(*(boxes[..., 2:] - boxes[..., :2]).clamp_min(0).unbind(-1))


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """Return the ``(..., N, M)`` IoU of ``(..., N, 4)`` and ``(..., M, 4)`` boxes."""
    intersection = box_intersection(first, second)
    union = box_area(first).unsqueeze(-1) + box_area(second).unsqueeze(-2) - intersection
    return intersection / union.clamp_min(1e-9)


def check_boxes(boxes: Boxes, sizes: Sequence[tuple[int, int]]) -> Tensor:
    """A caller's boxes as ``(B, 4)`` ``int64`` on the CPU, grown to whole pixels and clipped.

    Args:
        boxes: ``(B, 4)``, a list with ``None`` for an image without a box, or one bare box.
        sizes: Each image's height and width.

    Returns:
        The boxes, with a row of zeros for each ``None``.
    """
    rows = _plain(boxes)
    if not isinstance(rows, list | tuple):
        raise TypeError(f"boxes must be a (B, 4) tensor or a list, not {type(boxes).__name__}")
    rows = [_plain(row) for row in rows]
    if rows and all(isinstance(value, Real) for value in rows):
        rows = [rows]
    if len(rows) != len(sizes):
        raise ValueError(f"there are {len(rows)} boxes for {len(sizes)} images")
    clipped = [
        (0, 0, 0, 0) if row is None else _clip(row, size, f" of image {i}" if len(rows) > 1 else "")
        for i, (row, size) in enumerate(zip(rows, sizes, strict=True))
    ]
    return torch.tensor(clipped, dtype=torch.int64, device="cpu").view(-1, 4)


def check_corners(boxes: Any) -> Any:
    """Return ``boxes``, unless they are torchvision's and say that they are not corners."""
    if hasattr(boxes, "canvas_size") and boxes.format.name != "XYXY":
        raise ValueError(
            f"boxes must be XYXY, not {boxes.format.name}: use ConvertBoundingBoxFormat"
        )
    return boxes


def _plain(value: Any) -> Any:
    return check_corners(value).tolist() if hasattr(value, "tolist") else value


def _clip(box: Any, size: tuple[int, int], owner: str) -> tuple[int, int, int, int]:
    values = [_plain(value) for value in box] if isinstance(box, list | tuple) else [box]
    name = f"box {tuple(values)}{owner}"
    if len(values) != 4 or not all(isinstance(v, Real) and math.isfinite(v) for v in values):
        raise ValueError(f"{name} must be four finite numbers: x0, y0, x1, y1")
    x0, y0, x1, y1 = values
    height, width = size
    if x1 <= x0 or y1 <= y0:
        fault = "reversed" if x1 < x0 or y1 < y0 else "empty"
        raise ValueError(f"{name} is {fault}: boxes are x0, y0, x1, y1 with x0 < x1 and y0 < y1")
    if x0 >= width or y0 >= height or x1 <= 0 or y1 <= 0:
        raise ValueError(f"{name} lies outside the {width}×{height} image")
    left, top = max(math.floor(x0), 0), max(math.floor(y0), 0)
    return left, top, min(math.ceil(x1), width), min(math.ceil(y1), height)
