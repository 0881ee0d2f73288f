import pytest
import torch
import torch.nn.functional as F
from sklearn.decomposition import MiniBatchDictionaryLearning

from gesturetorch.recognition import KSVD, initial_atoms, learn_dictionary, omp


def planted(count=800, atoms=16, dims=20):
    generator = torch.Generator().manual_seed(0)
    truth = F.normalize(torch.randn(atoms, dims, generator=generator))
    used = torch.rand(count, atoms, generator=generator).topk(2).indices
    codes = torch.zeros(count, atoms).scatter(1, used, torch.randn(count, 2, generator=generator))
    return codes @ truth, truth


def error(signals, atoms):
    return (signals - omp(signals, atoms, 2).dense(len(atoms)) @ atoms).square().sum(1).mean()


@pytest.mark.parametrize("batch_size", [None, 100])
def test_planted_atoms_are_recovered(device, batch_size):
    signals, truth = planted()
    atoms = learn_dictionary(signals.to(device), 20, 2, 20, batch_size).cpu()
    assert ((truth @ atoms.T).abs().amax(1) > 0.98).sum() >= 15
    torch.testing.assert_close(atoms.norm(dim=1), torch.ones(20))


def test_the_error_is_no_higher_than_scikit_learns():
    signals, _ = planted(300)
    peer = MiniBatchDictionaryLearning(12, alpha=0.1, max_iter=4, random_state=0).fit(signals)
    theirs = error(signals, F.normalize(torch.tensor(peer.components_).float()))
    assert error(signals, learn_dictionary(signals, 12, 2, 15)) <= theirs


def test_one_atom_converges_to_the_leading_singular_vector():
    signals = planted()[0] * torch.linspace(0.2, 2, 20) ** 2
    atom = learn_dictionary(signals, 1, 1, 60)[0]
    assert (atom @ torch.linalg.svd(signals, full_matrices=False).Vh[0]).abs() > 0.999


def test_more_atoms_than_distinct_signals():
    signals = torch.tensor([[1.0, 2, 0], [0, 1, 3]]).repeat(5, 1)
    calls = []
    atoms = learn_dictionary(signals, 8, 2, 3, progress=lambda *call: calls.append(call[1:]))
    torch.testing.assert_close(atoms.norm(dim=1), torch.ones(8))
    assert error(signals, atoms) < 1e-9
    assert calls == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(("mode", "steps"), [("svd", 1), ("gradient", 20)])
def test_an_unused_atom_is_replaced(mode, steps):
    dictionary = torch.nn.Parameter(torch.eye(3)[[0, 2]])
    signals = torch.tensor([[1.0, 0, 0], [0, 2, 0]])
    optimizer = KSVD([dictionary], 1, mode)
    assert [float(optimizer.step(signals)) for _ in range(steps + 1)][-2:] == [2, 0]


def test_a_restored_optimizer_continues_alike():
    signals, _ = planted(200)
    first = initial_atoms(signals, 8)
    optimizer = KSVD([first], 2, "gradient")
    optimizer.step(signals[:150])
    second = first.clone()
    restored = KSVD([second], 1)
    restored.load_state_dict(optimizer.state_dict())
    optimizer.step(signals[150:])
    restored.step(signals[150:])
    assert torch.equal(first, second)


def test_bad_arguments():
    with pytest.raises(ValueError, match="exactly one parameter"):
        KSVD([torch.eye(2), torch.eye(2)], 1)
    with pytest.raises(ValueError, match="mode"):
        KSVD([torch.eye(2)], 1, "fast")
