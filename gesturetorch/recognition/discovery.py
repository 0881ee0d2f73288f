"""Finds hands in scenes that have labels but no boxes.

Faces, arms and furniture recur under every label. The hand is the one thing that resembles the
photos of its own label more than it resembles the others.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import matmul
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.skin import box_mean, photo_skin
from gesturetorch.recognition.windows import peaks, strongest

BLOB_SIDES = (0.12, 0.155, 0.2, 0.26, 0.33)
_BLOBS, _BLOB_OVERLAP = 24, 0.65
_SKIN_SIDE, _WINDOW_PIXELS = 128, 10
# The field is narrowed step by step, so that later matches are among likely hands only.
_FIELDS = (10, 4, 1)
_NEIGHBOURS = 5


def skin_blobs(photos: Photos) -> Tensor:
    """``(n, K, 5)`` windows on patches of skin that have less skin around them."""
    skin = photo_skin(photos.resized(_SKIN_SIDE, 4).float().mul_(1 / 255))
    found = []
    for side in BLOB_SIDES:
        size = [max(round(n * _WINDOW_PIXELS / side / _SKIN_SIDE), 1) for n in skin.shape[1:]]
        level = F.interpolate(skin[:, None], size, mode="bilinear", antialias=True)[:, 0]
        contrast = box_mean(level, 5) - box_mean(level, 11)
        contrast = contrast.where(contrast == F.max_pool2d(contrast, 3, 1, 1), -torch.inf)
        found.append(peaks(contrast, _BLOBS, side, photos.extents, 0.5, size))
    windows, scores = (torch.cat(part, 1) for part in zip(*found, strict=True))
    return strongest(windows, scores, _BLOBS, _BLOB_OVERLAP)[0]


def most_consistent(rows: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The candidate of each photo that is most particular to its label.

    Args:
        rows: ``(N, K, V, D)`` features of ``K`` candidates in ``V`` views, such as mirror images.
        targets: ``(N,)`` class numbers.

    Returns:
        ``(N,)`` places among the candidates, and how consistent each of these is.
    """
    rows = F.normalize(rows - rows.mean((0, 1, 2)), dim=3)
    places = torch.arange(rows.shape[1], device=rows.device).expand(len(rows), -1)
    for field in _FIELDS:
        scores, order = _consistency(rows, targets).topk(min(field, rows.shape[1]))
        rows, places = rows.take_along_dim(order[..., None, None], 1), places.gather(1, order)
    return places[:, 0], scores[:, 0]


def surest(scores: Tensor, targets: Tensor, share: float) -> Tensor:
    """Which photos are among the ``share`` of their class with the highest scores."""
    order = scores.argsort(descending=True, stable=True)
    members = F.one_hot(targets[order])
    ahead = ((members.cumsum(0) - 1) / members.sum(0).clamp_min(1) * members).sum(1)
    return (ahead < share)[order.argsort()]


def _consistency(rows: Tensor, targets: Tensor) -> Tensor:
    """``(N, K)``: how much better a candidate's best matches are in its class than in the rest."""
    count, pool = len(rows), rows.flatten(0, 2)
    sizes = targets.bincount()
    own = max(min(_NEIGHBOURS, int(sizes[sizes > 0].min()) - 1), 1)
    others = min(max(own * (int((sizes > 0).sum()) - 1), 1), count - int(sizes.max()))
    scores = []
    for photos in torch.arange(count, device=rows.device).split(16):
        likeness = matmul(rows[photos, :, 0], pool.T).unflatten(2, (count, -1)).amax(3)
        same = (targets[photos, None] == targets)[:, None]
        itself = F.one_hot(photos, count).bool()[:, None]
        within = likeness.where(same & ~itself, -1).topk(own).values.mean(2)
        scores.append(within - likeness.where(~same, -1).topk(max(others, 1)).values.mean(2))
    return torch.cat(scores)
