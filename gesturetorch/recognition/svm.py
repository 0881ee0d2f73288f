"""A multi-class linear SVM, trained by torch optimizers."""

import math
from collections.abc import Callable
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.ops.checks import check_count
from gesturetorch.ops.chunks import piece_length
from gesturetorch.recognition.algebra import matmul, strong_directions
from gesturetorch.recognition.fitted import FittedModule, check_examples, check_features
from gesturetorch.recognition.lbfgs import MAX_STEPS, minimise

_LEAST_BLOCK = 256
# The preconditioner flattens this many of the features' strongest directions.
_STRONG_DIRECTIONS = 96
# The share of examples taken to lie inside the margin, where the loss has curvature.
_ACTIVE_SHARE = 0.1


def squared_hinge_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """The one-against-rest SVM loss of ``(N, classes)`` scores: summed over classes, per row."""
    return F.relu(1 - one_against_rest(targets, scores.shape[1]) * scores).square().sum(1).mean()


class LinearSVM(FittedModule):
    """One-against-rest linear SVMs with the squared hinge loss.

    The objective is that of scikit-learn's ``LinearSVC``: ``½ (‖W‖² + ‖b‖²) + cost · Σ loss``.

    Args:
        cost: The weight of the loss, C.

    Example:
        >>> features, targets = torch.eye(3), torch.arange(3)
        >>> LinearSVM().fit(features, targets)(features).argmax(1)
        tensor([0, 1, 2])
    """

    def __init__(self, cost: float = 1.0):
        super().__init__()
        if not 0 < cost < math.inf:
            raise ValueError(f"cost must be positive and finite, got {cost}")
        self.cost = cost
        self.weight = nn.Parameter(torch.empty(0, 0))
        self.bias = nn.Parameter(torch.empty(0))
        self._stream: torch.optim.SGD | None = None

    def forward(self, features: Tensor) -> Tensor:
        """``(N, classes)`` margins of ``(N, F)`` features."""
        return matmul(check_features(features, self.weight), self.weight.T) + self.bias

    def objective(self, features: Tensor, targets: Tensor) -> Tensor:
        """The value that :meth:`fit` minimises."""
        penalty = (self.weight.square().sum() + self.bias.square().sum()) / 2
        return penalty + self.cost * len(features) * squared_hinge_loss(self(features), targets)

    def fit(
        self, features: Tensor, targets: Tensor, tolerance: float = 1e-5, max_steps: int = MAX_STEPS
    ) -> Self:
        """Train by L-BFGS on ``(N, F)`` features and ``(N,)`` class numbers.

        Training ends when a step lowers the objective by less than ``tolerance`` of its value.

        Raises:
            ValueError: The objective overflows, or has not converged after ``max_steps`` steps.
        """
        if not 0 <= tolerance < math.inf:
            raise ValueError(f"tolerance must be non-negative and finite, got {tolerance}")
        check_count(max_steps, "max_steps")
        features, targets, classes = check_examples(features, targets)
        signs = one_against_rest(targets, classes)
        costs = features.new_tensor([[self.cost]])
        return self.adopt(*solve_svms(features, signs, costs, tolerance, max_steps=max_steps))

    def partial_fit(
        self, features: Tensor, targets: Tensor, classes: int, examples: int, lr: float = 0.1
    ) -> Self:
        """Take one SGD step on a mini-batch of a stream.

        Args:
            features: ``(n, F)``.
            targets: ``(n,)`` class numbers.
            classes: The number of classes in the whole stream.
            examples: The size of the whole set, which weighs the penalty as in :meth:`fit`.
            lr: The step size, relative to the batch's mean squared feature length.
        """
        features, targets, seen = check_examples(features, targets)
        check_count(classes, "classes", seen)
        if self.weight.shape[0] != classes:
            self.adopt(features.new_zeros(classes, features.shape[1]), features.new_zeros(classes))
        if self._stream is None:
            self._stream = torch.optim.SGD(self.parameters(), momentum=0.9)
        decay = 1 / (self.cost * check_count(examples, "examples"))
        step = lr / (float(features.square().sum(1).mean()) + 1 + decay)
        self._stream.param_groups[0].update(lr=step, weight_decay=decay)
        self._stream.zero_grad()
        with torch.enable_grad():
            squared_hinge_loss(self(features), targets).backward()
        self._stream.step()
        return self

    def adopt(self, weight: Tensor, bias: Tensor) -> Self:
        """Take ``(classes, F)`` weights and ``(classes,)`` biases that were found elsewhere."""
        self.weight, self.bias, self._stream = nn.Parameter(weight), nn.Parameter(bias), None
        return self


@torch.no_grad()
def solve_svms(
    features: Tensor,
    signs: Tensor,
    costs: Tensor,
    tolerance: float,
    leak: float = 0.0,
    max_steps: int = MAX_STEPS,
) -> tuple[Tensor, Tensor]:
    """Solve M binary SVMs on the same ``(N, F)`` features by preconditioned L-BFGS.

    Args:
        features: A row per example.
        signs: ``(N, M)``, +1 or -1.
        costs: The weight of each loss term; broadcasts to ``(N, M)``.
        tolerance: Stop when a step lowers the objective by less than this share of it.
        leak: The share of its cost that an example bears for lying beyond the margin. Above 0 this
            is the asymmetric least-squares SVM (Huang, Shi and Suykens, 2014).
        max_steps: The limit on L-BFGS steps.

    Returns:
        ``(M, F)`` weights and ``(M,)`` biases.
    """
    signs, costs = signs.T.contiguous(), costs.T.contiguous()
    features = F.pad(features, (0, 1), value=1)
    precondition = _preconditioner(features, 2 * (_ACTIVE_SHARE + leak) * costs.mean())

    # Both products use a block of rows while it is in the cache.
    size = max(piece_length(features, 0, 12), _LEAST_BLOCK)
    parts = features.split(size), signs.split(size, 1), costs.expand_as(signs).split(size, 1)

    def evaluate(position: Tensor) -> tuple[Tensor, Tensor]:
        weight = precondition(position)
        gradient, total = weight.clone(), weight.square().sum().double() / 2
        for rows, sign, cost in zip(*parts, strict=True):
            slack = 1 - sign * matmul(weight, rows.T)
            weighted = cost * F.leaky_relu(slack, leak)
            gradient.sub_(matmul(weighted * sign, rows), alpha=2)
            total += (weighted * slack).sum()
        return total, precondition(gradient)

    with torch.autocast(features.device.type, enabled=False):
        start = features.new_zeros(len(signs), features.shape[1])
        # At the start all examples lie inside the margin, which the preconditioner does not expect.
        weight = precondition(minimise(evaluate, start, _ACTIVE_SHARE, tolerance, max_steps))
    return weight[:, :-1].contiguous(), weight[:, -1].contiguous()


def _preconditioner(features: Tensor, curvature: Tensor) -> Callable[[Tensor], Tensor]:
    """Multiplication of rows by a low-rank estimate of ``(I + curvature · XᵀX) ** -½``."""
    basis = strong_directions(features, _STRONG_DIRECTIONS)
    projected = matmul(features, basis).double()
    energies, turn = torch.linalg.eigh(projected.T @ projected)
    basis = matmul(basis, turn.to(basis.dtype))
    scales = (1 + curvature * energies.clamp_min(0)).rsqrt().to(basis.dtype)
    # Directions outside the basis are scaled like its weakest one.
    return lambda rows: (
        rows * scales[0] + matmul(matmul(rows, basis) * (scales - scales[0]), basis.T)
    )


def one_against_rest(targets: Tensor, classes: int) -> Tensor:
    """``(N, classes)`` signs: +1 for each row's own class and -1 for the others."""
    return (targets[:, None] == torch.arange(classes, device=targets.device)) * 2.0 - 1
