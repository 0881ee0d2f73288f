"""The detector's second stage: it scores each window again, and moves it onto the hand.

Both are kernel ridge regressions on what the detector's templates see, which costs a fraction of
describing the window for the classifier.
"""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import evenly, matmul, principal_map, ridge_by_fold
from gesturetorch.recognition.detector import template_rows
from gesturetorch.recognition.fitted import FittedModule
from gesturetorch.recognition.kernel import nystrom, rbf
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.windows import moved, moves_between, overlap, strongest

_DIMENSIONS, _LANDMARKS, _RIDGE = 192, 1536, 1.5
# A window's quality rises from 0 to 1 between these overlaps with the hand's.
_POOR, _GOOD = 0.25, 0.75
# Only windows that overlap the hand's by more than this learn where it is.
_NEAR = 0.3
_OVERLAP = 0.7


class Refiner(FittedModule):
    """Keeps the best of the detector's windows, framed as the training hands were.

    Attributes:
        weights: ``(landmarks, 4 + gestures)``. The columns give a window's shift in x and y, its
            log zoom, the log of the hand's width over its height, and its quality for each gesture.
    """

    mean: Tensor
    transform: Tensor
    landmarks: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("mean", "transform", "landmarks", "weights"):
            self.register_buffer(name, torch.empty(0))

    def forward(
        self, photos: Photos, windows: Tensor, scores: Tensor, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """From the detector's ``(n, K, 5)`` windows and their scores, the ``count`` best.

        Returns:
            ``(n, count, 5)`` windows, their scores, and their hands' log aspect ratios.
        """
        values = rbf(self.describe(photos, windows).flatten(0, 1), self.landmarks.float())
        found = matmul(values, self.weights.float()).unflatten(0, scores.shape)
        x, y, zoom, aspects = found[..., :4].unbind(2)
        windows = moved(windows, torch.stack([x, y, zoom, zoom, torch.zeros_like(x)], 2))
        # The sum says that there is a hand, and the maximum that it shows one gesture clearly.
        scores = scores + found[..., 4:].sum(2) + found[..., 4:].amax(2)
        windows, scores, places = strongest(windows, scores, count, _OVERLAP)
        return windows, scores, aspects.gather(1, places)

    def describe(self, photos: Photos, windows: Tensor) -> Tensor:
        """``(n, K, D)`` short rows for ``(n, K, 5)`` windows."""
        return matmul(template_rows(photos, windows) - self.mean.float(), self.transform.float())

    def fit_description(self, sample: Tensor) -> None:
        """Learn to shorten rows like these ``(N, F)`` :func:`template_rows`."""
        self.mean, self.transform = principal_map(sample, _DIMENSIONS)

    def fit(
        self,
        rows: Tensor,
        windows: Tensor,
        hands: Tensor,
        aspects: Tensor,
        targets: Tensor,
        held_out: Tensor,
    ) -> list["Refiner"]:
        """Train on all rows, and return a refiner without each fold.

        Args:
            rows: ``(N, D)`` from :meth:`describe`.
            windows: ``(N, 5)``, where they were taken.
            hands: ``(N, 5)``, the window on the hand in each row's photo; zeros if there is none.
            aspects: ``(N,)``, the log of that hand's width over its height.
            targets: ``(N,)``, its gesture.
            held_out: ``(folds, N)`` ``bool``.
        """
        self.landmarks = rows[evenly(len(rows), _LANDMARKS)]
        features, whitening = nystrom(rows, self.landmarks)
        shared = overlap(windows, hands)
        near = shared > _NEAR
        framing = torch.cat([moves_between(windows[near], hands[near]), aspects[near, None]], 1)
        quality = ((shared - _POOR) / (_GOOD - _POOR)).clamp(0, 1)[:, None] * F.one_hot(targets)
        solutions = zip(
            ridge_by_fold(features[near], framing, held_out[:, near], _RIDGE),
            ridge_by_fold(features, quality, held_out, _RIDGE),
            strict=True,
        )
        refiners = [self, *(deepcopy(self) for _ in held_out)]
        for refiner, parts in zip(refiners, solutions, strict=True):
            refiner.weights = matmul(whitening, torch.cat(parts, 1))
        return refiners[1:]
