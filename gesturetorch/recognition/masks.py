"""Masks of located hands."""

import torch
from torch import Tensor

from gesturetorch.ops.boxes import check_boxes
from gesturetorch.ops.components import largest_component
from gesturetorch.ops.stacks import Images
from gesturetorch.segmentation.grabcut import grabcut
from gesturetorch.segmentation.hands import segment_hands

# A located box may cut off a fingertip, so the mask may reach this share of its size beyond it.
_SLACK = 0.15
# The detector sees this fraction of the box's size around it.
_CONTEXT = 0.35


def masks_in_boxes(images: Images, boxes: Tensor) -> Tensor | list[Tensor]:
    """Cut out the hands in ``(B, K, 4)`` boxes. A row of zeros is no hand.

    Each is the largest detected hand region in its box or, with none, the box's ``grabcut`` mask.
    """
    single = isinstance(images, Tensor) and images.ndim == 3
    photos = [images] if isinstance(images, Tensor) and single else list(images)
    boxes = boxes.cpu()
    owners, slots = boxes.any(2).nonzero().T
    boxes, held = boxes[owners, slots], [photos[owner] for owner in owners]
    outer, inner = (_grown(boxes, share, held) for share in (_CONTEXT, _SLACK))
    inner -= outer[:, :2].repeat(1, 2)
    crops = [photo[_region(box)] for photo, box in zip(held, outer, strict=True)]
    skins = list(segment_hands(crops))
    # A crop can also hold a neighboring hand, so only the pixels inside the box count.
    overlaps = [skin[_region(box)].any() for skin, box in zip(skins, inner, strict=True)]
    found = torch.stack(overlaps).tolist() if overlaps else []
    missed = [index for index, has_skin in enumerate(found) if not has_skin]
    for index, cut in zip(missed, grabcut([crops[i] for i in missed], inner[missed]), strict=True):
        skins[index] = cut

    masks = [photo.new_zeros(photo.shape[1:], dtype=torch.bool) for photo in photos]
    for owner, skin, around, box in zip(owners, skins, outer, inner, strict=True):
        masks[owner][_region(around)][_region(box)] |= largest_component(skin[_region(box)])
    if not isinstance(images, Tensor):
        return masks
    return masks[0] if single else torch.stack(masks) if masks else images[:, 0].bool()


def _grown(boxes: Tensor, share: float, photos: list[Tensor]) -> Tensor:
    extra = share * (boxes[:, 2:] - boxes[:, :2])
    sizes = [(photo.shape[1], photo.shape[2]) for photo in photos]
    return check_boxes(boxes + torch.cat([-extra, extra], 1), sizes)


def _region(box: Tensor) -> tuple:
    x0, y0, x1, y1 = box.tolist()
    return ..., slice(y0, y1), slice(x0, x1)
