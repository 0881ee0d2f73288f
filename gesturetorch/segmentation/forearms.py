"""Grow hand masks along the bare forearm, by GrabCut in a cone behind the wrist."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.detection.detections import sample_logits
from gesturetorch.detection.detector import BatchDetections
from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.color import to_log_ratios_
from gesturetorch.ops.morphology import dilate
from gesturetorch.ops.resample import PackedImages
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.parts import touching
from gesturetorch.segmentation.pixel_cut import CoarseMasks
from gesturetorch.segmentation.rounds import Grid, both_sides, run_rounds

_GRID = 96
_OPTIONS = CutOptions(rounds=2, components=3, bits=6, smoothness=5, contrast=1.5, colour_limit=4)
# Lengths are in palms, from the wrist to the knuckles: the arm's, and the cone's half width at
# the wrist and its growth. The cone is wide enough for a bent wrist or elbow.
_ARM_LENGTH, _CONE_WIDTH, _CONE_SLOPE = 4.5, 0.8, 2.0
# The nats against a cell for each palm along and across the arm's axis, and outside the cone.
_ALONG_COST, _ACROSS_COST, _OUTSIDE_COST = 0.2, 0.65, 4.0
# The spread of ln R/G and ln G/B around the hand's, and their rise for each nat of shade.
_REDNESS_STD, _YELLOWNESS_STD, _SHADE_SHIFT = 0.08, 0.1, 0.2
# Log brightness relative to the hand's, outside which a cell is unlikely to be its arm.
_MIN_LEVEL, _MAX_LEVEL = -1.8, 0.4
_MIN_SKIN_NATS, _MAX_SKIN_NATS, _SKIN_WEIGHT = -4.0, 1.7, 0.5
_FACE_LOGIT = -1.5
# Beyond the logit at which the last cut fixes a pixel, so that only the outline can move.
_COARSE_LOGIT = 7.0
# Added to each level before the logarithm, so that noise in the dark has no hue.
_BLACK_LEVEL = 6.0


def find_forearms(images: PackedImages, found: BatchDetections) -> CoarseMasks:
    """Return the mask of each hand with its forearm. It has no part of a face."""
    hands, image_indices = found.hands, found.image_indices
    wrists = hands.keypoints[:, 0]
    axes = wrists - hands.keypoints[:, 5::4].mean(1)
    # A palm that points at the camera looks short, so the box gives a lower bound.
    palms = axes.norm(dim=1).maximum(0.45 * (hands.boxes[:, 2:] - hands.boxes[:, :2]).amax(1))
    axes, palms = F.normalize(axes, dim=1), palms[:, None]
    extents = images.layout[image_indices, :2].float()
    centers, radii = wrists + axes * palms * (_ARM_LENGTH / 2 - 0.5), palms * (_ARM_LENGTH / 2 + 1)
    starts = (centers - radii).minimum(hands.crop_boxes[:, :2]).clamp_min(0)
    stops = (centers + radii).maximum(hands.crop_boxes[:, 2:]).minimum(extents)
    regions = torch.cat([starts, stops], 1)

    fractions = (torch.arange(_GRID, device=regions.device).float() + 0.5) / _GRID
    xs, ys = starts[..., None].lerp(stops[..., None], fractions).unbind(1)
    hand_logits = sample_logits(hands.mask_logits, hands.crop_boxes, xs, ys)
    face_logits = sample_logits(found.face_logits[image_indices], F.pad(extents, (2, 0)), xs, ys)
    dx, dy = ((xs - wrists[:, :1]) / palms)[:, None], ((ys - wrists[:, 1:]) / palms)[..., None]
    ax, ay = axes[..., None, None].unbind(1)
    along, across = dx * ax + dy * ay, (dy * ax - dx * ay).abs()
    in_cone = (along > -0.5) & (across < _CONE_WIDTH + _CONE_SLOPE * along.relu())
    in_cone &= (along.hypot(across) < _ARM_LENGTH) & ~dilate(face_logits > _FACE_LOGIT, 3)

    hand = hand_logits > 0
    pixels = images.crop_and_resize(image_indices, regions, (_GRID, _GRID))
    skin = _score_skin(pixels, hand_logits > 1)
    prior = -_ALONG_COST * along.relu() - _ACROSS_COST * across / (1 + 0.4 * along.relu())
    prior = torch.where(in_cone, prior.maximum(hand_logits), hand_logits.clamp_min(-_OUTSIDE_COST))
    seeds = (hand_logits > 4) * FOREGROUND + (~in_cone & (hand_logits < -8)) * BACKGROUND
    sides = both_sides(torch.sigmoid(2 * (skin + prior))).square()
    grid = Grid.of(pixels, pixels.float(), _OPTIONS)
    masks = touching(
        run_rounds(grid, sides, prior + _SKIN_WEIGHT * skin, seeds, _OPTIONS).mask, hand
    )

    logits = F.avg_pool2d(masks.float() * 2 - 1, 3, 1, 1, count_include_pad=False) * _COARSE_LOGIT
    boxes = mask_boxes(masks) * ((stops - starts) / _GRID).repeat(1, 2) + starts.repeat(1, 2)
    return CoarseMasks(image_indices, logits, regions, boxes)


def _score_skin(pixels: Tensor, hands: Tensor) -> Tensor:
    """Return ``(N, h, w)`` nats for having the hue of the hand, at its brightness or in shade."""
    colors = to_log_ratios_(pixels.float() + _BLACK_LEVEL)
    weights = hands[:, None] / hands.sum((1, 2)).clamp_min(1).view(-1, 1, 1, 1)
    redness, yellowness, level = (colors - (colors * weights).sum((2, 3), keepdim=True)).unbind(1)
    shade = (-level).clamp(-0.5, 1)
    distance = ((redness - _SHADE_SHIFT * shade) / _REDNESS_STD).square()
    distance += ((yellowness - _SHADE_SHIFT * shade) / _YELLOWNESS_STD).square()
    distance /= 1 + shade.relu()
    distance += (4 * (level - level.clamp(_MIN_LEVEL, _MAX_LEVEL))).square()
    return (_MAX_SKIN_NATS - distance / 2).clamp_min(_MIN_SKIN_NATS)
