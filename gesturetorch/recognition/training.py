"""How ``fit`` learns from photos in which the hand's place may be unknown.

Each photo has an anchor, the window that its hand is taken to be in. It starts as the given box or
as a first guess. A round trains the detector and a head on the anchors, searches every photo with
parts that have not seen it, and moves its anchor to where its own gesture shows best. The wrong
places that the search liked are the next round's background.
"""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import evenly
from gesturetorch.recognition.anchors import JITTER, STILL, Anchors
from gesturetorch.recognition.describer_training import fit_describer
from gesturetorch.recognition.detector_training import DetectorTraining
from gesturetorch.recognition.discovery import surest
from gesturetorch.recognition.examples import Examples, Label
from gesturetorch.recognition.head import Head
from gesturetorch.recognition.judge import Judge, pick, without
from gesturetorch.recognition.locator import Source
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.pipeline import Pipeline, Views
from gesturetorch.recognition.survey import Start, begin
from gesturetorch.recognition.windows import exists

# Per start, the share of the photos without a box whose anchors each further round trusts.
_ROUNDS = {
    Start.FIXED: (),
    Start.BOXES: (),
    Start.PALMS: (1.0,),
    Start.DISCOVERED: (0.45, 0.6, 0.75, 0.85),
}
# After a start from boxes, the other photos are worth a round if they are this share of all.
_UNBOXED_SHARE, _UNBOXED_ROUNDS = 0.2, (0.9,)
# Hands in scenes also need passes in which the detector alone learns from its mistakes.
_MINING_PASSES = {Start.FIXED: 0, Start.BOXES: 2, Start.PALMS: 1, Start.DISCOVERED: 1}
_EXPECTED = {Start.FIXED: Source.WHOLE, Start.PALMS: Source.FIRST_PALM}
# Training rows in all, and the most for one photo.
_HEAD_ROWS, _EARLY_HEAD_ROWS, _MOST_HEAD_ROWS = 16000, 6000, 48
_SPECK = 0.15
# The rounds that only locate learn from at most this many photos.
_MOST_PHOTOS = 1200


class CrossValidation(NamedTuple):
    """Each training photo's label, and the one predicted by a model that had not seen it."""

    true: list[Label | None]
    predicted: list[Label | None]


class Rows(NamedTuple):
    """What :meth:`Head.fit` takes."""

    rows: Tensor
    targets: Tensor
    classes: int
    held_out: Tensor


class Training:
    """One run of ``fit``: :meth:`locate` gives the rows that :meth:`finish` learns from."""

    def __init__(self, pipeline: Pipeline, examples: Examples):
        self.pipeline, self.examples = pipeline, examples
        self.everything = torch.arange(len(examples))
        self.subset = evenly(len(examples), _MOST_PHOTOS)
        self.targets = examples.targets.to(examples.device)
        self.gestures = examples.gestures.to(examples.device)
        self._begin(discover=True)

    def locate(self) -> Rows:
        """Train the detector, settle the anchors, and describe them."""
        for _ in range(_MINING_PASSES[self.start] * self.anchors.in_scenes):
            self.detection.fit_detector(thorough=self.start is Start.BOXES)
            self.detection.mine()
        for share in self._rounds():
            self.detection.fit_detector(thorough=False)
            head = Head(replace(self.pipeline.options, classifier="svm"), self.pipeline.head.leak)
            heads = head.fit(*self._describe(self.subset, _EARLY_HEAD_ROWS))
            views = self._search(heads)
            verdicts = self.pipeline.judge.merits(*views).logsumexp(1).argmax(1)
            if (verdicts == self.targets)[self.gestures].float().mean() < self.to_beat:
                self._begin(discover=False)
                return self.locate()
            self._move_anchors(views, share)
        if self.start is not Start.FIXED:
            self.detection.fit_detector(thorough=True)
        if self.start is Start.DISCOVERED:  # The first anchors were few, and many were wrong.
            fit_describer(self.pipeline, self.examples, self.anchors)
        if self.start in (Start.BOXES, Start.DISCOVERED):
            self.detection.fit_refiner()
        return self._describe(self.everything, _HEAD_ROWS)

    def finish(self, rows: Rows) -> CrossValidation:
        """Train the head, and calibrate its scores on held-out photos."""
        judge = self.pipeline.judge
        self.examples.progress("Training the classifier", 0, 1)
        heads = self.pipeline.head.fit(*rows)
        self.examples.progress("Training the classifier", 1, 1)
        views = self._search(heads)
        hand = judge.best(*views)
        evidence, seen = judge.evidence(*views, hand), exists(hand.windows)[:, 0]
        rest = without(views.candidates, hand)
        other = judge.best(rest, views.margins)
        no_hands = judge.evidence(rest, views.margins, other)[exists(other.windows)[:, 0]]
        judge.calibrate(evidence[seen], self.targets[seen], no_hands)
        names = [*self.examples.labels, None]
        scores = judge.log_probabilities(evidence)
        verdicts = scores[:, :-1].argmax(1).where(seen & judge.accepts(scores), len(names) - 1)
        return CrossValidation(*([names[i] for i in x.tolist()] for x in (self.targets, verdicts)))

    def _begin(self, discover: bool) -> None:
        pipeline, examples = self.pipeline, self.examples
        self.start, windows, mirror, self.to_beat = begin(pipeline, examples, discover)
        pipeline.plan = replace(pipeline.plan, mirror=mirror)
        pipeline.judge = Judge(_EXPECTED.get(self.start, Source.DETECTOR)).to(examples.device)
        self.anchors = Anchors(examples, windows, mirror)
        fit_describer(pipeline, examples, self.anchors)
        self.detection = DetectorTraining(pipeline, examples, self.anchors, self.subset)

    def _rounds(self) -> tuple[float, ...]:
        unboxed = 1 - self.examples.boxed.sum() / self.examples.gestures.sum()
        if self.start is Start.BOXES and unboxed >= _UNBOXED_SHARE:
            return _UNBOXED_ROUNDS
        return _ROUNDS[self.start]

    def _describe(self, indices: Tensor, budget: int) -> Rows:
        """About ``budget`` rows: copies of each anchor, and background."""
        options, anchors = self.pipeline.options, self.anchors
        indices = anchors.usable(indices)
        count = min(budget // len(indices), _MOST_HEAD_ROWS)
        others = max(round(count * (0.5 if self.anchors.in_scenes else 0.15)), 1)
        others *= options.locate == "search"
        hands = max((count - others) * options.augment, 1 + anchors.mirror)
        # Behind a refiner the windows are framed less alike, and some show only part of the hand.
        misses = count // 2 if options.augment and self.pipeline.plan.proposals else 0
        jitter = JITTER if options.augment else STILL
        sides = self.pipeline.plan.sides or (0.3, 1.0)
        if self.pipeline.plan.palms:  # A speck of skin colour gives a window of any size.
            sides = (min(sides[0], _SPECK), sides[-1])

        def describe(photos: Photos, at: Tensor) -> list[Tensor]:
            shown = anchors.copies(anchors.windows[at], hands, jitter)
            if not self.examples.gestures[at].all():
                # Every place where the search would look in a counter-example is background.
                places = self._in_fold(at, self.pipeline.head).candidates(photos, None).windows
                views = anchors.copies(_dealt(places, hands).flatten(0, 1), 2, jitter)[:, 1]
                shown = shown.where(self.gestures[at, None, None], views.view_as(shown))
            near, on_hand = anchors.clear_cases(at, misses)
            windows = torch.cat([shown, near, anchors.background(photos, at, others, sides)], 1)
            is_hand = F.pad(F.pad(on_hand, (hands, 0), value=True), (0, others))
            return [self.pipeline.describer(photos, windows), exists(windows), is_hand]

        rows, real, is_hand = self.examples.map("Describing", indices, describe)
        background = len(self.examples.labels)
        targets = self.targets[indices, None].where(is_hand, background)
        return Rows(
            rows[real], targets[real], background + 1, self.examples.held_out(indices, real)
        )

    def _in_fold(self, indices: Tensor, head: Head) -> Pipeline:
        """The pipeline with this head, and with a search that has not seen these photos."""
        pipeline = copy(self.pipeline)
        pipeline._modules = dict(pipeline._modules)
        pipeline.head = head
        pipeline.detector, pipeline.refiner = self.detection.blind_to(indices)
        return pipeline

    def _search(self, heads: list[Head]) -> Views:
        """Search each photo with parts that have not seen it, and learn to choose among views."""
        boxed = False if self.pipeline.options.locate == "search" else None

        def blind_to(indices: Tensor) -> Pipeline:
            return self._in_fold(indices, heads[self.examples.folds[indices[0]]])

        def search(photos: Photos, at: Tensor) -> list[Tensor]:
            pipeline = blind_to(at)
            return pipeline.view(photos, pipeline.candidates(photos, boxed)).fields()

        def look_closer(photos: Photos, at: Tensor) -> list[Tensor]:
            return blind_to(at).look_closer(photos, views.of_photos(at)).fields()

        views = Views.of_fields(self.examples.map("Cross-validating", self.everything, search))
        self.pipeline.judge.learn_choice(
            *views.of_photos(self.gestures), self.targets[self.gestures]
        )
        if not self.pipeline.options.augment:
            return views
        return Views.of_fields(self.examples.map("Looking closer", self.everything, look_closer))

    def _move_anchors(self, views: Views, share: float) -> None:
        """Move each anchor that is no given box to where the photo's own gesture shows best."""
        merits = self.pipeline.judge.merits(*views)
        own = self.targets.clamp_max(merits.shape[2] - 1)[:, None, None]
        best, places = merits.take_along_dim(own, 2)[..., 0].max(1)
        windows = pick(views.candidates, places).windows[:, 0]
        free = self.gestures & ~self.examples.boxed.to(best.device)
        self.anchors.windows[free] = (windows * surest(best, self.targets, share)[:, None])[free]
        order = merits[self.subset].amax(2).argsort(dim=1, descending=True, stable=True)
        liked = views.candidates.windows[self.subset].take_along_dim(order[..., None], 1)
        self.anchors.note_mistakes(self.subset, liked)


def _dealt(windows: Tensor, count: int) -> Tensor:
    """``(n, count, 5)``: those of ``(n, K, 5)`` windows that exist, in turn and again."""
    real = exists(windows)
    order = real.byte().argsort(dim=1, descending=True, stable=True)
    turns = torch.arange(count, device=order.device) % real.sum(1, keepdim=True).clamp_min(1)
    return windows.take_along_dim(order.gather(1, turns)[..., None], 1)
