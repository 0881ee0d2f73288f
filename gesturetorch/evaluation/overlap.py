"""Intersection over union, of masks and of boxes."""

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_masks, check_tensor


def iou(masks: Tensor, truth: Tensor, scored: Tensor | None = None) -> Tensor:
    """The overlap of each mask with its truth. Two empty masks agree, and score 1.

    Args:
        masks: ``(..., H, W)`` ``bool``.
        truth: The same; leading dimensions broadcast.
        scored: The same. Only its pixels count.

    Returns:
        ``(...)`` ``float32`` in 0–1.
    """
    layout = "... {} {}".format(*check_masks(masks).shape[-2:])
    check_masks(truth, "truth", layout)
    both, either = masks & truth, masks | truth
    if scored is not None:
        check_masks(scored, "scored", layout)
        both, either = both & scored, either & scored
    shared, union = both.count_nonzero((-2, -1)), either.count_nonzero((-2, -1))
    return torch.where(union > 0, shared.float() / union, 1.0)


def box_iou(boxes: Tensor, others: Tensor) -> Tensor:
    """The overlap of boxes in pairs. An empty box, which stands for no hand, scores 0.

    Args:
        boxes: ``(..., 4)``, ends excluded.
        others: ``(..., 4)``. They broadcast, so ``box_iou(a[:, None], b)`` compares all with all.

    Returns:
        ``(...)`` ``float32`` in 0–1.
    """
    a = check_tensor(boxes, "boxes", "... 4").float()
    b = check_tensor(others, "others", "... 4").float()
    shared = _area(a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:]))
    union = _area(a[..., :2], a[..., 2:]) + _area(b[..., :2], b[..., 2:]) - shared
    return torch.where(union > 0, shared / union, 0.0)


def _area(starts: Tensor, ends: Tensor) -> Tensor:
    return (ends - starts).clamp(min=0).prod(-1)
