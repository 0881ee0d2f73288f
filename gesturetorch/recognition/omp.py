"""Orthogonal matching pursuit for many signals at once (Batch-OMP)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.checks import check_count, check_tensor
from gesturetorch.ops.devices import memory_budget
from gesturetorch.recognition.algebra import at_least_float32, matmul


class SparseCodes(NamedTuple):
    """The atoms that each signal uses, in the order of choice, and their coefficients.

    Both are ``(..., N, sparsity)``. A signal that needs fewer atoms has zeros in ``values``.
    """

    indices: Tensor
    values: Tensor

    def dense(self, atoms: int) -> Tensor:
        """The codes as ``(..., N, atoms)``, so that ``dense @ dictionary`` rebuilds the signals."""
        zeros = self.values.new_zeros((*self.values.shape[:-1], atoms))
        return zeros.scatter_add_(-1, self.indices, self.values)


@torch.no_grad()
def omp(signals: Tensor, dictionary: Tensor, sparsity: int) -> SparseCodes:
    """Code each signal with at most ``sparsity`` atoms, chosen greedily.

    The residual is never formed: its correlations with the atoms follow from their Gram matrix.

    Args:
        signals: ``(..., N, F)``.
        dictionary: ``(..., K, F)`` atoms of unit length, with the same leading dimensions.
        sparsity: The most atoms for one signal.
    """
    check_signals(signals, dictionary)
    atoms = dictionary.shape[-2]
    sparsity = min(check_count(sparsity, "sparsity"), *dictionary.shape[-2:])
    shape = (*signals.shape[:-1], sparsity)
    signals = at_least_float32(signals)
    if not signals.numel():
        return SparseCodes(signals.new_zeros(shape, dtype=torch.int64), signals.new_zeros(shape))
    dictionary = dictionary.to(signals.dtype).reshape(-1, *dictionary.shape[-2:])
    signals = signals.reshape(-1, *signals.shape[-2:])
    gram = matmul(dictionary, dictionary.mT)
    row_bytes = 64 * len(gram) * (atoms + sparsity**2)
    parts = [
        _pursue(matmul(chunk, dictionary.mT), gram, sparsity)
        for chunk in signals.split(max(memory_budget(signals.device) // row_bytes, 64), 1)
    ]
    return SparseCodes(*(torch.cat(part, 1).view(shape) for part in zip(*parts, strict=True)))


def check_signals(signals: Tensor, dictionary: Tensor) -> None:
    """Refuse signals and a dictionary that do not go together."""
    check_tensor(signals, "signals", "... N F")
    check_tensor(dictionary, "dictionary", "... K F")
    if signals.shape[:-2] != dictionary.shape[:-2] or signals.shape[-1] != dictionary.shape[-1]:
        raise ValueError(
            f"signals {tuple(signals.shape)} do not match the dictionary "
            f"{tuple(dictionary.shape)}: both hold one vector per row"
        )
    if not dictionary.shape[-2]:
        raise ValueError("the dictionary has no atoms")


def _pursue(correlations: Tensor, gram: Tensor, sparsity: int) -> tuple[Tensor, Tensor]:
    """``(G, n, sparsity)`` codes from ``(G, n, K)`` correlations with G dictionaries."""
    groups, count, atoms = correlations.shape
    first_row = torch.arange(groups, device=gram.device).repeat_interleave(count)[:, None] * atoms
    correlations, gram = correlations.flatten(0, 1), gram.flatten(0, 1)
    tolerance = 100 * torch.finfo(gram.dtype).eps
    negligible = tolerance * correlations.abs().amax(1, keepdim=True)
    indices = first_row.new_zeros((groups * count, sparsity))
    values = gram.new_zeros((groups * count, sparsity))
    # Row j holds the j-th orthonormal direction as a combination of the chosen atoms.
    basis = gram.new_zeros((groups * count, sparsity, sparsity))
    remaining = correlations
    for step in range(sparsity):
        chosen = remaining.abs().max(1, keepdim=True).indices
        indices[:, step : step + 1] = chosen
        used, earlier = indices[:, : step + 1], basis[:, :step, :step]
        overlaps = gram.take((first_row + chosen) * atoms + used)
        along = (earlier * overlaps[:, None, :step]).sum(2)
        novelty = overlaps[:, step:] - along.square().sum(1, keepdim=True)
        gain = remaining.gather(1, chosen)
        scale = novelty.rsqrt().where((novelty > tolerance) & (gain.abs() > negligible), 0)
        direction = F.pad(-(earlier * along[:, :, None]).sum(1), (0, 1), value=1) * scale
        basis[:, step, : step + 1] = direction
        values[:, : step + 1] += direction * (gain * scale)
        if step + 1 < sparsity:
            weights = values[:, : step + 1].contiguous()
            explained = F.embedding_bag(
                first_row + used, gram, per_sample_weights=weights, mode="sum"
            )
            remaining = torch.sub(correlations, explained, out=explained)
    return indices.view(groups, count, -1), values.view(groups, count, -1)
