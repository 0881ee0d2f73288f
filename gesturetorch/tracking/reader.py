"""``PostureReader``: a tracker and a recogniser together, with labels that are steady in time."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_count, to_uint8
from gesturetorch.recognition.examples import Label
from gesturetorch.recognition.postures import rules_out_a_face
from gesturetorch.recognition.recognizer import GestureRecognizer
from gesturetorch.tracking.tracker import HandTracker, Tracks
from gesturetorch.tracking.views import Box, enclosing, finger_counts, posture_views

MIN_SCORE = 0.6

# No posture comes and goes within this time, so the recogniser need not see every frame.
_NAMING_SECONDS = 0.13
_SMOOTHING_SECONDS = 0.12
_SEARCH_SECONDS, _SEARCH_SCORE = 0.5, 0.7
# A head sways by less than this share of its size.
_SWAY = 0.5


class Reading(NamedTuple):
    """A hand in one frame. An unsure one has no label. Without a model it has no score either."""

    number: int
    box: Box
    state: str
    label: Label | None
    score: float | None


class PostureReader:
    """Follows the hands of one video, and names their postures.

    Args:
        model: Trained on clips or on photos. Without one, hands are only followed.
        max_hands: How many hands to report. A model with postures of two hands follows two anyway,
            and gives both the same label.
        min_score: A frame whose smoothed score is lower gets no label.
        preset: The tracker's; by default the one that the model was trained with.

    Attributes:
        tracks: What the tracker found in the last frame.
    """

    def __init__(
        self,
        model: GestureRecognizer | None = None,
        max_hands: int = 1,
        min_score: float = MIN_SCORE,
        preset: str | None = None,
    ):
        if model is not None and not isinstance(model, GestureRecognizer):
            raise TypeError(f"model must be a GestureRecognizer, not {type(model).__name__}")
        if model is not None and not model.labels:
            raise ValueError("the model is not trained: call fit, or GestureRecognizer.load")
        if not 0 <= min_score <= 1:
            raise ValueError(f"min_score must lie in 0–1, not {min_score!r}")
        self.model, self.min_score = model, min_score
        self.max_hands = check_count(max_hands, "max_hands")
        self._posture_hands = 0 if model is None else int(model.postures.hands)
        if preset is None:
            preset = (
                tracker_preset(model) if model is not None and self._posture_hands else "default"
            )
        self._tracker = HandTracker(preset, max(max_hands, self._posture_hands))
        self._scores: dict[int, Tensor] = {}
        # For each hand, its first box for as long as it has stayed there.
        self._homes: dict[int, Box | None] = {}
        self._named = self._searched = -math.inf

    @torch.no_grad()
    def update(self, image: Tensor, time: float) -> list[Reading]:
        """Take in the next ``(3, H, W)`` frame and its time in seconds."""
        self.tracks = self._tracker.update(image)
        boxes = present_boxes(self.tracks)
        steady = self.tracks.steady[0].tolist()
        if self.model is not None:
            self._scores = {number: s for number, s in self._scores.items() if number in boxes}
            self._homes = {n: _stayed(self._homes.get(n, box), box) for n, box in boxes.items()}
            if boxes and abs(time - self._named) >= _NAMING_SECONDS:
                self._name(self.model, to_uint8(image), boxes, time)
            if not boxes and abs(time - self._searched) >= _SEARCH_SECONDS:
                self._searched = time
                found = locate(self.model, image)
                if found is not None and not _may_be_a_face(self.model, image, found):
                    self._tracker.point_at(found)
        return [
            Reading(number, box, "steady" if steady[number] else "active", *self._verdict(number))
            for number, box in list(boxes.items())[: self.max_hands]
        ]

    def _name(
        self, model: GestureRecognizer, image: Tensor, boxes: dict[int, Box], time: float
    ) -> None:
        pair = dict(list(boxes.items())[:2])
        groups = [pair] if self._posture_hands == 2 else [{n: box} for n, box in boxes.items()]
        scores = posture_probabilities(model, image, self.tracks, groups).cpu()
        weight = 1 - math.exp(-abs(time - self._named) / _SMOOTHING_SECONDS)
        for group, fresh in zip(groups, scores, strict=True):
            for number in group:
                self._scores[number] = self._scores.get(number, fresh).lerp(fresh, weight)
        self._named = time

    def _verdict(self, number: int) -> tuple[Label | None, float | None]:
        if self.model is None or number not in self._scores:
            return None, None
        scores = self._scores[number].tolist()
        score = max(scores)
        sure = score >= self.min_score and (self._homes[number] is None or rules_out_a_face(scores))
        return self.model.labels[scores.index(score)] if sure else None, score


def _stayed(home: Box | None, box: Box) -> Box | None:
    """The ``home`` box, unless ``box`` has left it by more than a head's sway."""
    if home is None:
        return None
    side = max(home[2] - home[0], home[3] - home[1])
    return home if all(abs(a - b) < _SWAY * side for a, b in zip(home, box, strict=True)) else None


def tracker_preset(model: GestureRecognizer) -> str:
    """The tracker that a model's clips go through."""
    return "paper" if model.options.locate == "segment" else "default"


def present_boxes(tracks: Tracks) -> dict[int, Box]:
    """The first stream's boxes, by the numbers of their hands."""
    return {
        n: (x0, y0, x1, y1) for n, (x0, y0, x1, y1) in enumerate(tracks.boxes[0].tolist()) if x1
    }


def locate(model: GestureRecognizer, image: Tensor, score: float = _SEARCH_SCORE) -> Box | None:
    """Where the model's locator is sure of a gesture. It finds a hand that has never moved."""
    found = model.predict(image, min_score=score).hands[0]
    return found[0].box if found and found[0].label is not None else None


def _may_be_a_face(model: GestureRecognizer, image: Tensor, box: Box) -> bool:
    """Whether a model's postures doubt what its locator found, which may never have seen a face."""
    hands = int(model.postures.hands)
    if not hands:
        return False
    # A tracker of its own, because one that is pointed at a face learns its colours and stays.
    tracker = HandTracker(tracker_preset(model))
    tracker.update(image)
    tracker.point_at(box)
    tracks = tracker.update(image)
    if not (boxes := present_boxes(tracks)):
        return True
    views = posture_views(to_uint8(image), tracks, boxes, hands, model.options.features == "mold")
    return not rules_out_a_face(model.postures.probabilities(views[None])[0].tolist())


def posture_probabilities(
    model: GestureRecognizer, image: Tensor, tracks: Tracks, groups: list[dict[int, Box]]
) -> Tensor:
    """``(groups, labels)`` for the groups of hands that make up a posture each."""
    hands = int(model.postures.hands)
    if not hands:
        boxes = [enclosing(list(group.values())) for group in groups]
        return model.predict([image] * len(boxes), boxes).probabilities
    molds = model.options.features == "mold"
    with torch.inference_mode():
        views = [posture_views(image, tracks, group, hands, molds) for group in groups]
        fingers = None
        if model.postures.counts_fingers:
            fingers = torch.stack([finger_counts(image, tracks, group) for group in groups])
        return model.postures.probabilities(torch.stack(views), fingers)
