"""A first look at the training photos: where their hands are, and whether both hands occur."""

from enum import Enum, auto
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import evenly, matmul, ridge, squared_distances
from gesturetorch.recognition.describer_training import SAMPLE_ROWS
from gesturetorch.recognition.discovery import most_consistent, skin_blobs, surest
from gesturetorch.recognition.examples import FOLDS, Examples
from gesturetorch.recognition.locator import Plan, Source, given_boxes, palms, whole_photo
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.pipeline import Pipeline
from gesturetorch.recognition.windows import MARGIN, exists, mirrored

_MOST_PHOTOS, _MOST_DISCOVERY_PHOTOS = 500, 800
# Framing by skin copes with more kinds of photo, so the whole photo must be better by this much.
_CLEAR_LEAD = 0.03
_MIRROR_LEAD = 0.002
# If neither does better than this, from 0 for chance to 1, the hands are taken to be in scenes.
_POOR_SKILL = 0.35
# Discovery needs this many photos of each label, and trusts this share of them at first.
_LEAST_PHOTOS, _FIRST_SHARE = 12, 0.3
_PALMS = 2


class Start(Enum):
    """Where the first anchors come from."""

    FIXED = auto()  # Tight crops, or a way of locating that learns nothing.
    BOXES = auto()
    PALMS = auto()
    DISCOVERED = auto()


class Trial(NamedTuple):
    """How a quick classifier does on one first guess at the hands."""

    source: Source
    accuracy: float
    mirror: bool


class Beginning(NamedTuple):
    """A first guess at the hands.

    Attributes:
        start: Its kind.
        windows: ``(N, 5)``.
        mirror: Whether to train on mirror images too.
        to_beat: For a discovery, the accuracy that could be had without one.
    """

    start: Start
    windows: Tensor
    mirror: bool
    to_beat: float = 0.0


def begin(pipeline: Pipeline, examples: Examples, discover: bool) -> Beginning:
    """Choose a first guess at the hands, and fit the pipeline's plan to it."""
    options, pipeline.plan = pipeline.options, Plan()
    if options.locate != "search":
        mirror = options.mirror
        if mirror is None:
            mirror = _best_trial(pipeline, examples, [Source.WHOLE]).mirror
        return Beginning(Start.FIXED, _frame(pipeline, examples, Source.WHOLE), mirror)
    boxed = 2 * examples.boxed.sum() >= examples.gestures.sum()
    # A label without any box would have no first guess, and so would never be learned.
    boxed &= len(examples.targets[examples.boxed].unique()) == len(examples.labels)
    sources = [Source.BOX] if boxed else [Source.WHOLE, Source.FIRST_PALM]
    trial = _best_trial(pipeline, examples, sources)
    chance = 1 / max(len(examples.labels), 2)
    poor = trial.accuracy < chance + _POOR_SKILL * (1 - chance)
    fewest = examples.targets[examples.gestures].bincount().min()
    if discover and poor and not boxed and fewest >= _LEAST_PHOTOS:
        mirror = options.mirror is not False
        windows = _discover(pipeline, examples, mirror)
        return Beginning(Start.DISCOVERED, windows, mirror, trial.accuracy)
    by_skin = trial.source == Source.FIRST_PALM
    margin = 1.0 if trial.source == Source.WHOLE else MARGIN
    pipeline.plan = Plan(_PALMS, margin=margin, by_skin=by_skin)
    start = Start.BOXES if boxed else Start.PALMS if by_skin else Start.FIXED
    mirror = trial.mirror if options.mirror is None else options.mirror
    return Beginning(start, _frame(pipeline, examples, trial.source), mirror)


def _guess(pipeline: Pipeline, photos: Photos, source: Source) -> Tensor:
    """``(n, 5)`` windows: on the given box if there is one, and otherwise from ``source``."""
    plan = pipeline.plan
    given = given_boxes(photos, plan, zoom=False).windows[:, 0]
    if source == Source.BOX:
        return given
    if pipeline.options.locate != "search":
        found = pipeline.candidates(photos, boxed=False).windows[:, 0]
    else:
        found = (whole_photo(photos) if source == Source.WHOLE else palms(photos, 1)).windows[:, 0]
    found = found.where(exists(found)[:, None], whole_photo(photos).windows[:, 0])
    return given.where(exists(given)[:, None], found)


def _frame(pipeline: Pipeline, examples: Examples, source: Source) -> Tensor:
    """Each photo's first window."""
    everything = torch.arange(len(examples))
    return examples.map("Framing", everything, lambda p, _: [_guess(pipeline, p, source)])[0]


def _discover(pipeline: Pipeline, examples: Examples, mirror: bool) -> Tensor:
    """Windows on the most consistent skin blobs, and zeros for the other photos."""
    describer = pipeline.describer
    indices = examples.gestures.nonzero()[:, 0]
    indices = indices[evenly(len(indices), _MOST_DISCOVERY_PHOTOS)]

    def sample(photos: Photos, _: Tensor) -> list[Tensor]:
        return [describer.extract(photos, skin_blobs(photos)[:, :8])]

    few = indices[evenly(len(indices), SAMPLE_ROWS // 8)]
    describer.fit(examples.map("Sampling", few, sample)[0].flatten(0, 1))

    def describe(photos: Photos, _: Tensor) -> list[Tensor]:
        blobs = skin_blobs(photos)
        views = torch.stack([blobs, mirrored(blobs)][: 1 + mirror], 2)
        return [blobs, describer(photos, views.flatten(1, 2)).unflatten(1, views.shape[1:3])]

    blobs, rows = examples.map("Looking for hands", indices, describe)
    targets = examples.targets[indices].to(rows.device)
    places, scores = most_consistent(rows, targets)
    best = blobs.take_along_dim(places[:, None, None], 1)[:, 0]
    windows = blobs.new_zeros(len(examples), 5)
    windows[indices] = best * surest(scores, targets, _FIRST_SHARE)[:, None]
    return windows


def _best_trial(pipeline: Pipeline, examples: Examples, sources: list[Source]) -> Trial:
    """Try each of the ``sources``, with and without mirrored copies."""
    indices = (examples.boxed if Source.BOX in sources else examples.gestures).nonzero()[:, 0]
    indices = indices[evenly(len(indices), _MOST_PHOTOS)]

    def describe(photos: Photos, _: Tensor) -> list[Tensor]:
        windows = torch.stack([_guess(pipeline, photos, source) for source in sources], 1)
        return [pipeline.describer.extract(photos, torch.cat([windows, mirrored(windows)], 1))]

    (rows,) = examples.map("Surveying", indices, describe)
    targets, folds = (x[indices].to(rows.device) for x in (examples.targets, examples.folds))
    trials = []
    for source, views in zip(sources, rows.unflatten(1, (2, -1)).unbind(2), strict=True):
        plain, both = _quick_accuracies(views, targets, folds)
        trials.append(Trial(source, max(plain, both), both > plain + _MIRROR_LEAD))
    lead = _CLEAR_LEAD + 2 / len(indices)
    return max(trials, key=lambda trial: trial.accuracy - lead * (trial.source == Source.WHOLE))


def _quick_accuracies(views: Tensor, targets: Tensor, folds: Tensor) -> tuple[float, float]:
    """Of kernel ridge regression on ``(N, 2, F)`` rows: without and with the second, mirrored one.

    A narrow win or loss counts only in part, which makes small sets less noisy.
    """
    rows = views.transpose(0, 1).flatten(0, 1)
    rows = rows - rows.mean(0)
    distances = squared_distances(rows, rows)
    kernel = (-distances / distances.mean().clamp_min(1e-12)).exp()
    members = F.one_hot(targets, max(int(targets.max()) + 1, 2)).to(rows.dtype)
    accuracies = []
    for copies in (1, 2):
        scores = torch.zeros_like(members)
        for fold in range(FOLDS):
            seen = (folds != fold).repeat(copies).nonzero()[:, 0]
            wanted = members.repeat(copies, 1)[seen] - members.mean()
            weights = ridge(kernel[seen][:, seen], wanted, 0.02)
            scores[folds == fold] = matmul(kernel[: len(folds)][folds == fold][:, seen], weights)
        lead = (scores * members).sum(1) - (scores - 1e3 * members).amax(1)
        accuracies.append(float((20 * lead).sigmoid().mean()))
    return accuracies[0], accuracies[1]
