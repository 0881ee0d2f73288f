"""A Gaussian mixture that an optimizer can train."""

from typing import Self

import torch
from torch import Tensor, nn

from gesturetorch import ops
from gesturetorch.ops.checks import check_count, check_tensor
from gesturetorch.ops.devices import compute_device

# The weight of a component that no point needed: its logarithm must be finite.
_LEAST_WEIGHT = 1e-30


class GMM(nn.Module):
    """Gives the log-likelihood of ``(..., dims)`` points under one mixture.

    The parameters are unconstrained, so every step of an optimizer leaves a valid mixture.

    Attributes:
        logits: ``(K,)``; their softmax is the weights.
        means: ``(K, D)``; at first spread along the diagonal of the unit cube.
        log_scales: ``(K, D)`` logarithms of the diagonal of each covariance's Cholesky factor.
        shears: ``(K, D, D)``; below the diagonal, that factor's rows over their scales.

    Example:
        >>> points = torch.tensor([[0.0], [2.0], [10.0], [12.0]])
        >>> GMM(2, dims=1).fit(points).means.detach().flatten().round()
        tensor([ 1., 11.])
    """

    def __init__(self, components: int = 5, dims: int = 3) -> None:
        super().__init__()
        shape = check_count(components, "components"), check_count(dims, "dims")
        places = (torch.arange(components) + 0.5) / components
        self.logits = nn.Parameter(torch.zeros(components))
        self.means = nn.Parameter(places[:, None].repeat(1, dims))
        self.log_scales = nn.Parameter(torch.zeros(shape))
        self.shears = nn.Parameter(torch.zeros(*shape, dims))

    def forward(self, points: Tensor) -> Tensor:
        densities = self.mixture().log_likelihood(self._flat(points))
        dtype = torch.promote_types(self.means.dtype, torch.float32)
        return densities.to(dtype).to(points.device).view(points.shape[:-1])

    def mixture(self) -> ops.GaussianMixture:
        """The parameters as a ``float64`` batch of one, which TF32 and autocast leave alone."""
        device = compute_device(self.means.device)
        logits, means, log_scales, shears = (
            parameter.to(device).double()[None]
            for parameter in (self.logits, self.means, self.log_scales, self.shears)
        )
        identity = torch.eye(means.shape[-1], device=device)
        factor = log_scales.exp()[..., None] * (shears.tril(-1) + identity)
        return ops.GaussianMixture(logits.softmax(-1), means, factor @ factor.mT)

    @torch.no_grad()
    def fit(
        self, points: Tensor, iterations: int = 8, sample_weights: Tensor | None = None
    ) -> Self:
        """Set the parameters by :func:`gesturetorch.ops.fit_gmm`. Weights are shaped ``(...)``."""
        flat = self._flat(points)
        if sample_weights is not None:
            layout = " ".join(map(str, points.shape[:-1]))
            sample_weights = check_tensor(sample_weights, "sample_weights", layout).reshape(1, -1)
        weights, means, covariances = ops.fit_gmm(flat, len(self.means), iterations, sample_weights)
        factor = torch.linalg.cholesky_ex(covariances[0]).L
        scales = factor.diagonal(dim1=-2, dim2=-1)
        self.logits.copy_(weights[0].clamp_min(_LEAST_WEIGHT).log())
        self.means.copy_(means[0])
        self.log_scales.copy_(scales.log())
        self.shears.copy_((factor / scales[..., None]).tril(-1))
        return self

    def extra_repr(self) -> str:
        return "components={}, dims={}".format(*self.means.shape)

    def _flat(self, points: Tensor) -> Tensor:
        dims = self.means.shape[1]
        check_tensor(points, "points", f"... {dims}")
        return points.reshape(1, -1, dims).to(compute_device(points.device)).double()
