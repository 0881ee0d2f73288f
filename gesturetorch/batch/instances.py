"""The individual hands or objects of a mask, for COCO annotations."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gesturetorch.data.coco import Annotation, coco_annotation
from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.components import connected_components

#: The COCO category of an instance that has no label.
UNLABELED_CATEGORY = "object"

# A smaller component, relative to the largest, is a fragment such as a finger beyond a ring.
_MIN_AREA_FRACTION = 0.2


class Instance(NamedTuple):
    """The label and score of one hand or object; ``None`` where no model supplied them."""

    label: str | int | None = None
    score: float | None = None


def encode_instances(instances: Sequence[Instance], masks: Sequence[Tensor]) -> list[Annotation]:
    """Return an annotation for each instance whose ``(H, W)`` CPU mask is not empty."""
    annotations = []
    for (label, score), mask in zip(instances, masks, strict=True):
        annotation = coco_annotation(mask)
        annotation["category"] = UNLABELED_CATEGORY if label is None else str(label)
        if score is not None:
            annotation["score"] = score
        if annotation["area"]:
            annotations.append(annotation)
    return annotations


def split_hands(mask: Tensor) -> list[Tensor]:
    """Partition an ``(H, W)`` CPU mask into hands, largest first.

    Each large connected component is a hand. A small one joins the hand with the nearest center.
    """
    labels = connected_components(mask)
    rows, columns = mask.nonzero().T
    indices = labels[rows, columns].long() - 1
    if not len(indices):
        return []
    areas = indices.bincount()
    sums = [indices.bincount(coordinates.double()) for coordinates in (rows, columns)]
    centers = torch.stack(sums, 1) / areas[:, None]
    order = areas.argsort(descending=True, stable=True)
    hands = order[areas[order] >= _MIN_AREA_FRACTION * areas.max()]
    labels[rows, columns] = torch.cdist(centers, centers[hands]).argmin(1)[indices].int() + 1
    parts = (labels == index + 1 for index in range(len(hands)))
    return [part for part in parts if part.any()]


def get_mask_box(mask: Tensor) -> tuple[int, int, int, int] | None:
    """Return the bounding box of an ``(H, W)`` mask, or ``None`` if it is empty."""
    x0, y0, x1, y1 = mask_boxes(mask).tolist()
    return (x0, y0, x1, y1) if x1 > x0 else None
