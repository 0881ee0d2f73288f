"""The first stage of detection: candidate boxes from whole images."""

from collections import defaultdict
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.detection.execution import run_network
from gesturetorch.detection.networks import IMAGE_SIZE, STRIDES, ProposalNetwork
from gesturetorch.ops.boxes import box_iou
from gesturetorch.ops.resample import PackedImages

#: The most candidates of one image, and so the most hands.
MAX_PROPOSALS = 24
_CANDIDATE_CELLS, _MAX_IOU = 192, 0.4
_MIN_INPUT_SIZE, _MAX_ENLARGEMENT = 128, 1.25
# A large image is searched for small hands too, at a fraction of its size within these limits.
_FINE_FRACTION, _MIN_FINE_SIZE, _MAX_FINE_SIZE = 0.5, 640, 1280
# The fine search keeps the boxes that are shorter than this in the coarse input's pixels.
_MAX_FINE_HAND = 28
_FACE_MAP_SIZE = (40, 40)


class Proposals(NamedTuple):
    """Candidates for ``B`` images.

    Attributes:
        logits: ``(B, MAX_PROPOSALS)``, best first; ``-inf`` in unused slots.
        boxes: ``(B, MAX_PROPOSALS, 4)`` in image pixels.
        face_logits: ``(B, 40, 40)`` maps that each cover a whole image.
    """

    logits: Tensor
    boxes: Tensor
    face_logits: Tensor


def propose_boxes(network: ProposalNetwork, images: PackedImages) -> Proposals:
    """Run ``network`` once for each distinct input size."""
    groups = defaultdict(list)
    image_sizes = images.sizes
    input_sizes = {size: choose_input_sizes(*size) for size in set(image_sizes)}
    for index, image_size in enumerate(image_sizes):
        for level, size in enumerate(input_sizes[image_size]):
            groups[level, size].append(index)

    count, device = len(image_sizes), images.pixels.device
    zeros = torch.zeros((), dtype=torch.float32, device=device)
    logits = zeros.new_full((count, 2, MAX_PROPOSALS), -torch.inf)
    boxes = zeros.new_zeros(count, 2, MAX_PROPOSALS, 4)
    faces = zeros.new_zeros(count, *_FACE_MAP_SIZE)
    for (level, size), members in groups.items():
        indices = torch.tensor(members, device="cpu").to(device, non_blocking=True)
        extents = images.layout[indices, :2].float()
        output = run_network(network, images.crop_and_resize(indices, F.pad(extents, (2, 0)), size))
        cell_logits = output.logits
        if level:
            sides = (output.boxes[..., 2:] - output.boxes[..., :2]).amax(2)
            too_large = sides > _MAX_FINE_HAND * max(size) / IMAGE_SIZE
            cell_logits = cell_logits.masked_fill(too_large, -torch.inf)
        else:
            faces[indices] = F.interpolate(
                output.face_logits[:, None], _FACE_MAP_SIZE, mode="bilinear"
            )[:, 0]
        logits[indices, level], selected = select_proposals(
            cell_logits, output.boxes, MAX_PROPOSALS
        )
        scales = torch.stack([extents[:, 0] / size[1], extents[:, 1] / size[0]] * 2, 1)
        boxes[indices, level] = selected * scales[:, None]
    return Proposals(
        *select_proposals(logits.flatten(1), boxes.flatten(1, 2), MAX_PROPOSALS), faces
    )


def choose_input_sizes(height: int, width: int) -> list[tuple[int, int]]:
    """Return the network's input sizes for an image: one, two if it is large, none if empty."""
    longer, unit = max(height, width), STRIDES[-1]
    if not height * width:
        return []
    sides: list[float] = [min(max(_MAX_ENLARGEMENT * longer, _MIN_INPUT_SIZE), IMAGE_SIZE)]
    if _FINE_FRACTION * longer > _MIN_FINE_SIZE:
        sides.append(min(_FINE_FRACTION * longer, _MAX_FINE_SIZE))

    def round_length(length: float) -> int:
        return max(round(length / unit), 2) * unit

    return [(round_length(height * x / longer), round_length(width * x / longer)) for x in sides]


def select_proposals(logits: Tensor, boxes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Select the best ``count`` boxes of each image that no better box overlaps.

    This is Fast NMS (Bolya and others, 2019), which has static shapes and no loop.

    Args:
        logits: ``(B, A)``.
        boxes: ``(B, A, 4)``.

    Returns:
        ``(B, count)`` logits, best first and ``-inf`` where too few boxes remain, and their boxes.
    """
    logits, cells = logits.topk(min(_CANDIDATE_CELLS, logits.shape[1]))
    boxes = boxes.take_along_dim(cells[..., None], 1)
    suppressed = box_iou(boxes, boxes).triu_(1).amax(1) > _MAX_IOU
    logits, kept = logits.masked_fill(suppressed, -torch.inf).topk(count)
    return logits, boxes.take_along_dim(kept[..., None], 1)
