"""Mixtures, sparse coding and the SVM beside scikit-learn."""

import warnings
from pathlib import Path
from statistics import geometric_mean, mean

import torch
import torch.nn.functional as F
from benchmarks.photos import boxed_photos
from benchmarks.timing import median_time, race, report, timed
from sklearn.decomposition import MiniBatchDictionaryLearning
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import orthogonal_mp_gram
from sklearn.mixture import GaussianMixture
from sklearn.svm import LinearSVC
from torch import Tensor

from gesturetorch import ops
from gesturetorch.data import read_image
from gesturetorch.recognition import LinearSVM, learn_dictionary, omp

ATOMS, SPARSITY = 128, 8


def run(data: Path) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    _mixtures([photo.image for photo in boxed_photos(data)][::8])
    paths = sorted((data / "crops" / "train").glob("*/*"))
    crops = [F.interpolate(read_image(path)[None] / 255, (64, 64), mode="area") for path in paths]
    features = F.normalize(ops.hog(torch.cat(crops)))
    labels = sorted({path.parent.name for path in paths})
    _sparse(features)
    _svm(features, torch.tensor([labels.index(path.parent.name) for path in paths]))


def _mixtures(images: list[Tensor]) -> None:
    """Our time falls with the number of distinct colours, so several photos are timed."""
    ours, theirs, likelihood, peers = zip(*map(_mixture, images), strict=True)
    least = min(peer / own for own, peer in zip(ours, theirs, strict=True))
    note = f"at least {least:.1f}×; log-likelihood {mean(likelihood):.2f} against {mean(peers):.2f}"
    work = f"fit_gmm, 8 iterations, {len(images)} photos"
    report(work, geometric_mean(ours), "scikit-learn", geometric_mean(theirs), note)


def _mixture(image: Tensor) -> tuple[float, float, float, float]:
    points = image.flatten(1).T.float()[None]
    peer = GaussianMixture(5, max_iter=8, tol=0, random_state=0)
    ours = median_time(lambda: ops.fit_gmm(points))
    theirs = median_time(lambda: peer.fit(points[0].numpy()))
    likelihood = float(ops.fit_gmm(points).log_likelihood(points).mean())
    return ours, theirs, likelihood, float(peer.score(points[0].numpy()))


def _sparse(signals: Tensor) -> None:
    def error(atoms: Tensor) -> float:
        codes = omp(signals, atoms, SPARSITY).dense(ATOMS)
        return float((signals - codes @ atoms).square().sum(1).mean())

    peer = MiniBatchDictionaryLearning(ATOMS, alpha=0.05, max_iter=3, random_state=0)
    theirs = timed(peer.fit, signals.numpy())[1]
    atoms = F.normalize(torch.from_numpy(peer.components_))
    gram, rows = atoms.numpy(), signals.numpy()
    coder = lambda: orthogonal_mp_gram(gram @ gram.T, gram @ rows.T, n_nonzero_coefs=SPARSITY)  # noqa: E731
    race(
        f"omp, {len(rows)} signals", lambda: omp(signals, atoms, SPARSITY), {"scikit-learn": coder}
    )

    target = error(atoms)
    for iterations in (1, 2, 3, 5, 8, 12, 20, 40):
        learnt, ours = timed(learn_dictionary, signals, ATOMS, SPARSITY, iterations)
        if error(learnt) <= target:
            break
    note = f"error {error(learnt):.4f} in {iterations} iterations against {target:.4f}"
    report(f"learn_dictionary, {ATOMS} atoms", ours, "scikit-learn, mini-batch", theirs, note)


def _svm(features: Tensor, targets: Tensor) -> None:
    peer = LinearSVC(C=1.0, random_state=0)
    ours = median_time(lambda: LinearSVM().fit(features, targets))
    theirs = median_time(lambda: peer.fit(features.numpy(), targets.numpy()))
    solution = (torch.from_numpy(x).float() for x in (peer.coef_, peer.intercept_))
    models = LinearSVM().fit(features, targets), LinearSVM().adopt(*solution)
    objectives = (model.objective(features, targets).item() for model in models)
    note = "objective {:.2f} against {:.2f}".format(*objectives)
    report("LinearSVM, {}×{}".format(*features.shape), ours, "LinearSVC", theirs, note)
