"""K-SVD dictionary learning as a torch optimizer."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.checks import check_choice, check_count, check_tensor
from gesturetorch.recognition.algebra import at_least_float32, matmul
from gesturetorch.recognition.omp import check_signals, omp

#: Called with a stage's name, the work done and the stage's total.
Progress = Callable[[str, int, int], object]

_TINY = 1e-12
# In gradient mode an atom counts as unused once this many batches in a row have passed it over.
_PATIENCE = 20


class KSVD(torch.optim.Optimizer):
    """Learns a dictionary in which every signal is a combination of a few atoms.

    A step codes the signals by :func:`omp`, updates the atoms, and replaces unused atoms by the
    signals that are represented worst.

    Args:
        params: One ``(..., K, F)`` parameter, an atom per row. Leading dimensions hold independent
            dictionaries, which are learned side by side.
        sparsity: The most atoms for one signal.
        mode: ``"svd"`` takes the whole set at every step and refits each atom, together with its
            coefficients, to what the other atoms leave unexplained. The leading singular pair comes
            from one power iteration, started at the present pair. ``"gradient"`` takes mini-batches
            and moves all atoms down the gradient, scaled by a running estimate of the curvature.
        lr: The step size in gradient mode.

    Example:
        >>> signals = torch.eye(4).repeat(3, 1)
        >>> dictionary = torch.nn.Parameter(initial_atoms(signals, 4))
        >>> optimizer = KSVD([dictionary], sparsity=1)
        >>> errors = [float(optimizer.step(signals)) for _ in range(3)]
        >>> errors[-1]
        0.0
    """

    def __init__(self, params: Iterable[Any], sparsity: int, mode: str = "svd", lr: float = 0.5):
        check_choice(mode, "mode", ("svd", "gradient"))
        if not lr > 0:
            raise ValueError(f"lr must be positive, not {lr}")
        defaults = {"sparsity": check_count(sparsity, "sparsity"), "mode": mode, "lr": lr}
        super().__init__(params, defaults)
        if sum(len(group["params"]) for group in self.param_groups) != 1:
            raise ValueError("KSVD optimises exactly one parameter, the dictionary")

    @torch.no_grad()
    def step(self, signals: Tensor) -> Tensor:  # type: ignore[override]
        """Learn from ``(..., N, F)`` signals; rows of zeros are padding.

        Returns:
            The mean squared length of the signals' residuals before the update.
        """
        group = self.param_groups[0]
        (parameter,) = group["params"]
        check_signals(signals, parameter)
        signals = at_least_float32(signals)
        if not signals.numel():
            return signals.new_zeros(())
        atoms = F.normalize(parameter.to(signals.dtype), dim=-1)
        codes = omp(signals, atoms, group["sparsity"]).dense(atoms.shape[-2]).mT.contiguous()
        residuals = signals - matmul(codes.mT, atoms)
        errors, usage = residuals.square().sum(-1), codes.square().sum(-1)
        if group["mode"] == "svd":
            _refit_in_turn(atoms, codes, signals)
            unused = usage == 0
        else:
            state = self.state[parameter]
            curvature = torch.maximum(usage, 0.9 * state.get("curvature", usage) + 0.1 * usage)
            descent = matmul(codes, residuals) / curvature.clamp_min(_TINY)[..., None]
            atoms = F.normalize(atoms + group["lr"] * descent, dim=-1)
            idle = (state.get("idle", torch.zeros_like(usage)) + 1) * (usage == 0)
            unused = idle >= _PATIENCE
            state.update(curvature=curvature, idle=idle * ~unused)
        parameter.copy_(_replace(atoms, unused, signals, errors))
        return errors.mean()


def initial_atoms(signals: Tensor, atoms: int) -> Tensor:
    """``(..., atoms, F)`` atoms: spaced evenly among the non-zero ``(..., N, F)`` signals."""
    signals = at_least_float32(check_tensor(signals, "signals", "... N F").detach())
    if not signals.shape[-2]:
        raise ValueError("a dictionary needs at least one signal")
    seen = (signals != 0).any(-1).cumsum(-1)
    steps = torch.arange(check_count(atoms, "atoms"), device=signals.device)
    rows = torch.searchsorted(seen, steps * seen[..., -1:] // atoms + 1)
    picked = signals.take_along_dim(rows.clamp_max(signals.shape[-2] - 1)[..., None], -2)
    return F.normalize(picked.where((picked != 0).any(-1, keepdim=True), 1), dim=-1)


def learn_dictionary(
    signals: Tensor,
    atoms: int,
    sparsity: int,
    iterations: int = 10,
    batch_size: int | None = None,
    progress: Progress | None = None,
) -> Tensor:
    """Run :class:`KSVD` on ``(..., N, F)`` signals, and return ``(..., atoms, F)`` unit atoms.

    Args:
        signals: A signal per row.
        atoms: The size of the dictionary.
        sparsity: The most atoms for one signal.
        iterations: Passes over the signals.
        batch_size: If given, learn in gradient mode, from mini-batches of at most this size.
        progress: Called after each pass with a name, the passes done and their total.
    """
    dictionary = initial_atoms(signals, atoms)
    optimizer = KSVD([dictionary], sparsity, "svd" if batch_size is None else "gradient")
    batches = 1
    if batch_size is not None:
        batches = -(-signals.shape[-2] // check_count(batch_size, "batch_size"))
    for done in range(check_count(iterations, "iterations", 0)):
        for start in range(batches):
            optimizer.step(signals[..., start::batches, :])
        if progress:
            progress("Learning the dictionary", done + 1, iterations)
    return dictionary


def _refit_in_turn(atoms: Tensor, codes: Tensor, signals: Tensor) -> None:
    """Update ``(..., K, F)`` atoms and ``(..., K, N)`` codes in place, one atom after another."""
    # An atom's codes stay as they are until its turn, so these products can be taken at once.
    pulls = matmul(codes, signals)
    columns = signals.mT.contiguous()
    for index in range(atoms.shape[-2]):
        row = (..., slice(index, index + 1), slice(None))
        code = codes[row].clone()
        codes[row] = 0
        pull = pulls[row] - matmul(matmul(code, codes.mT), atoms)
        length = pull.norm(dim=-1, keepdim=True)
        atom = torch.where(length > _TINY, pull / length, atoms[row])
        atoms[row] = atom
        codes[row] = (matmul(atom, columns) - matmul(matmul(atom, atoms.mT), codes)) * (code != 0)


def _replace(atoms: Tensor, unused: Tensor, signals: Tensor, errors: Tensor) -> Tensor:
    """Give the n-th unused atom the direction of the signal with the n-th largest error."""
    worst = errors.topk(min(atoms.shape[-2], errors.shape[-1]))
    rank = (unused.cumsum(-1) - 1).clamp(0, worst.indices.shape[-1] - 1)
    fresh = signals.take_along_dim(worst.indices.gather(-1, rank)[..., None], -2)
    wanted = unused & (worst.values.gather(-1, rank) > _TINY)
    return torch.where(wanted[..., None], F.normalize(fresh, dim=-1), atoms)
