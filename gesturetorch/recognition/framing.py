"""Frames a hand in a skin mask: the palm's centre, size and direction, and no forearm."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops import connected_components, distance_transform, mask_boxes
from gesturetorch.ops.checks import check_count, check_masks
from gesturetorch.recognition.skin import box_mean

# In palm radii: the longest finger's reach, and the wrist's distance behind the centre.
_REACH, _WRIST = 5.0, 1.2
_LEAST_RADIUS = 2.0
_BLOCK = 4


class Palms(NamedTuple):
    """The likeliest palms of each mask, best first, in pixels.

    Attributes:
        centres: ``(B, K, 2)`` x and y of the circle inscribed in the palm.
        radii: ``(B, K)`` its radius; 0 where the mask has no further palm.
        directions: ``(B, K, 2)`` unit vectors from the wrist to the fingers.
        hands: ``(B, K, H, W)`` ``bool``: the palm's region, cut off at the wrist.
    """

    centres: Tensor
    radii: Tensor
    directions: Tensor
    hands: Tensor

    @property
    def boxes(self) -> Tensor:
        """``(B, K, 4)`` boxes of the hands without their forearms."""
        return mask_boxes(self.hands)


def find_palms(masks: Tensor, count: int = 1) -> Palms:
    """Find ``count`` palms in each ``(B, H, W)`` skin mask of about 100 × 100 pixels.

    A palm is a thick place with much outline nearby, which sets it apart from an elbow or a face.
    """
    check_masks(masks, layout="B H W")
    height, width = masks.shape[1:]
    rows = torch.arange(height, device=masks.device)[:, None] + 0.5
    columns = torch.arange(width, device=masks.device) + 0.5
    inset = rows.minimum(height - rows).minimum(columns.minimum(width - columns))
    depth = distance_transform(masks).minimum(inset + 0.5)
    outline = (masks & (depth < 1.5)).float()
    detail = box_mean(F.avg_pool2d(outline * (inset > 1), _BLOCK, ceil_mode=True), 9)
    detail = F.interpolate(detail[:, None], (height, width), mode="bilinear")[:, 0]
    merit = depth * detail.sqrt() * (inset / depth.clamp_min(1) / 2).clamp_max(1)
    labels = connected_components(masks)
    found = []
    for _ in range(check_count(count, "count")):
        best, place = merit.flatten(1).max(1, keepdim=True)
        radius = depth.flatten(1).gather(1, place)[..., None].clamp_min(_LEAST_RADIUS)
        x, y = (place % width)[..., None] + 0.5, (place // width)[..., None] + 0.5
        region = (labels == labels.flatten(1).gather(1, place)[..., None]) & (best > 0)[..., None]
        dx, dy = (columns - x) / radius, (rows - y) / radius
        distance = (dx * dx + dy * dy).sqrt()
        merit = merit * (distance > 1.5)
        # Outline near the palm is fingers. What is thick, far away or at the photo's edge is arm.
        fingers = outline * (distance < 3.5) - 0.5 * (depth > 0.45 * radius)
        votes = fingers * (distance > _WRIST) - 0.5 * (distance > 4) - 6.0 * (inset < 1)
        votes = votes * region / distance.clamp_min(1)
        pull = torch.stack([(votes * dx).sum((1, 2)), (votes * dy).sum((1, 2)) - 1e-3], 1)
        direction = F.normalize(pull, dim=1)
        ahead = dx * direction[:, 0, None, None] + dy * direction[:, 1, None, None]
        hand = region & (distance < _REACH) & (ahead > -_WRIST)
        centre = torch.cat([x, y], 1)[..., 0]
        found.append((centre, radius.flatten() * (best[:, 0] > 0), direction, hand))
    return Palms(*(torch.stack(part, 1) for part in zip(*found, strict=True)))


def centre_and_spread(masks: Tensor) -> tuple[Tensor, Tensor]:
    """The ``(..., 2)`` mean and variance of x and y over ``(..., H, W)`` masks; zeros if empty."""
    means, variances = [], []
    weights = masks.float()
    for profile in (weights.sum(-2), weights.sum(-1)):
        shares = F.normalize(profile, p=1, dim=-1)
        places = torch.arange(shares.shape[-1], device=masks.device) + 0.5
        means.append((shares * places).sum(-1))
        variances.append((shares * (places - means[-1][..., None]) ** 2).sum(-1))
    return torch.stack(means, -1), torch.stack(variances, -1)
