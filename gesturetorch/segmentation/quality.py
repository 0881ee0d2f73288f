"""Estimate the IoU of hand masks with the true masks, which are unknown."""

from functools import partial

import torch
from torch import Tensor

from gesturetorch.detection.detector import BYTES_PER_PIXEL, MIN_PIXELS, HandDetector
from gesturetorch.ops.checks import check_masks
from gesturetorch.ops.resample import PackedImages
from gesturetorch.ops.stacks import ImageBatch, Images, Stack
from gesturetorch.segmentation.hands import FOREARM_VALUE, HandOptions, segment_packed


def mask_quality(images: Images, masks: Images, detector: HandDetector | None = None) -> Tensor:
    """Score hand masks from any source, so that the worst can be reviewed first.

    The score is a mask's IoU with the detected hands, times the expected IoU of those. Pixels on
    the forearms count neither way, so a mask may include them or not.

    Args:
        images: RGB, as ``(B, 3, H, W)``, ``(3, H, W)`` or a list of any sizes.
        masks: ``bool``, arranged like the images.
        detector: As in :func:`segment_hands`.

    Returns:
        ``(B,)`` scores in 0–1; 0 for an empty mask, and where no hand is detected.
    """
    for mask in masks if isinstance(masks, list | tuple) else [masks]:
        check_masks(mask)
    batch = ImageBatch(images, seeds=masks)
    if not len(batch):
        return torch.zeros(0, device=batch.device)
    with torch.no_grad():
        return batch.rows(partial(_score_stacks, detector=detector), BYTES_PER_PIXEL, MIN_PIXELS)


def _score_stacks(stacks: list[Stack], detector: HandDetector | None) -> list[Tensor]:
    packed = PackedImages.pack([stack.images for stack in stacks])
    found, canvas = segment_packed(packed, HandOptions(), True, detector)
    qualities = found.estimate_quality().split([len(stack) for stack in stacks])
    scores = []
    for stack, codes, quality in zip(stacks, packed.unpack_maps(canvas), qualities, strict=True):
        assert stack.seeds is not None
        masks, hands = stack.seeds.bool(), codes > FOREARM_VALUE
        union = (hands | masks & (codes == 0)).sum((1, 2)).clamp_min(1)
        scores.append(quality * (masks & hands).sum((1, 2)) / union)
    return scores
