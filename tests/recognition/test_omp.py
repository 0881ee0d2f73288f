import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp

from gesturetorch.recognition import omp


def unit_rows(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return F.normalize(torch.randn(shape, generator=generator, dtype=torch.float64), dim=-1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_agrees_with_scikit_learn(device, dtype):
    signals, atoms = 3 * unit_rows(60, 24), unit_rows(50, 24, seed=1)
    expected = orthogonal_mp(atoms.T.numpy(), signals.T.numpy(), n_nonzero_coefs=6).T
    codes = omp(signals.to(device, dtype), atoms.to(device, dtype), 6).dense(50)
    torch.testing.assert_close(codes.cpu().double(), torch.tensor(expected), atol=1e-4, rtol=0)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 15), st.integers(0, 99))
def test_the_residual_is_orthogonal_to_the_atoms_in_use(size, dims, sparsity, seed):
    signals, atoms = unit_rows(5, dims, seed=seed), unit_rows(size, dims, seed=seed + 100)
    codes = omp(signals, atoms, sparsity).dense(size)
    assert ((codes != 0).sum(1) <= sparsity).all()
    assert (((signals - codes @ atoms) @ atoms.T) * (codes != 0)).abs().max() < 1e-6


def test_repeated_atoms_and_empty_signals_get_finite_codes():
    atoms = torch.eye(4)[[0, 0, 1, 1]]
    signals = torch.tensor([[2.0, 0, 0, 0], [0, 0, 0, 0], [1, 1, 5, 0]])
    rebuilt = omp(signals, atoms, 4).dense(4) @ atoms
    assert rebuilt.tolist() == [[2, 0, 0, 0], [0, 0, 0, 0], [1, 1, 0, 0]]
    assert omp(signals[:0], atoms, 2).values.shape == (0, 2)


def test_leading_dimensions_hold_separate_dictionaries():
    signals, atoms = unit_rows(3, 7, 10), unit_rows(3, 12, 10, seed=1)
    alone = [omp(*pair, 3).dense(12) for pair in zip(signals, atoms, strict=True)]
    torch.testing.assert_close(omp(signals, atoms, 3).dense(12), torch.stack(alone))


def test_autocast_changes_nothing(device):
    signals, atoms = (unit_rows(20, 16, seed=seed).float().to(device) for seed in (0, 1))
    expected = omp(signals, atoms, 4).dense(20)
    with torch.autocast(device.type, torch.bfloat16):
        torch.testing.assert_close(omp(signals, atoms, 4).dense(20), expected)


def test_mismatched_shapes_are_named():
    with pytest.raises(ValueError, match="one vector per row"):
        omp(torch.zeros(3, 5), torch.zeros(5, 8), 2)
