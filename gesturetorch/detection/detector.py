"""Detect hands: propose boxes, verify them, score them and drop the duplicates."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gesturetorch.detection.backbone import ConvBlock
from gesturetorch.detection.detections import Detections
from gesturetorch.detection.proposals import MAX_PROPOSALS, propose_boxes
from gesturetorch.detection.verification import Verification, find_duplicates, verify_boxes
from gesturetorch.detection.weights import WeightsPath, get_weights_fingerprint, load_networks
from gesturetorch.ops.boxes import box_area
from gesturetorch.ops.checks import check_count
from gesturetorch.ops.resample import PackedImages
from gesturetorch.ops.stacks import ImageBatch, Images, Stack

#: On the validation split, under 3% of hand-free photos have a detection with this score.
DEFAULT_MIN_SCORE = 0.7
#: The working memory for each pixel, and the pixel count that a smaller image needs as much as.
BYTES_PER_PIXEL, MIN_PIXELS = 20, 400_000
# A weaker proposal is not verified, unless a score under the default one is asked for.
_MIN_PROPOSAL_LOGIT, _MIN_WEAK_PROPOSAL_LOGIT = -1.9, -3.0
# In square pixels. A smaller box has too few pixels to show a hand.
_MIN_HAND_AREA = 25


class BatchDetections(NamedTuple):
    """The hands of all the images of a batch, by image and then best first.

    Attributes:
        hands: Their rows. Its ``image_size`` has no meaning.
        image_indices: ``(N,)``, the image of each hand.
        face_logits: ``(B, h, w)`` maps that each cover a whole image, positive on faces.
    """

    hands: Detections
    image_indices: Tensor
    face_logits: Tensor

    def select_hands(self, selected: Tensor) -> "BatchDetections":
        """Keep the hands that the ``(N,)`` mask ``selected`` marks."""
        rows = selected.nonzero()[:, 0]
        return BatchDetections(self.hands[rows], self.image_indices[rows], self.face_logits)

    def compute_ranks(self) -> Tensor:
        """Return each hand's ``(N,)`` position among those of its image, from 0."""
        rows = torch.arange(len(self.hands), device=self.image_indices.device)
        return rows - torch.searchsorted(self.image_indices, self.image_indices)

    def estimate_quality(self) -> Tensor:
        """Return each image's ``(B,)`` expected mask IoU, weighted by box area; 0 with no hand."""
        areas = box_area(self.hands.boxes)
        terms = areas.new_zeros(len(self.face_logits), MAX_PROPOSALS, 2)
        weighted = self.hands.quality * self.hands.scores * areas
        terms[self.image_indices, self.compute_ranks()] = torch.stack([weighted, areas], 1)
        totals, weights = terms.sum(1).unbind(1)
        return totals / weights.clamp_min(1e-9)

    def split_images(self, sizes: list[tuple[int, int]]) -> list[Detections]:
        """Return the detections of each image, whose heights and widths are ``sizes``."""
        counts = self.image_indices.cpu().bincount(minlength=len(sizes)).tolist()
        columns = [tensor.split(counts) for tensor in self.hands.get_tensors().values()]
        return [Detections(*row) for row in zip(*columns, sizes, strict=True)]


class HandDetector(nn.Module):
    """The networks behind :func:`detect_hands`, frozen and with their normalization folded in.

    It must be on the device of its images. On CUDA, ``.half()`` makes it faster.

    Args:
        weights: A file from ``scripts/training``. By default, the weights in the package.

    Attributes:
        fingerprint: A hash of the weights file.
    """

    def __init__(self, weights: WeightsPath = None) -> None:
        super().__init__()
        self.fingerprint = get_weights_fingerprint(weights)
        with torch.inference_mode(False):
            networks = load_networks(weights)
            for module in list(networks.modules()):
                if isinstance(module, ConvBlock):
                    module.fold_norm()
            networks.requires_grad_(False).to(memory_format=torch.channels_last)
        self.networks = networks

    def forward(
        self, images: Images, min_score: float = DEFAULT_MIN_SCORE, max_hands: int | None = None
    ) -> Detections | list[Detections]:
        """Detect hands as :func:`detect_hands` does, with these weights."""
        return _detect_images(self, images, min_score, max_hands)

    def detect_batch(self, images: PackedImages, min_score: float) -> BatchDetections:
        """Detect the hands of validated ``images``."""
        device = self.networks.calibration.device
        if images.pixels.device != device:
            raise ValueError(
                f"the detector is on {device}, but the images need it on {images.pixels.device}; "
                "move it with detector.to(device)"
            )
        proposals = propose_boxes(self.networks.proposal, images)
        floor = _MIN_PROPOSAL_LOGIT if min_score >= DEFAULT_MIN_SCORE else _MIN_WEAK_PROPOSAL_LOGIT
        image_indices, slots = (proposals.logits > floor).nonzero().unbind(1)
        boxes = proposals.boxes[image_indices, slots]
        verified = verify_boxes(self.networks.crop, images, image_indices, boxes)
        evidence = collect_evidence(proposals.logits[image_indices, slots], verified)
        scores = (evidence * self.networks.calibration.float()).sum(1).sigmoid()

        # Each image's candidates are sorted and compared in its own row of slots.
        valid = (scores >= min_score) & (box_area(verified.boxes) >= _MIN_HAND_AREA)
        slot_scores = torch.full_like(proposals.logits, -1)
        slot_scores[image_indices, slots] = scores.where(valid, -1)
        slot_rows = torch.zeros_like(slot_scores, dtype=torch.int64)
        slot_rows[image_indices, slots] = torch.arange(len(slots), device=device)
        proposals.boxes[image_indices, slots] = verified.boxes
        slot_scores, order = slot_scores.sort(dim=1, descending=True, stable=True)
        duplicates = find_duplicates(proposals.boxes.take_along_dim(order[..., None], 1))
        kept = ((slot_scores >= 0) & ~duplicates).flatten().nonzero()[:, 0]
        rows = slot_rows.gather(1, order).flatten()[kept]
        hands = build_detections(verified, scores)[rows]
        return BatchDetections(hands, image_indices[rows], proposals.face_logits)


def collect_evidence(proposal_logits: Tensor, verified: Verification) -> Tensor:
    """Return the ``(N, 4)`` inputs of the score's calibration."""
    terms = proposal_logits, verified.output.hand_logits, verified.output.iou_logits
    return torch.stack([*terms, torch.ones_like(proposal_logits)], 1)


def build_detections(verified: Verification, scores: Tensor) -> Detections:
    """Convert the crop network's output to image pixels and probabilities."""
    output, crop_boxes, boxes = verified
    starts, stops = crop_boxes[:, None].split(2, 2)
    return Detections(
        boxes=boxes,
        scores=scores,
        keypoints=starts.lerp(stops, output.keypoints),
        handedness=output.handedness_logits.sigmoid(),
        quality=output.iou_logits.sigmoid(),
        embeddings=output.embeddings,
        gesture_logits=output.gesture_logits,
        mask_logits=output.mask_logits,
        crop_boxes=crop_boxes,
        image_size=(0, 0),
    )


@cache
def get_default_detector(device: torch.device) -> HandDetector:
    """Return the shared detector with the shipped weights, in half precision on CUDA."""
    with torch.inference_mode(False):
        return HandDetector().to(device, torch.float16 if device.type == "cuda" else torch.float32)


def detect_hands(
    images: Images, min_score: float = DEFAULT_MIN_SCORE, max_hands: int | None = None
) -> Any:
    """Find the hands in images, with the weights in the package.

    Args:
        images: RGB, as ``(B, 3, H, W)``, ``(3, H, W)`` or a list of any sizes.
        min_score: The lowest score to keep, from 0 to 1.
        max_hands: The most hands to keep for each image. There are never more than 24.

    Returns:
        :class:`Detections` for one ``(3, H, W)`` image, and otherwise a list of them.

    Example:
        >>> len(detect_hands(torch.zeros(3, 48, 64)))
        0
    """
    return _detect_images(None, images, min_score, max_hands)


def _detect_images(
    detector: HandDetector | None, images: Images, min_score: float, max_hands: int | None
) -> Detections | list[Detections]:
    if not 0 <= min_score <= 1:
        raise ValueError(f"min_score must lie in 0–1, got {min_score}")
    if max_hands is not None:
        check_count(max_hands, "max_hands")

    def detect_stacks(stacks: list[Stack]) -> list[Detections]:
        packed = PackedImages.pack([stack.images for stack in stacks])
        model = detector or get_default_detector(packed.pixels.device)
        found = model.detect_batch(packed, min_score)
        if max_hands is not None:
            found = found.select_hands(found.compute_ranks() < max_hands)
        return found.split_images(packed.sizes)

    results = ImageBatch(images).map_images(detect_stacks, BYTES_PER_PIXEL, MIN_PIXELS)
    return results[0] if isinstance(images, Tensor) and images.ndim == 3 else results
