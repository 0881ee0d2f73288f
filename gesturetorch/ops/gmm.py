"""Weighted Gaussian mixtures, fitted by EM (paper 1, Eq. 5–18)."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops import em
from gesturetorch.ops.checks import check_count, check_tensor
from gesturetorch.ops.devices import compute_device, uses_cpu_kernels

# No component is narrower than this share of the points' own variance, in any direction.
_VARIANCE_FLOOR = 1e-6
# Points to a block on a CPU, so that both steps of an iteration run in its cache.
_CPU_BLOCK = 8192
# About this many points are enough to place the first components.
_START_POINTS = 20_000


class GaussianMixture(NamedTuple):
    """A batch of mixtures.

    Attributes:
        weights: ``(B, K)``; zero for a component that no point needed.
        means: ``(B, K, D)``.
        covariances: ``(B, K, D, D)``, positive definite.
    """

    weights: Tensor
    means: Tensor
    covariances: Tensor

    def log_likelihood(self, points: Tensor) -> Tensor:
        """``(B, N)`` log-densities of ``(B, N, D)`` points; differentiable in every input."""
        batch, _, dims = self.means.shape
        check_tensor(points, "points", f"{batch} N {dims}")
        device = compute_device(points.device)
        weights, means, covariances, x = (value.to(device).double() for value in (*self, points))
        centre = (weights[..., None] * means).sum(1, keepdim=True).detach()
        form = em.log_joint_form(em.moments_of(weights, means - centre, covariances))
        joint = em.log_joint(em.monomials((x - centre).mT), form)
        return joint.logsumexp(1).to(self.means.dtype).to(points.device)


def fit_gmm(
    points: Tensor,
    components: int = 5,
    iterations: int = 8,
    sample_weights: Tensor | None = None,
    *,
    seed: int | None = None,
) -> GaussianMixture:
    """Fit a Gaussian mixture with full covariances to each set of points.

    Memory grows with ``N·D²``, which suits colours and other short vectors.

    Args:
        points: ``(B, N, D)``.
        components: The number of Gaussians, ``K``.
        iterations: EM iterations. None of them lowers the likelihood.
        sample_weights: ``(B, N)`` non-negative weights, such as a histogram's counts or a mask.
        seed: Start as the paper does, from seeded random points as means and unit covariances.
            By default the start is deterministic: clusters split along their main axes.

    Returns:
        The mixtures, float64 for float64 points and otherwise float32.

    Example:
        >>> mixture = fit_gmm(torch.tensor([[[0.0], [2.0], [10.0], [12.0]]]), components=2)
        >>> mixture.means.flatten().round()
        tensor([ 1., 11.])
    """
    check_count(components, "components")
    check_count(iterations, "iterations", least=0)
    x, weights = _checked_points(points, sample_weights)
    centre = x @ weights[..., None]
    x -= centre
    variance = x.square() @ weights[..., None]
    scale = torch.where(variance > 1e-24 * centre.square(), variance, 1.0).sqrt()
    x /= scale

    if seed is None:
        # A weighted set may keep all its weight in a few points, so only a plain one is thinned.
        stride = 1 + x.shape[-1] // _START_POINTS if sample_weights is None else 1
        moments = em.split_start(em.monomials(x[..., ::stride]), weights[..., ::stride], components)
    else:
        unit_covariance = torch.diag_embed(scale.mT**-2)
        moments = em.random_start(em.monomials(x), weights, components, unit_covariance, seed)
    if uses_cpu_kernels(x.device) and len(x) and x.shape[-1] > _CPU_BLOCK and iterations > 2:
        x, weights = _merged(x, weights)
    terms = em.monomials(x)
    block = _CPU_BLOCK if uses_cpu_kernels(x.device) else x.shape[-1]
    blocks = list(zip(terms.split(block, -1), weights.split(block, -1), strict=True))
    for _ in range(iterations):
        form = em.log_joint_form(em.moments_of(*_floored(moments)))
        moments = torch.stack([em.maximise(t, em.expect(t, form, w)) for t, w in blocks]).sum(0)

    mass, means, covariances = _floored(moments)
    total = mass.sum(-1, keepdim=True)
    fitted = (
        torch.where(total > 0, mass / total, 1 / components),
        means * scale.mT + centre.mT,
        covariances * (scale * scale.mT)[:, None],
    )
    dtype = torch.promote_types(points.dtype, torch.float32)
    return GaussianMixture(*(value.to(dtype).to(points.device) for value in fitted))


def _checked_points(points: Tensor, sample_weights: Tensor | None) -> tuple[Tensor, Tensor]:
    """A float64 ``(B, D, N)`` copy of the points, and weights that sum to one (or to zero)."""
    batch, count, dims = check_tensor(points, "points", "B N D").shape
    check_count(dims, "the points' last dimension")
    device = compute_device(points.device)
    x = torch.zeros(batch, dims, max(count, 1), dtype=torch.float64, device=device)
    x[..., :count] = points.detach().mT.to(device)
    weights = torch.zeros_like(x[:, 0])
    if sample_weights is None:
        weights[:, :count] = 1
    else:
        check_tensor(sample_weights, "sample_weights", f"{batch} {count}")
        weights[:, :count] = sample_weights.detach().to(device)
    if not math.isfinite(x.sum()):
        raise ValueError("points contain NaN or infinity")
    if not ((weights >= 0) & weights.isfinite()).all():
        raise ValueError("sample_weights must be finite and not negative")
    return x, weights / weights.sum(-1, keepdim=True).clamp_min(1e-300)


def _merged(x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Equal points as one, with their joint weight. A photo has far fewer colours than pixels."""
    mixture = torch.arange(2, x.shape[1] + 2, dtype=x.dtype, device=x.device).sqrt()
    keys = (mixture @ x).view(torch.int64).bitwise_right_shift_(8).int()
    # Sorted by a hash, equal points lie together. A collision only keeps some of them apart.
    order = torch.stack([row.argsort(stable=True) for row in keys])
    x, weights = x.gather(2, order[:, None].expand_as(x)), weights.gather(1, order)
    places = F.pad(x.diff().abs_().sum(1) > 0, (1, 0)).cumsum(1)
    count = int(places.max()) + 1
    distinct = x.new_zeros(*x.shape[:2], count).scatter_(2, places[:, None].expand_as(x), x)
    return distinct, weights.new_zeros(len(x), count).scatter_add_(1, places, weights)


def _floored(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The likeliest Gaussians that respect the floor, which a larger diagonal would not give."""
    mass, means, covariances = em.gaussians(moments)
    values, vectors = torch.linalg.eigh(covariances)
    floored = (vectors * values.clamp_min(_VARIANCE_FLOOR).unsqueeze(-2)) @ vectors.mT
    return mass, means, (floored + floored.mT) / 2
