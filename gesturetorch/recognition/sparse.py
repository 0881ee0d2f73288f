"""The sparse-representation classifier, on dictionaries learned by K-SVD."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.ops.checks import check_count
from gesturetorch.recognition.algebra import matmul
from gesturetorch.recognition.fitted import FittedModule, check_examples, check_features
from gesturetorch.recognition.ksvd import learn_dictionary
from gesturetorch.recognition.omp import omp

# Classes with more examples than this are learned from mini-batches.
_BATCH_SIZE = 4096


class SparseClassifier(FittedModule):
    """Codes a signal on the atoms of all classes; the class whose atoms rebuild it best wins.

    Args:
        atoms: The size of each class's dictionary.
        sparsity: The most atoms for one signal.
        iterations: K-SVD passes.

    Example:
        >>> features, targets = torch.eye(3), torch.arange(3)
        >>> SparseClassifier().fit(features, targets)(features).argmax(1)
        tensor([0, 1, 2])
    """

    def __init__(self, atoms: int = 32, sparsity: int = 8, iterations: int = 5):
        super().__init__()
        self.atoms = check_count(atoms, "atoms")
        self.sparsity = check_count(sparsity, "sparsity")
        self.iterations = check_count(iterations, "iterations", 0)
        self.dictionary = nn.Parameter(torch.empty(0, 0, 0))  # (classes, atoms, F)

    def forward(self, features: Tensor) -> Tensor:
        """``(N, classes)``: one minus the length of what a class leaves of each unit signal."""
        signals = F.normalize(check_features(features, self.dictionary), dim=1)
        classes, size = self.dictionary.shape[:2]
        atoms = self.dictionary.flatten(0, 1)
        codes = omp(signals, atoms, self.sparsity).dense(len(atoms)).view(-1, classes, size)
        # ‖y - Dx‖² = ‖y‖² - x · (2 Dy - DDᵀx), class by class.
        correlations = matmul(signals, atoms.T).view_as(codes)
        gram = matmul(self.dictionary, self.dictionary.mT)
        echoes = matmul(codes.transpose(0, 1), gram).transpose(0, 1)
        explained = (codes * (2 * correlations - echoes)).sum(2)
        return 1 - (1 - explained).clamp_min(1e-4).sqrt()

    def fit(self, features: Tensor, targets: Tensor, classes: int | None = None) -> Self:
        """Learn a dictionary for each class from ``(N, F)`` features and ``(N,)`` class numbers.

        ``classes`` is needed only if the last classes have no examples.
        """
        features, targets, seen = check_examples(features, targets)
        classes = seen if classes is None else check_count(classes, "classes", seen)
        members = F.one_hot(targets, classes)
        places = members.cumsum(0).gather(1, targets[:, None])[:, 0] - 1
        largest = int(places.max()) + 1
        signals = features.new_zeros(classes, largest, features.shape[1])
        signals[targets, places] = F.normalize(features, dim=1)
        dictionary = learn_dictionary(
            signals,
            min(self.atoms, largest),
            self.sparsity,
            self.iterations,
            _BATCH_SIZE if largest > _BATCH_SIZE else None,
        )
        self.dictionary = nn.Parameter(dictionary * members.any(0)[:, None, None])
        return self
