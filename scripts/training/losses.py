"""The losses of both networks. Each function returns named, weighted terms."""

import torch
import torch.nn.functional as F
from sampling import CropBatch, SceneBatch
from torch import Tensor, nn

from gesturetorch.detection.networks import (
    EMBEDDING_SIZE,
    GESTURES,
    KEYPOINT_COUNT,
    STRIDES,
    CropOutput,
    ProposalOutput,
    build_cells,
)


def compute_proposal_losses(output: ProposalOutput, batch: SceneBatch) -> dict[str, Tensor]:
    """Quality focal loss and GIoU loss, with the cells near a hand's center as positives."""
    cells = build_cells(*batch.images.shape[2:], batch.images.device)
    centers, strides = cells[:, None, :2], cells[:, None, 2]
    starts, stops = batch.boxes[:, None].split(2, -1)
    sizes, offsets = stops - starts, (centers - (starts + stops) / 2).abs()
    sides = sizes.amax(-1)
    # (B, A, K). The size ranges of the levels overlap.
    in_range = (sides > torch.where(strides > STRIDES[0], 2.6 * strides, 6.0)) & (
        (sides < 6.6 * strides) | (strides == STRIDES[-1])
    )
    radii = (0.25 * sizes).clamp(0.75 * strides[..., None], 1.5 * strides[..., None])
    distances = (offsets / radii).amax(-1)
    nearest, matches = torch.where(in_range, distances, torch.inf).min(2)
    positive = nearest <= 1
    targets = batch.boxes.gather(1, matches[..., None].expand(-1, -1, 4))
    iou, giou = _compute_overlaps(output.boxes, targets)

    ignored = batch.ignored_boxes[:, None]
    is_ignored = ((centers > ignored[..., :2]) & (centers < ignored[..., 2:])).all(-1).any(-1)
    quality = iou.detach() * positive
    focal = F.binary_cross_entropy_with_logits(output.logits, quality, reduction="none")
    focal = focal * (output.logits.sigmoid() - quality).square() * (positive | ~is_ignored)
    faces = F.binary_cross_entropy_with_logits(
        output.face_logits, batch.face_masks.float(), reduction="none"
    )
    return {
        "score": 2 * focal.sum() / positive.sum().clamp_min(1),
        "box": 2 * _average(1 - giou, positive),
        "face": 3 * _average(faces.mean((1, 2)), batch.has_faces),
    }


class CropLosses(nn.Module):
    """The crop network's losses, with two heads that exist only to enrich the embedding.

    One classifies gestures beyond the built-in ones; labels compete only with those of the same
    ``prefix/``. The other regresses the keypoints.
    """

    def __init__(self, gesture_names: list[str]) -> None:
        super().__init__()
        self.extra_count = len(gesture_names) - len(GESTURES)
        self.heads = nn.Linear(EMBEDDING_SIZE, self.extra_count + 2 * KEYPOINT_COUNT)
        prefixes = [name.rpartition("/")[0] for name in gesture_names]
        rivals = torch.tensor([[first == second for second in prefixes] for first in prefixes])
        self.register_buffer("rivals", rivals)

    def forward(self, output: CropOutput, batch: CropBatch) -> dict[str, Tensor]:
        count = len(batch.masks)
        is_hand = torch.arange(len(batch.images), device=batch.images.device) < count
        hand = F.binary_cross_entropy_with_logits(output.hand_logits, 0.005 + 0.99 * is_hand)
        output = CropOutput(*(field[:count] for field in output))

        logits = F.interpolate(output.mask_logits[:, None], scale_factor=2.0, mode="bilinear")[:, 0]
        entropy = F.binary_cross_entropy_with_logits(logits, batch.masks, reduction="none")
        soft_iou = _compute_mask_iou(logits.sigmoid(), batch.masks)
        iou = _compute_mask_iou((logits > 0).float(), (batch.masks > 0.5).float())
        iou_error = F.binary_cross_entropy_with_logits(output.iou_logits, iou, reduction="none")

        extra_logits, regressed = self.heads(output.embeddings).tensor_split([self.extra_count], 1)
        has_keypoints, keypoints = batch.keypoints[:, 0, 0].isfinite(), batch.keypoints.nan_to_num()
        keypoint_error = (output.keypoints - keypoints).abs().mean((1, 2))
        pose_error = (0.5 + 0.1 * regressed.view_as(keypoints) - keypoints).abs().mean((1, 2))
        handedness = F.binary_cross_entropy_with_logits(
            output.handedness_logits, batch.handedness.nan_to_num(), reduction="none"
        )

        labels = batch.gestures.clamp_min(0)
        rivals = self.rivals[labels]
        scores = torch.cat([output.gesture_logits, extra_logits], 1).masked_fill(~rivals, -1e4)
        smoothed = (0.08 * rivals / rivals.sum(1, keepdim=True)).scatter_add(
            1, labels[:, None], torch.full_like(scores[:, :1], 0.92)
        )
        gesture = -(smoothed * scores.log_softmax(1)).sum(1)
        return {
            "hand": 1.5 * hand,
            "mask": 4 * _average(entropy.mean((1, 2)), batch.has_mask),
            "soft_iou": 3 * _average(1 - soft_iou, batch.has_mask),
            "iou": 2 * _average(iou_error, batch.has_mask),
            "keypoints": 15 * _average(keypoint_error, has_keypoints),
            "pose": 6 * _average(pose_error, has_keypoints),
            "handedness": 0.6 * _average(handedness, batch.handedness.isfinite()),
            "gesture": 0.5 * _average(gesture, batch.gestures >= 0),
        }


def _average(values: Tensor, selected: Tensor) -> Tensor:
    return (values * selected).sum() / selected.sum().clamp_min(1)


def _compute_mask_iou(first: Tensor, second: Tensor) -> Tensor:
    intersection = (first * second).sum((1, 2))
    return intersection / ((first + second).sum((1, 2)) - intersection).clamp_min(1)


def _compute_overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Return the IoU and the generalized IoU of paired boxes."""

    def compute_area(starts: Tensor, stops: Tensor) -> Tensor:
        return torch.mul(*(stops - starts).clamp_min(0).unbind(-1))

    (start1, stop1), (start2, stop2) = first.split(2, -1), second.split(2, -1)
    intersection = compute_area(start1.maximum(start2), stop1.minimum(stop2))
    union = compute_area(start1, stop1) + compute_area(start2, stop2) - intersection + 1e-3
    enclosing = compute_area(start1.minimum(start2), stop1.maximum(stop2)) + 1e-3
    return intersection / union, intersection / union - 1 + union / enclosing
