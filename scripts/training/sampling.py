"""Draw augmented batches of scenes and of crops. Every shape is static, for a CUDA graph."""

from typing import NamedTuple

import torch
from augmentation import (
    augment_colors,
    build_matrices,
    draw_flags,
    draw_indices,
    draw_log_uniform,
    draw_orientations,
    draw_uniform,
    enclose_points,
    project_points,
)
from dataset import MAX_HANDS, HandDataset
from mining import Negatives
from torch import Tensor

from gesturetorch.detection.networks import CROP_SIZE, IMAGE_SIZE, PADDING_VALUE
from gesturetorch.ops.boxes import box_area, box_intersection

_PASTES_PER_SCENE = 2
_NEGATIVE_FRACTION = 0.25


class SceneBatch(NamedTuple):
    """Scenes with ``(B, K, 4)`` boxes in output pixels. An unused box is empty."""

    images: Tensor
    boxes: Tensor
    ignored_boxes: Tensor
    face_masks: Tensor
    has_faces: Tensor
    image_indices: Tensor
    matrices: Tensor


class CropBatch(NamedTuple):
    """Crops, of which the first ``len(masks)`` show a hand. Unknown labels are NaN or -1."""

    images: Tensor
    masks: Tensor
    has_mask: Tensor
    keypoints: Tensor
    handedness: Tensor
    gestures: Tensor


def sample_scenes(data: HandDataset, negatives: Negatives, count: int, size: int) -> SceneBatch:
    """Draw scenes at about the detector's scale or as close-ups, and paste hands into them."""
    indices = draw_indices(
        data.weights * torch.where(data.cropped, 0.06 * (data.sizes.amax(1) > 60), 1.0), count
    )
    sizes, valid = data.sizes[indices], data.valid[indices]
    slots = (draw_uniform(indices, 0.1, 1, MAX_HANDS) * valid).argmax(1)
    centers, sides = _measure_boxes(data.boxes[indices, slots])
    has_hand, cropped = valid.any(1), data.cropped[indices]
    close_up = cropped | has_hand & (sides > 70) & draw_flags(indices, 0.25)
    # Image pixels for each output pixel. Hand-free images get close-ups too.
    zoom = draw_log_uniform(indices, 0.6, 1.7)
    zoom = zoom * torch.where(~has_hand & draw_flags(indices, 0.2), 2.2, 1.0)
    steps = torch.where(
        close_up,
        sides / draw_uniform(indices, 0.5 * size, 1.2 * size),
        sizes.amax(1) / IMAGE_SIZE / zoom,
    )
    slack = (sizes - size * steps[:, None]).abs() + 16 * steps[:, None]
    sources = sizes / 2 + draw_uniform(indices, -0.5, 0.5, 2) * slack
    reach = (size * steps - sides).abs()[:, None] / 2
    near_hand = sources.clamp(centers - reach, centers + reach)
    sources = torch.where(
        (close_up | has_hand & draw_flags(indices, 0.8))[:, None], near_hand, sources
    )
    linear = draw_orientations(indices)[0] * steps.view(-1, 1, 1)
    matrices = build_matrices(linear, sources, size / 2)
    images, _, points = data.warp_images(indices, slots, matrices, size)
    images = torch.where(_is_inside(points, 0, sizes), images, PADDING_VALUE)
    boxes = enclose_points(project_points(matrices, data.hulls[indices])) * valid[..., None]
    for _ in range(_PASTES_PER_SCENE):
        images, boxes = _paste_patch(data, negatives, images, boxes)

    # A hand that is mostly out of view is neither a positive nor a negative.
    visible = boxes.clamp(0, size)
    in_view = (box_area(visible) > 0.4 * box_area(boxes))[..., None]
    unlabelled = negatives.unlabelled_hands[indices].unflatten(2, (2, 2))
    corners = torch.cat(
        [unlabelled, torch.stack([unlabelled[..., 0], unlabelled[..., 1].flip(2)], 3)], 2
    )
    ignored = torch.cat([visible * ~in_view, enclose_points(project_points(matrices, corners))], 1)
    faces = data.faces[indices, None, None]
    offsets = 2 * points[:, 4::8, 4::8, None] - faces[..., :2] - faces[..., 2:]
    radii = (offsets / (faces[..., 2:] - faces[..., :2]).clamp_min(1e-3)).square().sum(-1)
    return SceneBatch(
        augment_colors(images),
        visible * in_view,
        ignored,
        radii.amin(-1) < 1.2,
        data.has_faces[indices],
        indices,
        matrices,
    )


def _paste_patch(
    data: HandDataset, negatives: Negatives, images: Tensor, boxes: Tensor
) -> tuple[Tensor, Tensor]:
    """Paste a hand by its mask or its box, or the box of something else, clear of ``boxes``."""
    count, size = len(images), images.shape[-1]
    preference = torch.where(data.cropped, 4.0, 1.0) * data.weights
    sharp = data.has_mask & (_measure_boxes(data.boxes)[1] > 48)
    indices, slots = _draw_hands(sharp * preference[:, None] + 1e-6 * data.valid, count)
    negative_indices, negative_boxes = negatives.draw_boxes(count)
    is_hand = draw_flags(images, 0.72)
    source_boxes = torch.where(is_hand[:, None], data.boxes[indices, slots], negative_boxes)
    centers, sides = _measure_boxes(source_boxes)
    steps = sides / draw_log_uniform(images, 18, size / 2)
    linear = draw_orientations(images)[0] * steps.view(-1, 1, 1)
    targets = draw_uniform(images, 0.1, 0.9, 2) * size
    matrices = build_matrices(linear, centers, targets)
    patches, masks, points = data.warp_images(
        torch.where(is_hand, indices, negative_indices), slots, matrices, size
    )
    pasted = enclose_points(project_points(matrices, data.hulls[indices, slots]))
    radii = (0.6 * sides / steps)[:, None]
    extent = torch.cat([targets - radii, targets + radii], 1)[:, None]
    smaller = box_area(boxes).minimum(box_area(extent))
    enabled = draw_flags(images, 0.5) & (
        box_intersection(extent, boxes)[:, 0] <= 0.2 * smaller
    ).all(1)
    by_mask = is_hand & data.has_mask[indices, slots] & draw_flags(images, 0.7)
    alpha = _is_inside(points, source_boxes[:, :2], source_boxes[:, 2:]) * torch.where(
        by_mask.view(-1, 1, 1, 1), masks, 1.0
    )
    images = images.lerp(patches, alpha * enabled.view(-1, 1, 1, 1))
    return images, torch.cat([boxes, (pasted * (enabled & is_hand)[:, None])[:, None]], 1)


def sample_crops(data: HandDataset, negatives: Negatives, count: int) -> CropBatch:
    """Draw crops around hands and around hard negatives, some of them on another background."""
    hand_count = count - round(count * _NEGATIVE_FRACTION)
    resolution = (_measure_boxes(data.boxes)[1] / 36).clamp(0.1, 1)
    frequencies = data.valid * resolution * data.weights[:, None]
    frequencies = frequencies * torch.where(data.has_mask, 1 + 1.5 * data.cropped[:, None], 0.2)
    hand_indices, hand_slots = _draw_hands(frequencies, hand_count)
    negative_indices, negative_boxes = negatives.draw_boxes(count - hand_count)
    indices = torch.cat([hand_indices, negative_indices])
    slots = torch.cat([hand_slots, torch.zeros_like(negative_indices)])
    is_hand = torch.arange(count, device=indices.device) < hand_count
    boxes = torch.cat([data.boxes[hand_indices, hand_slots], negative_boxes])

    # The crop is centered on the box of the rotated hand, as a proposal would be.
    linear, flipped, upright = draw_orientations(indices)
    rotation = build_matrices(linear, torch.zeros_like(boxes[:, :2]), 0.0)
    rotated = enclose_points(project_points(rotation, data.hulls[indices, slots]))
    centers, sides = _measure_boxes(torch.where(is_hand[:, None], rotated, boxes))
    centers = torch.where(is_hand[:, None], (linear * centers[:, None]).sum(2), centers)
    jitter = torch.where(draw_flags(indices, 0.25), 2.0, 1.0)
    steps = sides * 1.42 * draw_log_uniform(indices, 0.87, 1.15) ** jitter / CROP_SIZE
    targets = CROP_SIZE * (0.5 + draw_uniform(indices, -0.06, 0.06, 2) * jitter[:, None])
    matrices = build_matrices(linear * steps.view(-1, 1, 1), centers, targets)
    images, masks, points = data.warp_images(indices, slots, matrices, CROP_SIZE)

    # Tight crops have no surroundings. Other images lose theirs at times, so a seam is no cue.
    cropped, has_mask = data.cropped[indices], data.has_mask[indices, slots] & is_hand
    trimmed = ~cropped & draw_flags(indices, 0.15) | ~is_hand & draw_flags(indices, 0.2)
    margins = draw_uniform(indices, 0, 0.1, 4) * sides[:, None]
    starts = torch.where(trimmed[:, None], boxes[:, :2] - margins[:, :2], 0).clamp_min(0)
    stops = torch.where(trimmed[:, None], boxes[:, 2:] + margins[:, 2:], torch.inf)
    inside = _is_inside(points, starts, stops.minimum(data.sizes[indices]))
    masks = masks * inside
    by_mask = has_mask & (draw_uniform(indices) < torch.where(cropped, 0.35, 0.12))
    on_scene = by_mask | (cropped | trimmed) & draw_flags(indices, 0.55)
    backgrounds = torch.where(
        on_scene.view(-1, 1, 1, 1), _sample_backgrounds(data, negatives, count), PADDING_VALUE
    )
    images = backgrounds.lerp(images, torch.where(by_mask.view(-1, 1, 1, 1), masks, inside))

    handedness = data.handedness[indices, slots]
    labels = (
        masks[:, 0],
        has_mask,
        project_points(matrices, data.keypoints[indices, slots]) / CROP_SIZE,
        torch.where(flipped, 1 - handedness, handedness),
        # A rotation turns one gesture into another, such as "like" into "dislike".
        torch.where(upright, data.gestures[indices, slots], -1),
    )
    return CropBatch(augment_colors(images), *(label[:hand_count] for label in labels))


def _sample_backgrounds(data: HandDataset, negatives: Negatives, count: int) -> Tensor:
    indices, boxes = negatives.draw_boxes(count)
    centers, sides = _measure_boxes(boxes)
    steps = sides.clamp_min(48) * draw_uniform(indices, 1, 1.6) / CROP_SIZE
    linear = draw_orientations(indices)[0] * steps.view(-1, 1, 1)
    matrices = build_matrices(linear, centers, CROP_SIZE * draw_uniform(indices, 0.2, 0.8, 2))
    return data.warp_images(indices, torch.zeros_like(indices), matrices, CROP_SIZE)[0]


def _draw_hands(weights: Tensor, count: int) -> tuple[Tensor, Tensor]:
    drawn = draw_indices(weights, count)
    return drawn // MAX_HANDS, drawn % MAX_HANDS


def _measure_boxes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centers of ``boxes``, and their longer sides."""
    starts, stops = boxes.split(2, -1)
    return (starts + stops) / 2, (stops - starts).amax(-1).clamp_min(1)


def _is_inside(points: Tensor, starts: Tensor | float, stops: Tensor) -> Tensor:
    """Return ``(B, 1, H, W)`` flags for ``(B, H, W, 2)`` points within ``(B, 2)`` corners."""
    starts = starts + torch.zeros_like(stops)
    inside = (points >= starts[:, None, None]) & (points <= stops[:, None, None])
    return (inside[..., 0] & inside[..., 1])[:, None]
