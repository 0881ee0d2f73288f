"""Both EM steps for Gaussian mixtures, each as one matrix product.

With ``z = (1, x)``, a Gaussian's log-density is linear in the products ``zᵢzⱼ``, the point's
*monomials*, and their weighted sums are its sufficient statistics. A component is held as that
``(D + 1, D + 1)`` matrix of *moments*: ``[[n, nμᵀ], [nμ, n(Σ + μμᵀ)]]``. Everything is float64,
which the subtraction hidden in this form needs, and which TF32 and autocast leave alone.

Several mixtures can share a set of points: ``...`` below stands for them.
"""

import math
from functools import cache

import torch
from torch import Tensor

# A component with less weight than this is dead: no point is drawn from it.
_NO_WEIGHT = 1e-9
_IMPOSSIBLE = -1e30


def monomials(points: Tensor, blur: float = 0.0) -> Tensor:
    """``(B, M, N)`` monomials of ``(B, D, N)`` points, which should lie around the origin.

    Args:
        blur: The variance of a small cloud that each point stands for, as a histogram's bin does.
            No component can then be narrower than that.
    """
    batch, dims, count = points.shape
    result = points.new_ones(batch, (dims + 1) * (dims + 2) // 2, count, dtype=torch.float64)
    result[:, 1 : dims + 1] = points = points.double()
    row = dims + 1
    for dim in range(dims):
        result[:, row : row + dims - dim] = points[:, dim : dim + 1] * points[:, dim:]
        if blur:
            result[:, row] += blur
        row += dims - dim
    return result


def maximise(terms: Tensor, shares: Tensor) -> Tensor:
    """The M step: ``(B, ..., K, D + 1, D + 1)`` moments from ``(B, ..., K, N)`` point weights."""
    sums = shares.flatten(1, -2) @ terms.mT
    side = math.isqrt(2 * terms.shape[1])
    return (sums @ _monomial_table(side, terms.device)).view(*shares.shape[:-1], side, side)


def log_joint_form(moments: Tensor) -> Tensor:
    """``(B, ..., K, M)`` coefficients that turn monomials into ``ln πₖ + ln N(x; μₖ, Σₖ)``."""
    side = moments.shape[-1]
    alive = moments[..., :1, :1] > _NO_WEIGHT
    mass = moments[..., :1, :1].clamp_min(_NO_WEIGHT)
    identity = torch.eye(side, dtype=moments.dtype, device=moments.device)
    # This matrix has the determinant of Σ; z times its inverse times z is 1 + the Mahalanobis term.
    factor = torch.linalg.cholesky_ex(torch.where(alive, moments / mass, identity)).L
    root = torch.linalg.solve_triangular(factor, identity, upper=False)
    volume = factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    constant = (mass / mass.sum(-3, keepdim=True)).log() - volume[..., None, None]
    constant = constant + (0.5 - 0.5 * (side - 1) * math.log(2 * math.pi))
    form = -0.5 * (root.mT @ root)
    form[..., :1, :1] += torch.where(alive, constant, _IMPOSSIBLE)
    return form.flatten(-2) @ _monomial_table(side, moments.device).T


def log_joint(terms: Tensor, form: Tensor) -> Tensor:
    """``(B, ..., K, N)`` values of a :func:`log_joint_form` at each point."""
    return (form.flatten(1, -2) @ terms).view(*form.shape[:-1], terms.shape[-1])


def expect(terms: Tensor, form: Tensor, weights: Tensor) -> Tensor:
    """The E step: split ``(B, ..., N)`` point weights among the components, in the log domain."""
    # In bits, because exp2 is the quicker. The floor keeps it from its slow path, underflow.
    joint = log_joint(terms, form / math.log(2))
    shares = joint.sub_(joint.amax(-2, keepdim=True)).clamp_min_(-90).exp2_()
    return shares.mul_(weights.unsqueeze(-2) / shares.sum(-2, keepdim=True))


def random_start(
    terms: Tensor, weights: Tensor, components: int, covariance: Tensor, seed: int
) -> Tensor:
    """The paper's first moments: equal weights, one covariance, and means drawn from the points."""
    generator = torch.Generator().manual_seed(seed)
    draws = torch.rand(components, generator=generator, dtype=torch.float64, device="cpu")
    running = weights.cumsum(-1)
    targets = draws.to(terms.device, non_blocking=True) * running[..., -1:]
    chosen = torch.searchsorted(running, targets, right=True).clamp_max(terms.shape[-1] - 1)
    dims = covariance.shape[-1]
    means = terms[:, 1 : dims + 1].take_along_dim(chosen.flatten(1)[:, None], -1).mT
    mass = (running[..., -1:] / components).expand_as(chosen)
    return moments_of(mass, means.reshape(*chosen.shape, dims), covariance)


def split_start(terms: Tensor, weights: Tensor, components: int) -> Tensor:
    """A deterministic first set of moments: keep halving the widest cluster across its main axis.

    This is Orchard and Bouman's colour quantiser. Components that no split can fill stay dead.
    """
    shares = weights.new_zeros(*weights.shape[:-1], components, weights.shape[-1])
    shares[..., 0, :] = weights
    for count in range(1, components):
        mass, means, covariances = gaussians(maximise(terms, shares[..., :count, :]))
        spread = covariances.diagonal(dim1=-2, dim2=-1).sum(-1) * mass.sqrt()
        widest = spread.argmax(-1)[..., None, None]
        axis = _main_axis(covariances.take_along_dim(widest[..., None], -3).squeeze(-3))
        offset = (axis * means.take_along_dim(widest, -2)).sum(-1, keepdim=True)
        # The margin keeps a point that lies on the mean from changing sides by rounding.
        plane = torch.cat([-offset - 1e-9, axis], -1)
        side = plane.flatten(1, -2) @ terms[:, : plane.shape[-1]]
        rows = widest.expand(*weights.shape[:-1], 1, weights.shape[-1])
        cluster = shares.gather(-2, rows)
        moved = cluster * (side.view_as(cluster) > 0)
        shares.scatter_(-2, rows, cluster - moved)
        shares[..., count : count + 1, :] = moved
    return maximise(terms, shares)


def gaussians(moments: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each component's mass, mean and covariance."""
    mass = moments[..., 0, 0]
    unit = moments / mass.clamp_min(_NO_WEIGHT)[..., None, None]
    means = unit[..., 0, 1:]
    return mass, means, unit[..., 1:, 1:] - means[..., :, None] * means[..., None, :]


def moments_of(mass: Tensor, means: Tensor, covariances: Tensor) -> Tensor:
    """The inverse of :func:`gaussians`."""
    z = torch.nn.functional.pad(means, (1, 0), value=1.0)
    unit = z[..., :, None] * z[..., None, :] + torch.nn.functional.pad(covariances, (1, 0, 1, 0))
    return unit * mass[..., None, None]


def _main_axis(covariances: Tensor) -> Tensor:
    """``(..., 1, D)`` leading eigenvectors, by squaring: ``eigh`` would make the host wait."""
    power = covariances
    for _ in range(2):
        power = power / power.abs().amax((-2, -1), keepdim=True).clamp_min(1e-100)
        power = torch.linalg.matrix_power(power, 4)
    row = power.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None]
    return torch.nn.functional.normalize(power.take_along_dim(row, -2), dim=-1)


def _monomial_table(side: int, device: torch.device) -> Tensor:
    """``(M, (D + 1)²)``: ones where a cell of the moment matrix holds a monomial."""
    # The compiler traces through a cache, and warns the user that it does.
    return (_new_table if torch.compiler.is_compiling() else _kept_table)(side, device)


def _new_table(side: int, device: torch.device) -> Tensor:
    count = side * (side + 1) // 2
    with torch.inference_mode(False):
        rows, columns = torch.triu_indices(side, side, device="cpu")
        table = torch.zeros(count, side, side, dtype=torch.float64, device="cpu")
        table[range(count), rows, columns] = table[range(count), columns, rows] = 1
        return table.flatten(1).to(device)


_kept_table = cache(_new_table)
