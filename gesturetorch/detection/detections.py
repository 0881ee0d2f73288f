"""The result of hand detection."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

#: The mask logit outside a crop.
OUTSIDE_LOGIT = -20.0


@dataclass(frozen=True, eq=False)
class Detections:
    """The ``N`` hands of one image, best first. Coordinates are in its pixels.

    Indexing with an integer, a slice, a mask or a tensor of indices selects hands.

    Attributes:
        boxes: ``(N, 4)`` ``x0, y0, x1, y1`` around each mask, ends excluded.
        scores: ``(N,)`` calibrated probabilities that each is a hand.
        keypoints: ``(N, 21, 2)`` ``x, y`` in MediaPipe's order. They may lie outside the image.
        handedness: ``(N,)`` probabilities of a right hand, for an image that is not mirrored.
        quality: ``(N,)`` estimates of each mask's IoU with the true one.
        embeddings: ``(N, 256)`` features of each hand's pose.
        gesture_logits: ``(N, 13)``, in the order of ``detection.networks.GESTURES``.
        mask_logits: ``(N, 48, 48)``, positive on the hand.
        crop_boxes: ``(N, 4)``, the regions that ``mask_logits`` cover.
        image_size: The image's height and width.
    """

    boxes: Tensor
    scores: Tensor
    keypoints: Tensor
    handedness: Tensor
    quality: Tensor
    embeddings: Tensor
    gesture_logits: Tensor
    mask_logits: Tensor
    crop_boxes: Tensor
    image_size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> "Detections":
        is_scalar = isinstance(index, int) or getattr(index, "ndim", 1) == 0
        index = [int(index)] if is_scalar else index
        return replace(self, **{name: value[index] for name, value in self.get_tensors().items()})

    def __repr__(self) -> str:
        scores = [round(score, 3) for score in self.scores.tolist()]
        return f"Detections(boxes={self.boxes.round().int().tolist()}, scores={scores})"

    def get_tensors(self) -> dict[str, Any]:
        """Return the fields that have one row for each hand, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)[:-1]}

    def to(self, device: torch.device | str) -> "Detections":
        """Return these detections on ``device``."""
        if self.scores.device == device:
            return self
        return replace(self, **{name: x.to(device) for name, x in self.get_tensors().items()})

    @cached_property
    def masks(self) -> Tensor:
        """``(N, H, W)`` ``bool``: the network's masks, computed on first use.

        :func:`gesturetorch.segment_hands` refines them with a graph cut.
        """
        masks = self.scores.new_zeros((len(self), *self.image_size), dtype=torch.bool)
        corners = torch.cat([self.boxes[:, :2].floor(), self.boxes[:, 2:].ceil()], 1).int()
        for index, (x0, y0, x1, y1) in enumerate(corners.tolist()):
            xs, ys = (torch.arange(*x, device=masks.device) + 0.5 for x in ((x0, x1), (y0, y1)))
            hand = self.mask_logits[index, None], self.crop_boxes[index, None]
            masks[index, y0:y1, x0:x1] = sample_logits(*hand, xs[None], ys[None])[0] > 0
        return masks


def sample_logits(logits: Tensor, regions: Tensor, xs: Tensor, ys: Tensor) -> Tensor:
    """Interpolate logit maps on grids of image coordinates.

    Args:
        logits: ``(N, h, w)``.
        regions: ``(N, 4)`` boxes that the maps cover.
        xs: ``(N, W)``.
        ys: ``(N, H)``.

    Returns:
        ``(N, H, W)``, with :data:`OUTSIDE_LOGIT` outside the regions.
    """
    x0, y0, x1, y1 = regions.split(1, 1)
    xs, ys = (
        ((2 * xs.float() - x0 - x1) / (x1 - x0))[:, None],
        ((2 * ys.float() - y0 - y1) / (y1 - y0))[..., None],
    )
    grid = torch.stack(torch.broadcast_tensors(xs, ys), 3)
    values = F.grid_sample(logits[:, None], grid, padding_mode="border", align_corners=False)[:, 0]
    return values.masked_fill_((xs.abs() > 1) | (ys.abs() > 1), OUTSIDE_LOGIT)
