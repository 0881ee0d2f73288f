import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from gesturetorch.ops import fit_gmm
from gesturetorch.ops.devices import portable_kernels


def blobs(seed, count=300, dims=3):
    generator = torch.Generator().manual_seed(seed)
    centres = torch.randn(3, dims, generator=generator, dtype=torch.float64) * 40 + 128
    noise = torch.randn(count, dims, generator=generator, dtype=torch.float64) * 20
    return (centres[torch.arange(count) % 3] + noise)[None]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dims", [1, 3, 5])
@pytest.mark.parametrize("step", [1e-9, 16], ids=["distinct points", "many repeats"])
def test_iterations_match_scikit_learn(device, dims, step):
    points = (blobs(0, 9000, dims) / step).round() * step
    weights, means, covariances = (x[0].numpy() for x in fit_gmm(points, 3, iterations=0))
    peer = GaussianMixture(
        3,
        max_iter=8,
        tol=0,
        reg_covar=0,
        weights_init=weights,
        means_init=means,
        precisions_init=np.linalg.inv(covariances),
    ).fit(points[0].numpy())
    ours = fit_gmm(points.to(device), 3, iterations=8)
    for got, wanted in zip(ours, (peer.weights_, peer.means_, peer.covariances_), strict=True):
        np.testing.assert_allclose(got[0].cpu(), wanted, rtol=1e-6, atol=1e-6)
    likelihood = ours.log_likelihood(points.to(device))[0].cpu()
    np.testing.assert_allclose(likelihood, peer.score_samples(points[0].numpy()), atol=1e-6)


@given(
    seed=st.integers(0, 1000),
    count=st.sampled_from([2, 5, 60]),
    start=st.sampled_from([None, 1]),
    grey=st.booleans(),
)
def test_em_never_lowers_the_likelihood(seed, count, start, grey):
    points = blobs(seed, count)
    points = points[..., :1].expand(-1, -1, 3) if grey else points
    fits = [fit_gmm(points, 4, iterations, seed=start) for iterations in range(6)]
    totals = torch.stack([fit.log_likelihood(points).mean() for fit in fits])
    assert totals.isfinite().all()
    assert (totals.diff() > -1e-6).all()


def test_large_sets_with_unlike_repeats_fit_in_one_batch():
    points = torch.cat([(blobs(2, 9000) / step).round() * step for step in (1, 20)])
    weights = torch.rand(2, 9000, generator=torch.Generator().manual_seed(0))
    with portable_kernels():
        expected = fit_gmm(points, 3, sample_weights=weights)
    torch.testing.assert_close(fit_gmm(points, 3, sample_weights=weights), expected)


def test_weights_count_as_repeats():
    points, counts = blobs(1, 60), torch.arange(60) % 4
    repeated = fit_gmm(points.repeat_interleave(counts, 1), 3)
    torch.testing.assert_close(fit_gmm(points, 3, sample_weights=counts[None]), repeated)


@pytest.mark.parametrize("seed", [None, 3])
def test_a_set_fits_the_same_alone_and_in_a_batch(seed):
    points = torch.cat([blobs(1), blobs(2) * 1e-3, blobs(3)])
    together, alone = fit_gmm(points, seed=seed), fit_gmm(points[1:2], seed=seed)
    torch.testing.assert_close([x[1:2] for x in together], list(alone))


@pytest.mark.parametrize(
    "points",
    [
        torch.tensor([[[9999.0], [0.0]]]),
        torch.full((1, 50, 3), 200, dtype=torch.uint8),
        torch.full((1, 7, 2), 0.1),
        torch.ones(1, 1, 3),
        torch.ones(2, 0, 3),
        torch.ones(0, 4, 3),
    ],
)
def test_degenerate_points_give_a_usable_mixture(points):
    mixture = fit_gmm(points, components=2)
    assert all(value.isfinite().all() for value in mixture)
    assert (torch.linalg.eigvalsh(mixture.covariances) > 0).all()
    torch.testing.assert_close(mixture.weights.sum(1), torch.ones(len(points)))
    assert mixture.log_likelihood(points).isfinite().all()


def test_far_points_keep_their_means():
    mixture = fit_gmm(torch.tensor([[[9999.0], [0.0]]]), components=2)
    assert mixture.means.flatten().sort().values.tolist() == pytest.approx([0, 9999], abs=1e-2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"points": torch.full((1, 4, 2), torch.nan)}, "NaN"),
        ({"points": torch.ones(4, 2)}, "shape"),
        ({"components": 0}, "components"),
        ({"sample_weights": -torch.ones(1, 4)}, "negative"),
        ({"sample_weights": torch.ones(1, 5)}, "sample_weights"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit_gmm(**{"points": torch.ones(1, 4, 2), **arguments})
