"""Paper 1's region accuracy (Eq. 31–33) and boundary accuracy (Eq. 34)."""

import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.checks import check_masks, check_tensor
from gesturetorch.ops.distance import Nearest, distance_transform, nearest_background
from gesturetorch.ops.grid import shift

# The weighted F-measure spreads errors by a 7×7 Gaussian of σ = 5.
_TAPS = [math.exp(-(offset**2) / 50) for offset in range(-3, 4)]
# A false pixel this far from the object counts 1.5 times, and a distant one twice.
_HALF_DISTANCE = 5
# Outlines nearer than this, in pixels, count as the same. It keeps BA finite, at most 100.
_LEAST_DISTANCE = 0.01


class Truth:
    """True masks, with the distances that scoring needs kept for the next mask to be scored.

    Args:
        masks: ``(..., H, W)`` ``bool``.
        scored: The same. What a mask or the truth says at the other pixels changes no score.
    """

    def __init__(self, masks: Tensor, scored: Tensor | None = None):
        self._layout = " ".join(map(str, check_masks(masks, "truth").shape))
        if scored is None:
            scored = torch.ones_like(masks)
        self.scored = check_masks(scored, "scored", self._layout)
        self.masks = masks & scored

    def region_accuracy(self, masks: Tensor) -> Tensor:
        """See :func:`region_accuracy`."""
        masks = check_masks(masks, "masks", self._layout) & self.scored
        missed, extra = self.masks & ~masks, masks & ~self.masks
        # A miss among hits is partly forgiven. Outside the object, its nearest pixel stands in.
        spread = _blur(_take(missed, self._nearest_object.index).float())
        false_negatives = _total(spread.mul_(missed))
        false_positives = _total(self._importance * extra)
        true_positives = self.masks.count_nonzero((-2, -1)) - false_negatives
        whole = 2 * true_positives + false_negatives + false_positives
        return torch.where(whole > 0, 2 * true_positives / whole, 1.0)

    def boundary_distance(self, masks: Tensor) -> Tensor:
        """See :func:`boundary_distance`."""
        masks = _take(check_masks(masks, "masks", self._layout), self._nearest_scored)
        outline = _outline(masks)
        truth, true_outline, to_truth = self._boundary
        diagonal = math.hypot(*masks.shape[-2:])
        to_mask = distance_transform(~outline).clamp_max_(diagonal)
        total = _total(to_truth * outline) + _total(to_mask.mul_(true_outline))
        count = outline.count_nonzero((-2, -1)) + true_outline.count_nonzero((-2, -1))
        # With no outline at all, each is empty or full, and its first pixel says which.
        opposite = (masks[..., :1, :1] != truth[..., :1, :1]).flatten(-2).any(-1)
        return torch.where(count > 0, total / count, opposite * diagonal)

    @cached_property
    def _nearest_object(self) -> Nearest:
        return nearest_background(~self.masks)

    @cached_property
    def _importance(self) -> Tensor:
        return 2 - torch.exp2(-self._nearest_object.distance / _HALF_DISTANCE)

    @cached_property
    def _nearest_scored(self) -> Tensor:
        return nearest_background(~self.scored).index

    @cached_property
    def _boundary(self) -> tuple[Tensor, Tensor, Tensor]:
        """The truth with its unscored pixels filled, its outline, and the distance to that."""
        filled = _take(self.masks, self._nearest_scored)
        outline = _outline(filled)
        diagonal = math.hypot(*filled.shape[-2:])
        return filled, outline, distance_transform(~outline).clamp_max_(diagonal)


def region_accuracy(masks: Tensor, truth: Tensor, scored: Tensor | None = None) -> Tensor:
    """RA: the weighted F-measure of Margolin, Zelnik-Manor and Tal. Two empty masks score 1.

    Args:
        masks: ``(..., H, W)`` ``bool``.
        truth: The same.
        scored: The same. The other pixels count as background that the mask got right.

    Returns:
        ``(...)`` ``float32`` in 0–1.
    """
    return Truth(truth, scored).region_accuracy(masks)


def boundary_distance(masks: Tensor, truth: Tensor, scored: Tensor | None = None) -> Tensor:
    """The mean distance, in pixels, from a pixel of either outline to the other outline.

    An outline is the object's pixels that have background beside, above or below them; the
    image's edge is none. Where only one of the two has an outline, or one is empty and the other
    full, the distance is the image's diagonal. In both, an unscored pixel takes the label of the
    nearest scored one. The arguments are those of :func:`region_accuracy`.
    """
    return Truth(truth, scored).boundary_distance(masks)


def boundary_accuracy(distances: Tensor) -> Tensor:
    """BA of a set: the reciprocal of the mean of its ``(..., N)`` boundary distances.

    Averaging comes first, so that one perfect mask cannot make it infinite. It is at most 100.
    """
    return 1 / check_tensor(distances, "distances", "... N").mean(-1).clamp_min(_LEAST_DISTANCE)


def _take(maps: Tensor, index: Tensor) -> Tensor:
    return maps.flatten(-2).gather(-1, index.flatten(-2)).view(maps.shape)


def _total(maps: Tensor) -> Tensor:
    return maps.sum((-2, -1))


def _outline(masks: Tensor) -> Tensor:
    inner = shift(masks, 0, 1, True) & shift(masks, 0, -1, True)
    return masks & ~(inner & shift(masks, 1, 0, True) & shift(masks, -1, 0, True))


def _blur(maps: Tensor) -> Tensor:
    """Sums of shifts, which unlike a convolution are untouched by TF32 and autocast."""
    blurred = F.pad(maps, (len(_TAPS) // 2,) * 4)
    for dim in (-2, -1):
        first, *others = (blurred.narrow(dim, i, maps.shape[dim]) for i in range(len(_TAPS)))
        blurred = first * (_TAPS[0] / sum(_TAPS))
        for shifted, tap in zip(others, _TAPS[1:], strict=True):
            blurred.add_(shifted, alpha=tap / sum(_TAPS))
    return blurred
