"""Boxes that hold no hand: random ones, faces, and the proposal network's false positives."""

from typing import TYPE_CHECKING

import torch
from augmentation import draw_indices, draw_log_uniform, draw_uniform
from dataset import HandDataset
from torch import Tensor

from gesturetorch.detection.networks import (
    CROP_SCALE,
    CROP_SIZE,
    IMAGE_SIZE,
    PADDING_VALUE,
    HandNetworks,
    ProposalOutput,
)
from gesturetorch.detection.proposals import select_proposals
from gesturetorch.ops.boxes import box_iou

if TYPE_CHECKING:
    from sampling import SceneBatch

_RANDOM_BOXES, _MINED_BOXES = 4, 4
# A box with a higher IoU with a labelled hand is no negative.
_MAX_IOU = 0.15


class Negatives:
    """The negative boxes of each image. Mining updates the tensors in place.

    Attributes:
        boxes: ``(N, K, 4)``.
        weights: ``(N, K)`` sampling frequencies.
        unlabelled_hands: ``(N, M, 4)`` likely hands in images whose labels are incomplete.
    """

    def __init__(self, data: HandDataset) -> None:
        sizes = data.sizes[:, None]
        centers = draw_uniform(sizes, 0.1, 0.9, _RANDOM_BOXES, 2) * sizes
        radii = draw_log_uniform(sizes, 0.025, 0.4, _RANDOM_BOXES, 1) * sizes.amax(2, keepdim=True)
        self.unlabelled_hands = sizes.new_zeros(len(sizes), _MINED_BOXES, 4)
        random_boxes = torch.cat([centers - radii, centers + radii], 2)
        self.boxes = torch.cat([self.unlabelled_hands, random_boxes, data.faces], 1)
        self.weights = 0.015 * (self.boxes[..., 2] > self.boxes[..., 0]) * ~data.cropped[:, None]
        self.weights *= box_iou(self.boxes, data.boxes).amax(2) < _MAX_IOU

    def draw_boxes(self, count: int) -> tuple[Tensor, Tensor]:
        """Draw image indices and their ``(count, 4)`` boxes."""
        drawn = draw_indices(self.weights, count)
        return drawn // self.weights.shape[1], self.boxes.flatten(0, 1)[drawn]

    @torch.no_grad()
    def record_mistakes(
        self, data: HandDataset, output: ProposalOutput, batch: "SceneBatch"
    ) -> None:
        """Keep the worst false positive of each scene whose labels are complete."""
        indices, known = batch.image_indices, torch.cat([batch.boxes, batch.ignored_boxes], 1)
        unmatched = box_iou(output.boxes, known).amax(2) < _MAX_IOU
        scores, cells = (output.logits.sigmoid() * unmatched).max(1)
        starts, stops = output.boxes.take_along_dim(cells.view(-1, 1, 1), 1).split(2, 2)
        linear, offsets = batch.matrices.split(2, 2)
        centers = (linear * (starts + stops) / 2).sum(2) + offsets[..., 0]
        radii = (stops - starts)[:, 0] / 2 * linear[..., :1].norm(dim=1)
        boxes = torch.cat([centers - radii, centers + radii], 1)
        negative = box_iou(boxes[:, None], data.boxes[indices]).amax((1, 2)) < _MAX_IOU
        negative &= data.complete[indices] & ~data.cropped[indices]
        slots = torch.randint_like(indices, _MINED_BOXES)
        self.boxes[indices, slots] = boxes.where(negative[:, None], self.boxes[indices, slots])
        self.weights[indices, slots] = (20 * scores.clamp_max(0.4).square()).where(
            negative, self.weights[indices, slots]
        )

    @torch.no_grad()
    def mine_boxes(
        self, data: HandDataset, networks: HandNetworks, batch_size: int, count: int
    ) -> None:
        """Replace the mined boxes of ``count`` random images with the networks' mistakes."""
        networks.eval()
        scenes = (~data.cropped).nonzero()[:, 0]
        for indices in scenes[torch.randperm(len(scenes))[:count]].split(batch_size):
            extents = data.sizes[indices].amax(1)
            images = _crop_squares(data, indices, 0 * data.sizes[indices], extents, IMAGE_SIZE)
            output = networks.proposal(images)
            logits, boxes = select_proposals(output.logits, output.boxes, _MINED_BOXES)
            boxes = boxes * (extents / IMAGE_SIZE).view(-1, 1, 1)
            unmatched = box_iou(boxes, data.boxes[indices]).amax(2) < _MAX_IOU
            starts, stops = boxes.flatten(0, 1).split(2, 1)
            sides = (stops - starts).amax(1) * CROP_SCALE
            corners = (starts + stops - sides[:, None]) / 2
            owners = indices.repeat_interleave(_MINED_BOXES)
            crops = _crop_squares(data, owners, corners, sides, CROP_SIZE)
            verified = networks.crop(crops).hand_logits.sigmoid().view_as(logits)
            scores, complete = logits.sigmoid(), data.complete[indices, None]
            negative = unmatched & (complete | (verified < 0.5))
            unlabelled = unmatched & ~complete & (verified * scores > 0.12) & (verified > 0.6)
            self.boxes[indices, :_MINED_BOXES] = boxes
            hardness = scores.clamp_max(0.4) * (1 + 4 * verified) * torch.where(complete, 1.5, 1.0)
            self.weights[indices, :_MINED_BOXES] = negative * hardness
            self.unlabelled_hands[indices] = boxes * unlabelled[..., None]
        networks.train()


def _crop_squares(
    data: HandDataset, indices: Tensor, corners: Tensor, sides: Tensor, size: int
) -> Tensor:
    linear = torch.eye(2, device=indices.device) * (sides / size).view(-1, 1, 1)
    matrices = torch.cat([linear, corners[..., None]], 2)
    images, _, points = data.warp_images(indices, torch.zeros_like(indices), matrices, size)
    inside = ((points >= 0) & (points <= data.sizes[indices, None, None])).all(3)
    return torch.where(inside[:, None], images, PADDING_VALUE)
