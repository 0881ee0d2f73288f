"""Trains the detector and its refiner on the anchors, with a twin of each for every fold."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import evenly
from gesturetorch.recognition.anchors import Anchors
from gesturetorch.recognition.detector import Detector, search_sides, template_rows
from gesturetorch.recognition.examples import FOLDS, Examples
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.pipeline import Pipeline
from gesturetorch.recognition.refiner import Refiner
from gesturetorch.recognition.windows import exists, upright

_JITTER = (0.07, 0.12, 0.08, 0.3)
# Training rows in all, and the most for one photo: in close-ups, in scenes, and in thorough work.
_CLOSE_ROWS, _SCENE_ROWS, _MOST_ROWS = (6000, 48), (18000, 48), (36000, 80)
_REFINER_ROWS, _MOST_REFINER_ROWS, _SAMPLE_ROWS = 42000, 96, 4000
_MISTAKES = 16
# The windows that the classifier sees: in close-ups, in scenes, and behind the refiner.
_FEW, _MANY, _REFINED = 4, 20, 10
_PROPOSALS = 64


class DetectorTraining:
    """Fits a pipeline's detector and refiner to ``anchors``, on the photos of a ``subset``."""

    def __init__(self, pipeline: Pipeline, examples: Examples, anchors: Anchors, subset: Tensor):
        self.pipeline, self.examples, self.anchors = pipeline, examples, anchors
        self._subset = subset
        pipeline.detector = Detector().to(examples.device)
        self._detectors, self._refiners = [pipeline.detector] * FOLDS, [pipeline.refiner] * FOLDS

    def blind_to(self, indices: Tensor) -> tuple[Detector, Refiner]:
        """The twins that have not seen these photos, which are all of one fold."""
        fold = self.examples.folds[indices[0]]
        return self._detectors[fold], self._refiners[fold]

    def fit_detector(self, thorough: bool) -> None:
        """Train on copies of the anchors against the mistakes so far, and plan the search.

        In scenes, ``thorough`` doubles the rows, which is wasted on anchors that will still move.
        """
        anchors, indices = self.anchors, self.anchors.usable(self._subset)
        squares = upright(anchors.windows)
        sides = squares[exists(squares), 3]
        search = search_sides(*sides.quantile(sides.new_tensor([0.03, 0.97])).tolist())
        detections = _MANY if anchors.in_scenes else _FEW
        self.pipeline.plan = replace(self.pipeline.plan, sides=search, detections=detections)
        rows, most = (_MOST_ROWS if thorough else _SCENE_ROWS) if anchors.in_scenes else _CLOSE_ROWS
        count = min(rows // len(indices), most)
        hands = max(count // 4, 2)

        def describe(photos: Photos, at: Tensor) -> list[Tensor]:
            shown = anchors.copies(squares[at], hands, _JITTER)
            windows = torch.cat([shown, anchors.background(photos, at, count - hands, search)], 1)
            return [template_rows(photos, windows), exists(windows)]

        seen, real = self.examples.map("Training the detector", indices, describe)
        is_hand = (torch.arange(count, device=real.device) < hands).expand_as(real)[real]
        held_out = self.examples.held_out(indices, real)
        self._detectors = self.pipeline.detector.fit(seen[real], is_hand, held_out)

    def mine(self) -> None:
        """Note the wrong places that the detector likes."""
        indices = self.anchors.usable(self._subset)

        def detect(photos: Photos, at: Tensor) -> list[Tensor]:
            return [self._detect(photos, at, _MISTAKES)[0]]

        self.anchors.note_mistakes(indices, *self.examples.map("Finding mistakes", indices, detect))

    def fit_refiner(self) -> None:
        """Train on near misses and on the detector's windows, then note what still misleads."""
        refiner, anchors = self.pipeline.refiner, self.anchors
        indices = anchors.usable(self._subset)
        count = min(_REFINER_ROWS // len(indices), _MOST_REFINER_ROWS) // 2
        squares = upright(anchors.windows)

        def propose(photos: Photos, at: Tensor) -> tuple[Tensor, Tensor]:
            found, scores = self._detect(photos, at, count)
            return torch.cat([found, anchors.near_misses(squares[at], count)], 1), scores

        def sample(photos: Photos, at: Tensor) -> list[Tensor]:
            windows, _ = propose(photos, at)
            return [template_rows(photos, windows), exists(windows)]

        def describe(photos: Photos, at: Tensor) -> list[Tensor]:
            windows, scores = propose(photos, at)
            sizes = (photos.boxes[:, 2:] - photos.boxes[:, :2]).clamp_min(1e-6)
            aspects = (sizes[:, 0] / sizes[:, 1]).log()
            return [refiner.describe(photos, windows), windows, scores, aspects]

        few = indices[evenly(len(indices), _SAMPLE_ROWS // (2 * count))]
        rows, real = self.examples.map("Sampling", few, sample)
        refiner.fit_description(rows[real])
        rows, windows, scores, aspects = self.examples.map(
            "Training the refiner", indices, describe
        )
        real = exists(windows)
        owners = real.nonzero()[:, 0]
        targets = self.examples.targets[indices].clamp_max(len(self.examples.labels) - 1)
        aspects = hand_shapes(aspects, targets, self.examples.boxed[indices])
        self._refiners = refiner.fit(
            rows[real],
            windows[real],
            squares[indices][owners],
            aspects[owners],
            targets.to(owners.device)[owners],
            self.examples.held_out(indices, real),
        )
        plan = replace(self.pipeline.plan, proposals=_PROPOSALS, detections=_REFINED)
        # Palms are seldom the hand in a scene, and take long to find.
        self.pipeline.plan = replace(plan, palms=0) if anchors.in_scenes else plan

        def refine(photos: Photos, at: Tensor) -> list[Tensor]:
            own = torch.searchsorted(indices, at)
            return [self.blind_to(at)[1](photos, windows[own, :count], scores[own], _MISTAKES)[0]]

        anchors.note_mistakes(indices, *self.examples.map("Finding mistakes", indices, refine))

    def _detect(self, photos: Photos, indices: Tensor, count: int) -> tuple[Tensor, Tensor]:
        return self.blind_to(indices)[0](photos, self.pipeline.plan.sides, count)


def hand_shapes(aspects: Tensor, targets: Tensor, boxed: Tensor) -> Tensor:
    """The ``(n,)`` log aspects of boxed photos, and for each other photo its gesture's mean."""
    members = F.one_hot(targets).to(aspects)
    boxed = boxed.to(aspects.device)
    known = members * boxed[:, None]
    means = (known * aspects[:, None]).sum(0) / known.sum(0).clamp_min(1)
    return aspects.where(boxed, (members * means).sum(1))
