"""The proposal network, which sees a whole image, and the crop network, which sees one hand.

Both take float RGB in 0–255, with sides that are multiples of 32.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.detection.backbone import FEATURE_CHANNELS, Backbone, ConvBlock

#: The classes of the gesture head. ``"none"`` is a hand at rest.
GESTURES = (
    *("call", "dislike", "fist", "like", "mute", "ok", "one", "palm", "peace", "rock"),
    *("stop", "stop_inverted", "none"),
)
KEYPOINT_COUNT = 21
EMBEDDING_SIZE = 256
#: The strides of the proposal network's output levels.
STRIDES = (8, 16, 32)
#: The longer side of the proposal network's input, in pixels.
IMAGE_SIZE = 320
#: The side of the crop network's input in pixels, and its extent in sides of the hand's box.
CROP_SIZE, CROP_SCALE = 96, 1.4
#: The pixel value outside an image. Normalization maps it to zero.
PADDING_VALUE = 114.0
_PIXEL_STD = 58.0
_PYRAMID_CHANNELS = 64


class ProposalOutput(NamedTuple):
    """Dense predictions for the ``A`` cells of all levels.

    Attributes:
        logits: ``(B, A)``. The sigmoid estimates the IoU of the cell's box with a hand.
        boxes: ``(B, A, 4)`` in input pixels.
        face_logits: ``(B, H / 8, W / 8)``, positive on faces.
    """

    logits: Tensor
    boxes: Tensor
    face_logits: Tensor


class CropOutput(NamedTuple):
    """Predictions for the hand at the center of each of ``N`` crops.

    Attributes:
        mask_logits: ``(N, H / 2, W / 2)``.
        keypoints: ``(N, 21, 2)`` ``x, y`` as fractions of the crop.
        hand_logits: ``(N,)``, positive if the crop is centered on a hand.
        iou_logits: ``(N,)``. The sigmoid estimates the IoU of the predicted mask.
        handedness_logits: ``(N,)``, positive for a right hand.
        gesture_logits: ``(N, 13)``, in the order of :data:`GESTURES`.
        embeddings: ``(N, 256)``.
    """

    mask_logits: Tensor
    keypoints: Tensor
    hand_logits: Tensor
    iou_logits: Tensor
    handedness_logits: Tensor
    gesture_logits: Tensor
    embeddings: Tensor


def build_cells(height: int, width: int, device: torch.device) -> Tensor:
    """Return the ``(A, 3)`` center ``x``, ``y`` and stride of each cell of a proposal output."""
    levels = []
    for stride in STRIDES:
        ys, xs = (torch.arange(stride / 2, size, stride, device=device) for size in (height, width))
        ys, xs = torch.meshgrid(ys, xs, indexing="ij")
        levels.append(torch.stack([xs, ys, torch.full_like(xs, stride)], -1).flatten(0, 1))
    return torch.cat(levels).float()


class ProposalNetwork(nn.Module):
    """An anchor-free detector on a three-level feature pyramid."""

    def __init__(self) -> None:
        super().__init__()
        width = _PYRAMID_CHANNELS
        self.backbone = Backbone()
        self.laterals = nn.ModuleList(ConvBlock(c, width, relu=False) for c in FEATURE_CHANNELS[1:])
        self.mergers = nn.ModuleList(ConvBlock(width, width, 3) for _ in STRIDES)
        self.heads = nn.ModuleList(
            nn.Sequential(
                ConvBlock(width, width, 3, groups=width, relu=False),
                ConvBlock(width, width),
                nn.Conv2d(width, 5, 1),
            )
            for _ in STRIDES
        )
        self.face_head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> ProposalOutput:
        features = self.backbone(_normalize_pixels(images))[1:]
        outputs: list[Tensor] = []
        for level in reversed(range(len(STRIDES))):
            lateral = self.laterals[level](features[level])
            merged: Tensor = self.mergers[level](
                lateral + _upsample2x(merged) if outputs else lateral  # noqa: F821
            )
            outputs.insert(0, self.heads[level](merged).flatten(2))
        logits, offsets, log_sizes = torch.cat(outputs, 2).mT.float().split([1, 2, 2], 2)
        cells = build_cells(images.shape[2], images.shape[3], images.device)
        centers = cells[:, :2] + offsets * cells[:, 2:]
        half_sizes = log_sizes.clamp_max(4).exp() * (2 * cells[:, 2:])
        boxes = torch.cat([centers - half_sizes, centers + half_sizes], 2)
        return ProposalOutput(logits[..., 0], boxes, self.face_head(merged)[:, 0].float())


class CropNetwork(nn.Module):
    """Verifies a proposal, and predicts its mask, keypoints, handedness and gesture."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = Backbone()
        self.expansion = ConvBlock(128, 640)
        self.embedding = ConvBlock(640, EMBEDDING_SIZE, relu=False)
        self.classifier = nn.Linear(EMBEDDING_SIZE, 3 + len(GESTURES))
        self.context = nn.Conv2d(EMBEDDING_SIZE, 128, 1)
        self.laterals = nn.ModuleList(ConvBlock(c, c, relu=False) for c in FEATURE_CHANNELS[:3])
        self.decoder32 = ConvBlock(128, 96, 3)
        self.decoder16 = nn.Sequential(ConvBlock(96, 96, 3), ConvBlock(96, 64))
        self.decoder8 = ConvBlock(64, 64, 3)
        self.reduction = ConvBlock(64, 32)
        self.decoder4 = ConvBlock(32, 32, 3)
        self.keypoint_head = nn.Conv2d(64, KEYPOINT_COUNT, 1)
        self.mask_head = nn.Conv2d(32, 4, 3, padding=1)

    def forward(self, crops: Tensor) -> CropOutput:
        stride4, stride8, stride16, stride32 = self.backbone(_normalize_pixels(crops))
        embeddings = self.embedding(self.expansion(stride32).mean((2, 3), keepdim=True))
        features = self.decoder32(stride32 + self.context(embeddings))
        features = self.decoder16(_upsample2x(features) + self.laterals[2](stride16))
        features = self.decoder8(_upsample2x(features) + self.laterals[1](stride8))
        keypoints = _compute_soft_argmax(self.keypoint_head(features).float())
        features = self.decoder4(_upsample2x(self.reduction(features)) + self.laterals[0](stride4))
        masks = F.pixel_shuffle(self.mask_head(features), 2)[:, 0].float()
        embeddings = embeddings.flatten(1)
        logits = self.classifier(embeddings).float()
        hand, iou, handedness = logits[:, :3].unbind(1)
        return CropOutput(
            masks, keypoints, hand, iou, handedness, logits[:, 3:], embeddings.float()
        )


class HandNetworks(nn.Module):
    """Everything that a weights file holds.

    Attributes:
        calibration: Coefficients of the proposal logit, the hand logit, the IoU logit and 1.
            The sigmoid of their sum is a detection's score.
    """

    calibration: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.proposal = ProposalNetwork()
        self.crop = CropNetwork()
        self.register_buffer("calibration", torch.tensor([1.0, 0.5, 0.0, 0.0]))


def _normalize_pixels(images: Tensor) -> Tensor:
    return ((images - PADDING_VALUE) / _PIXEL_STD).contiguous(memory_format=torch.channels_last)


def _upsample2x(features: Tensor) -> Tensor:
    return F.interpolate(features, scale_factor=2.0, mode="nearest").to(features.dtype)


def _compute_soft_argmax(heatmaps: Tensor) -> Tensor:
    """Return the ``(N, K, 2)`` expected ``x, y`` under the softmax of square heatmaps."""
    side = heatmaps.shape[-1]
    weights = heatmaps.flatten(2).softmax(2).unflatten(2, (side, side))
    centers = (torch.arange(side, dtype=heatmaps.dtype, device=heatmaps.device) + 0.5) / side
    return (torch.stack([weights.sum(2), weights.sum(3)], 2) * centers).sum(3)
