"""From feature rows to class margins: an optional kernel map, then either classifier."""

import torch
from torch import Tensor

from gesturetorch.recognition.algebra import evenly, matmul, ridge_by_fold, strong_directions
from gesturetorch.recognition.fitted import FittedModule, check_examples, check_features
from gesturetorch.recognition.kernel import nystrom, rbf
from gesturetorch.recognition.options import RecognizerOptions
from gesturetorch.recognition.sparse import SparseClassifier
from gesturetorch.recognition.svm import LinearSVM, one_against_rest, solve_svms

_COST, _TOLERANCE = 5.0, 2e-3
# Every fifth row is a landmark, within these bounds. Very large sets get fewer, so that their
# kernel features stay within about a gigabyte.
_LANDMARKS, _FEWEST_LANDMARKS, _MOST_VALUES = (1536, 3072), 256, 1 << 28
_RIDGE, _DETAILS, _DETAIL_WEIGHT = 0.05, 32, 0.6


class Head(FittedModule):
    """Gives ``(N, classes)`` margins for ``(N, D)`` rows: about +1 for a row's class, else -1.

    Attributes:
        leak: For the SVM, as in :func:`solve_svms`.
        landmarks: The training rows at which the RBF kernel is evaluated; empty without a kernel.
        projection: What turns kernel values into the sparse classifier's signals. The SVM needs
            none: its weights take the Nyström map in.
    """

    landmarks: Tensor
    projection: Tensor

    def __init__(self, options: RecognizerOptions, leak: float = 0.0):
        super().__init__()
        self.options, self.leak = options, leak
        self.register_buffer("landmarks", torch.empty(0))
        self.register_buffer("projection", torch.empty(0))
        self.classifier: LinearSVM | SparseClassifier = LinearSVM(_COST)
        if options.classifier == "sparse":
            self.classifier = SparseClassifier(sparsity=8 if options.kernel else 16)

    def forward(self, rows: Tensor) -> Tensor:
        if self.options.kernel:
            rows = rbf(check_features(rows, self.landmarks), self.landmarks)
        if isinstance(self.classifier, LinearSVM):
            return self.classifier(rows)
        if self.options.kernel:
            rows = matmul(rows, self.projection)
        return 2 * self.classifier(rows) - 1

    @torch.no_grad()
    def fit(
        self, rows: Tensor, targets: Tensor, classes: int, held_out: Tensor | None = None
    ) -> list["Head"]:
        """Train on all rows, and train a further head without each fold.

        Args:
            rows: ``(N, D)``, with a mean squared length near 1, as :class:`Describer` gives them.
            targets: ``(N,)`` class numbers.
            classes: The number of classes.
            held_out: ``(folds, N)`` ``bool``, the rows that each further head must not learn from.

        Returns:
            The further heads, for cross-validation.
        """
        rows, targets, _ = check_examples(rows, targets)
        kept = torch.ones_like(targets, dtype=torch.bool)[None]
        if held_out is not None:
            kept = torch.cat([kept, ~held_out.to(rows.device)])
        heads = [self, *(Head(self.options, self.leak) for _ in kept[1:])]
        features, whitening = rows, None
        if self.options.kernel:
            count = min(max(len(rows) // 5, _LANDMARKS[0]), _LANDMARKS[1])
            count = min(count, max(_MOST_VALUES // len(rows), _FEWEST_LANDMARKS))
            landmarks = rows[evenly(len(rows), count)]
            features, whitening = nystrom(rows, landmarks)
            for head in heads:
                head.landmarks = landmarks
        fit = _fit_svms if isinstance(self.classifier, LinearSVM) else _fit_dictionaries
        fit(heads, features, whitening, one_against_rest(targets, classes), kept)
        return heads[1:]


def _fit_svms(
    heads: list[Head], features: Tensor, whitening: Tensor | None, signs: Tensor, kept: Tensor
) -> None:
    """All folds are solved together, so that the features are read once per step."""
    classes = signs.shape[1]
    costs = _COST * kept.T.repeat_interleave(classes, 1).to(features.dtype)
    signs = signs.repeat(1, len(kept))
    weights, biases = solve_svms(features, signs, costs, _TOLERANCE, heads[0].leak)
    if whitening is not None:
        weights = matmul(weights, whitening.T)
    for head, weight, bias in zip(
        heads, weights.split(classes), biases.split(classes), strict=True
    ):
        head.classifier = LinearSVM(_COST).adopt(weight.clone(), bias.clone())


def _fit_dictionaries(
    heads: list[Head], features: Tensor, whitening: Tensor | None, signs: Tensor, kept: Tensor
) -> None:
    """Behind a kernel, the signals are the directions that part the classes, and a few more."""
    signals = [features] * len(heads)
    if whitening is not None:
        details = strong_directions(features[evenly(len(features), 4096)], _DETAILS)
        members = (signs + 1) / 2
        # A large class, such as the background, would otherwise drown the others in each signal.
        sizes = members.sum(0).clamp_min(1)
        scales = (sizes.median() / sizes).sqrt().clamp_max(1)
        fishers = ridge_by_fold(features, members * scales, ~kept[1:], _RIDGE)
        projections = [torch.cat([fisher, _DETAIL_WEIGHT * details], 1) for fisher in fishers]
        signals = [matmul(features, projection) for projection in projections]
        for head, projection in zip(heads, projections, strict=True):
            head.projection = matmul(whitening, projection)
    for head, own, keep in zip(heads, signals, kept, strict=True):
        assert isinstance(head.classifier, SparseClassifier)
        head.classifier.fit(own[keep], signs[keep].argmax(1), signs.shape[1])
