"""Linear algebra that neither TF32 nor autocast can change."""

import torch
import torch.nn.functional as F
from torch import Tensor

_REDUCED = ("tf32", "bf16")
_GOLDEN_RATIO = (5**0.5 + 1) / 2


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right`` at no less than the operands' own precision."""
    backend = torch.backends.cuda if left.is_cuda else torch.backends.mkldnn
    with torch.autocast(left.device.type, enabled=False):
        # The setting is global, so it is sidestepped and not switched: float64 is never reduced.
        # A compiler cannot read it, and so takes the safe way.
        reduced = torch.compiler.is_compiling() or backend.matmul.fp32_precision in _REDUCED
        if left.dtype == torch.float32 and reduced:
            return (left.double() @ right.double()).float()
        return left @ right


def correlate(maps: Tensor, templates: Tensor, biases: Tensor) -> Tensor:
    """``conv2d`` at no less than ``float32`` precision, which cuDNN does not keep by default."""
    backend = torch.backends.cudnn if maps.is_cuda else torch.backends.mkldnn
    with torch.autocast(maps.device.type, enabled=False):
        if backend.conv.fp32_precision in _REDUCED:
            return F.conv2d(maps.double(), templates.double(), biases.double()).float()
        return F.conv2d(maps, templates, biases)


def at_least_float32(values: Tensor) -> Tensor:
    """``values`` as ``float32``, or as ``float64`` if they are that already."""
    return values.to(torch.promote_types(values.dtype, torch.float32))


def strong_directions(rows: Tensor, count: int) -> Tensor:
    """``(F, count)`` orthonormal columns that span most of the energy of ``(N, F)`` rows.

    This is a seeded randomised range finder with one power iteration. There are fewer columns if
    the rows have fewer dimensions.
    """
    generator = torch.Generator().manual_seed(0)
    sketch = torch.randn(min(count, *rows.shape), len(rows), generator=generator).to(rows)
    basis = torch.linalg.qr(matmul(sketch, rows).T).Q
    return torch.linalg.qr(matmul(rows.T, matmul(rows, basis))).Q


def principal_map(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The mean of ``(N, F)`` rows, and an ``(F, count)`` map onto their strong directions.

    It gives the centred rows a mean squared length of 1.
    """
    mean = rows.mean(0)
    centred = rows - mean
    basis = strong_directions(centred, count)
    return mean, basis * matmul(centred, basis).square().sum(1).mean().clamp_min(1e-12).rsqrt()


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    """``(N, M)`` squared distances between ``(N, F)`` and ``(M, F)`` rows."""
    distances = matmul(rows * -2, others.T).add_(others.square().sum(1))
    return distances.add_(rows.square().sum(1, keepdim=True))


def ridge(gram: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Solve ``(gram + penalty · I) x = targets`` for a positive semi-definite ``gram``."""
    damped = gram.double() + penalty * torch.eye(len(gram), device=gram.device)
    return torch.cholesky_solve(targets.double(), torch.linalg.cholesky_ex(damped).L).to(gram.dtype)


def ridge_by_fold(rows: Tensor, targets: Tensor, held_out: Tensor, penalty: float) -> list[Tensor]:
    """``(F, M)`` weights from ``(N, F)`` rows to ``(N, M)`` targets: first of all, then by fold.

    The weights of a fold are learned without its rows in ``(folds, N)``. Folds share no row.
    """
    grams, sums = [], []
    for members in (*held_out, ~held_out.any(0)):
        part = rows[members]
        grams.append(matmul(part.T, part))
        sums.append(matmul(part.T, targets[members]))
    gram, total = torch.stack(grams).sum(0), torch.stack(sums).sum(0)
    rest = [ridge(gram - grams[i], total - sums[i], penalty) for i in range(len(held_out))]
    return [ridge(gram, total, penalty), *rest]


def evenly(count: int, most: int) -> Tensor:
    """At most ``most`` rising indices below ``count``, one from each equal stretch, on the CPU.

    The place within a stretch varies, so that labels that take turns are all met.
    """
    steps = torch.arange(min(count, most) + 1)
    bounds = steps * count // max(len(steps) - 1, 1)
    return bounds[:-1] + (bounds.diff() * (steps[:-1].double() * _GOLDEN_RATIO).frac()).long()
