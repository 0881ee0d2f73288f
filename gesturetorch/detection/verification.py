"""The second stage of detection: the crop network verifies and describes each candidate."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.detection.execution import run_network
from gesturetorch.detection.networks import (
    CROP_SCALE,
    CROP_SIZE,
    PADDING_VALUE,
    CropNetwork,
    CropOutput,
)
from gesturetorch.ops.boxes import box_area, box_intersection, box_iou, mask_boxes
from gesturetorch.ops.resample import PackedImages

# A likely hand is cropped again if its crop has a lower IoU with the crop around its mask.
_RECROP_IOU, _RECROP_LOGIT = 0.78, -2.0
# A box is a duplicate if it shares this fraction of the smaller one's area with a better box.
_DUPLICATE_FRACTION = 0.7


class Verification(NamedTuple):
    """The crop network's ``output`` on ``crop_boxes``, and the ``boxes`` around its masks."""

    output: CropOutput
    crop_boxes: Tensor
    boxes: Tensor


def verify_boxes(
    network: CropNetwork, images: PackedImages, image_indices: Tensor, boxes: Tensor
) -> Verification:
    """Run ``network`` around ``(N, 4)`` boxes, and again where the mask shows a poor crop."""
    first = describe_boxes(network, images, image_indices, boxes)
    better = _compute_crop_boxes(first.boxes)
    iou = box_iou(first.crop_boxes[:, None], better[:, None]).flatten()
    likely = (first.output.hand_logits > _RECROP_LOGIT) & (box_area(first.boxes) > 0)
    rows = ((iou < _RECROP_IOU) & likely).nonzero()[:, 0]
    if len(rows):
        second = describe_boxes(network, images, image_indices[rows], first.boxes[rows])
        for old, new in zip(
            (*first.output, *first[1:]), (*second.output, *second[1:]), strict=True
        ):
            old[rows] = new
    return first


def describe_boxes(
    network: CropNetwork, images: PackedImages, image_indices: Tensor, boxes: Tensor
) -> Verification:
    """Run ``network`` once around ``(N, 4)`` boxes. An empty mask gets an empty box."""
    crop_boxes = _compute_crop_boxes(boxes)
    size = (CROP_SIZE, CROP_SIZE)
    crops = images.crop_and_resize(image_indices, crop_boxes, size, int(PADDING_VALUE))
    output = run_network(network, crops)
    masks = F.interpolate(output.mask_logits[:, None], size, mode="bilinear")[:, 0] > 0
    pixel_sizes = (crop_boxes[:, 2:3] - crop_boxes[:, :1]) / CROP_SIZE
    corners = mask_boxes(masks) * pixel_sizes + crop_boxes[:, :2].repeat(1, 2)
    limits = images.layout[image_indices, :2].repeat(1, 2)
    return Verification(output, crop_boxes, corners.clamp_min(0).minimum(limits))


def find_duplicates(boxes: Tensor) -> Tensor:
    """Flag each of ``(B, K, 4)`` boxes, best first, that mostly coincides with a better one."""
    areas = box_area(boxes)
    smaller = areas[:, :, None].minimum(areas[:, None])
    return (box_intersection(boxes, boxes) > _DUPLICATE_FRACTION * smaller).triu_(1).any(1)


def _compute_crop_boxes(boxes: Tensor) -> Tensor:
    starts, stops = boxes.split(2, 1)
    radii = (stops - starts).amax(1, keepdim=True).clamp_min(1) * (CROP_SCALE / 2)
    centers = (starts + stops) / 2
    return torch.cat([centers - radii, centers + radii], 1)
