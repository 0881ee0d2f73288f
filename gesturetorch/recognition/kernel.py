"""The RBF kernel, and the Nyström map that lets a linear model use it."""

import torch
from torch import Tensor

from gesturetorch.recognition.algebra import matmul, squared_distances

# For rows with a mean squared length of 1.
_GAMMA = 0.8
_JITTER, _BAND = 1e-3, 192


def rbf(rows: Tensor, landmarks: Tensor) -> Tensor:
    """``(N, L)`` kernel values between ``(N, D)`` rows and ``(L, D)`` landmarks."""
    return squared_distances(rows, landmarks).mul_(-_GAMMA).exp_()


def nystrom(rows: Tensor, landmarks: Tensor) -> tuple[Tensor, Tensor]:
    """``(N, L)`` features whose products approximate the kernel, and their ``(L, L)`` whitening.

    The features are ``rbf(rows, landmarks) @ whitening``.
    """
    identity = torch.eye(len(landmarks), device=landmarks.device, dtype=torch.float64)
    gram = rbf(landmarks.double(), landmarks.double()) + _JITTER * identity
    factor = torch.linalg.cholesky_ex(gram).L
    whitening = torch.linalg.solve_triangular(factor, identity, upper=False).T.to(rows.dtype)
    features = rows.new_empty(len(rows), len(landmarks))
    for part, chunk in zip(features.split(4096), rows.split(4096), strict=True):
        values = rbf(chunk, landmarks)
        # The whitening is triangular, so a band of its columns needs only the rows above its end.
        for start in range(0, len(landmarks), _BAND):
            end = start + _BAND
            part[:, start:end] = matmul(values[:, :end], whitening[:end, start:end])
    return features, whitening
