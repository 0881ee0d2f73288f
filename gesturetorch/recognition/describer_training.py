"""Fits the describer to views of the anchors, with more weight on features that part the labels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import evenly, matmul
from gesturetorch.recognition.anchors import JITTER, STILL, Anchors
from gesturetorch.recognition.examples import Examples
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.pipeline import Pipeline
from gesturetorch.recognition.windows import exists

SAMPLE_ROWS = 2000
_MOST_PHOTO_ROWS = 32
# No feature is dropped: one that parts no two labels may still tell a hand from other things.
_LEAST_RELEVANCE = 0.03
# A feature that hardly varies is judged as if it had this much more of the mean variance.
_NOISE = 0.1
# With fewer photos for each label, the weights would learn chance and flatter cross-validation.
_LEAST_PHOTOS = 10


def fit_describer(pipeline: Pipeline, examples: Examples, anchors: Anchors) -> None:
    """Learn the describer's scaling from anchors, counter-examples and background."""
    windows = anchors.windows + anchors.decoys
    indices = exists(windows).nonzero()[:, 0].cpu()
    indices = indices[evenly(len(indices), SAMPLE_ROWS // 4)]
    count = min(SAMPLE_ROWS // len(indices), _MOST_PHOTO_ROWS)
    hands = count - count // 4 if pipeline.options.augment else 1 + anchors.mirror

    def sample(photos: Photos, at: Tensor) -> list[Tensor]:
        views = anchors.copies(windows[at], hands, STILL)
        if pipeline.options.augment:
            others = anchors.background(photos, at, count - hands, (0.1, 1.0))
            views = torch.cat([anchors.copies(windows[at], hands, JITTER), others], 1)
        return [pipeline.describer.extract(photos, views), exists(views)]

    rows, real = examples.map("Sampling", indices, sample)
    known = examples.gestures[indices]
    weights = relevance(rows[known, :hands], examples.targets[indices[known]].to(rows.device))
    pipeline.describer.fit(rows[real], weights)


def relevance(rows: Tensor, targets: Tensor) -> Tensor:
    """``(F,)`` weights for ``(photos, views, F)`` rows: the share of variance that labels explain.

    Twice the share that chance would explain is added, so that fewer photos give flatter weights.
    """
    labels, places = targets.unique(return_inverse=True)
    if len(labels) < 2 or len(rows) < _LEAST_PHOTOS * len(labels):
        return rows.new_ones(rows.shape[2])
    members = F.one_hot(places).to(rows.dtype)
    rows = rows - rows.mean((0, 1))
    sums = matmul(members.T, rows.mean(1))
    between = (sums.square() / members.sum(0)[:, None]).sum(0) / len(rows)
    total = rows.square().mean((0, 1))
    shares = between / (total + _NOISE * total.mean()).clamp_min(1e-30)
    return shares + _LEAST_RELEVANCE + 2 * (len(labels) - 1) / len(rows)
