"""Find the hands of a photo, and add them to a mask or remove them one at a time."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.boxes import box_masks, mask_boxes
from gesturetorch.segmentation.hands import segment_hand_instances
from gesturetorch.segmentation.parts import touching

PixelBox = tuple[int, ...]

# A hand is in a box if their intersection covers this fraction of its mask or of the box.
_MIN_BOX_OVERLAP = 0.5
# Further hands are selected only if this fraction of their mask is inside the box.
_MIN_ENCLOSED_FRACTION = 0.9
# The detector's second pass sees the box with this fraction of its longer side around it.
_CROP_MARGIN = 0.75


@dataclass(frozen=True, eq=False)
class Hand:
    """A detected hand: its ``x0, y0, x1, y1`` in the photo, and its mask cropped to that box."""

    box: PixelBox
    mask: Tensor

    @property
    def region(self) -> tuple[slice, slice]:
        x0, y0, x1, y1 = self.box
        return slice(y0, y1), slice(x0, x1)

    def compute_coverage(self, mask: Tensor) -> float:
        """Return the fraction of the hand's pixels that are in the ``(H, W)`` ``mask``."""
        return float((mask[self.region] & self.mask).count_nonzero() / self.mask.count_nonzero())

    def is_in_mask(self, mask: Tensor) -> bool:
        return self.compute_coverage(mask) > 0.5


def find_hands(image: Tensor, offset: tuple[int, int] = (0, 0)) -> tuple[Hand, ...]:
    """Detect the hands of a ``(3, H, W)`` image, best first, and add ``offset`` to their boxes."""
    hands = []
    for mask in segment_hand_instances(image[None])[0].masks:
        x0, y0, x1, y1 = mask_boxes(mask).tolist()
        if x1 > x0:
            box = x0 + offset[0], y0 + offset[1], x1 + offset[0], y1 + offset[1]
            hands.append(Hand(box, mask[y0:y1, x0:x1].clone()))
    return tuple(hands)


def find_hands_in_box(
    image: Tensor, hands: tuple[Hand, ...], box: PixelBox
) -> tuple[tuple[Hand, ...], tuple[Hand, ...]]:
    """Select the ``hands`` in ``box``. If none lies mostly inside, detect again in a crop.

    Returns:
        All hands, and the selected ones. A hand of the second pass replaces any that it overlaps.
    """
    size = image.shape[1], image.shape[2]
    inside = box_masks(torch.tensor([box]), size)[0]
    selected = _select_hands(hands, inside)
    if any(hand.is_in_mask(inside) for hand in selected):
        return hands, selected
    x0, y0, x1, y1 = box
    margin = round(_CROP_MARGIN * max(x1 - x0, y1 - y0))
    left, top = max(x0 - margin, 0), max(y0 - margin, 0)
    crop = image[:, top : y1 + margin, left : x1 + margin]
    if not (added := _select_hands(find_hands(crop, (left, top)), inside)):
        return hands, selected
    added_mask = merge_hands(added, size)
    disjoint = tuple(hand for hand in hands if not hand.compute_coverage(added_mask))
    return disjoint + added, added


def merge_hands(hands: Sequence[Hand], size: tuple[int, int]) -> Tensor:
    """Return the ``(H, W)`` union of the masks of ``hands``."""
    mask = torch.zeros(size, dtype=torch.bool)
    for hand in hands:
        mask[hand.region] |= hand.mask
    return mask


def remove_hand(mask: Tensor, hand: Hand, hands: Sequence[Hand]) -> Tensor:
    """Remove ``hand`` from ``mask``, with additions attached to it and to no other of ``hands``."""
    size = mask.shape[0], mask.shape[1]
    removed = merge_hands([hand], size)
    others = merge_hands([h for h in hands if h is not hand and h.is_in_mask(mask)], size)
    removed |= touching(mask[None], removed[None])[0] & ~touching(mask[None], others[None])[0]
    return mask & (others | ~removed)


def _select_hands(hands: tuple[Hand, ...], inside: Tensor) -> tuple[Hand, ...]:
    """Return the hand that best matches the box mask ``inside``, and others that it encloses."""
    box_area = int(inside.count_nonzero())
    scores = {}
    for hand in hands:
        area = int(hand.mask.count_nonzero())
        intersection = hand.compute_coverage(inside) * area
        if intersection >= _MIN_BOX_OVERLAP * min(area, box_area):
            scores[hand] = intersection / (area + box_area - intersection)
    best = max(scores, key=scores.__getitem__, default=None)
    return tuple(
        hand
        for hand in scores
        if hand is best or hand.compute_coverage(inside) >= _MIN_ENCLOSED_FRACTION
    )
