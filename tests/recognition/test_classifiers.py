import pytest
import torch
import torch.nn.functional as F
from sklearn.datasets import load_digits, make_circles
from sklearn.linear_model import Ridge, orthogonal_mp
from sklearn.svm import LinearSVC

from gesturetorch.recognition import (
    LinearSVM,
    RecognizerOptions,
    SparseClassifier,
    squared_hinge_loss,
)
from gesturetorch.recognition.algebra import ridge_by_fold
from gesturetorch.recognition.head import Head
from gesturetorch.recognition.svm import one_against_rest, solve_svms


@pytest.fixture(scope="module")
def digits():
    features, targets = load_digits(return_X_y=True)
    return torch.tensor(features[:600] / 16).float(), torch.tensor(targets[:600])


@pytest.mark.parametrize("cost", [0.05, 1.0])
def test_the_svm_finds_linear_svcs_solution(digits, device, cost):
    features, targets = digits
    peer = LinearSVC(C=cost, tol=1e-8).fit(features, targets)
    svm = LinearSVM(cost).fit(features.to(device), targets, tolerance=1e-7).cpu()
    expected = torch.tensor(peer.decision_function(features)).float()
    torch.testing.assert_close(svm(features), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("cost", [0, -1, float("inf"), float("nan")])
def test_svm_refuses_invalid_cost(cost):
    with pytest.raises(ValueError, match="cost must be positive and finite"):
        LinearSVM(cost)


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [
        (1.0, {"tolerance": -1.0}, "tolerance must be"),
        (1.0, {"tolerance": float("nan")}, "tolerance must be"),
        (1.0, {"max_steps": 0}, "max_steps must be"),
        (1.0, {"max_steps": 6}, "did not reach tolerance=1e-05 within max_steps=6"),
        (1e38, {}, "overflows; lower cost"),
    ],
)
def test_svm_fit_that_cannot_converge_raises_and_keeps_no_weights(digits, cost, options, message):
    svm = LinearSVM(cost)
    with pytest.raises(ValueError, match=message):
        svm.fit(*digits, **options)
    assert not svm.weight.numel()


def test_a_full_leak_makes_the_svm_a_ridge_regression(digits):
    features, signs = digits[0], one_against_rest(digits[1], 10)
    weights, biases = solve_svms(features, signs, torch.ones(1, 1), 1e-7, leak=1.0)
    peer = Ridge(0.5, fit_intercept=False).fit(F.pad(features, (0, 1), value=1), signs)
    found = torch.cat([weights, biases[:, None]], 1)
    torch.testing.assert_close(found, torch.tensor(peer.coef_).float(), atol=0.02, rtol=0)


def test_each_folds_ridge_leaves_its_rows_out(digits):
    features, targets = digits[0], F.one_hot(digits[1]).float()
    held_out = torch.arange(600) % 3 == torch.arange(2)[:, None]
    subsets = [slice(None), *~held_out]
    for kept, found in zip(subsets, ridge_by_fold(features, targets, held_out, 2.0), strict=True):
        peer = Ridge(2.0, fit_intercept=False).fit(features[kept], targets[kept])
        torch.testing.assert_close(found, torch.tensor(peer.coef_).float().T, atol=1e-3, rtol=0)


def test_sgd_on_a_stream_nears_the_optimum(digits):
    features, targets = digits
    svm = LinearSVM(0.05)
    for step in range(600):
        svm.partial_fit(features[step % 7 :: 7], targets[step % 7 :: 7], 10, 600)
    assert svm.objective(*digits) < 1.05 * LinearSVM(0.05).fit(*digits).objective(*digits)


def test_the_loss_has_gradients():
    scores = torch.tensor([[0.3, -2.0], [0.5, 0.1]], dtype=torch.float64, requires_grad=True)
    targets = torch.tensor([0, 1])
    assert squared_hinge_loss(scores, targets).item() == pytest.approx((0.49 + 2.25 + 0.81) / 2)
    assert torch.autograd.gradcheck(lambda x: squared_hinge_loss(x, targets), scores)


def test_sparse_scores_are_class_residuals(digits):
    features, targets = digits
    model = SparseClassifier(atoms=8, sparsity=4).fit(features[::2], targets[::2])
    atoms, signals = model.dictionary.detach(), F.normalize(features[1::2])
    codes = orthogonal_mp(atoms.flatten(0, 1).T.numpy(), signals.T.numpy(), n_nonzero_coefs=4)
    rebuilt = torch.einsum("ckn,ckf->ncf", torch.tensor(codes).float().view(10, 8, -1), atoms)
    scores = model(features[1::2])
    torch.testing.assert_close(
        1 - scores, (signals[:, None] - rebuilt).norm(dim=2), atol=1e-3, rtol=0
    )
    assert (scores.argmax(1) == targets[1::2]).float().mean() > 0.93


@pytest.mark.parametrize("kind", [LinearSVM, SparseClassifier])
def test_bad_input_is_named(kind):
    with pytest.raises(ValueError, match="not trained"):
        kind()(torch.eye(2))
    with pytest.raises(ValueError, match="NaN"):
        kind().fit(torch.eye(2) / 0, torch.arange(2))
    with pytest.raises(ValueError, match="3 targets"):
        kind().fit(torch.eye(2), torch.arange(3))
    with pytest.raises(ValueError, match=r"\(N, 2\)"):
        kind().fit(torch.eye(2), torch.arange(2))(torch.eye(3))


@pytest.mark.parametrize("classifier", ["svm", "sparse"])
def test_the_kernel_parts_rings(device, classifier):
    points, rings = (torch.tensor(x) for x in make_circles(200, factor=0.4, random_state=0))
    head = Head(RecognizerOptions(classifier))
    head.fit(points[:100].float().to(device), rings[:100], 2)
    assert torch.equal(head(points[100:].to(device)).argmax(1).cpu(), rings[100:])


@pytest.mark.parametrize("classifier", ["svm", "sparse"])
def test_a_folds_head_has_not_learned_its_rows(classifier):
    rows = F.normalize(torch.randn(80, 64, generator=torch.Generator().manual_seed(0)))
    targets, held_out = torch.arange(80) % 4, torch.arange(80) < 40
    head = Head(RecognizerOptions(classifier))
    (blind,) = head.fit(rows, targets, 4, held_out[None])
    assert torch.equal(head(rows).argmax(1), targets)
    assert (blind(rows).argmax(1) == targets)[held_out].float().mean() < 0.5
