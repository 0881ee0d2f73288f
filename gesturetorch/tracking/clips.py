"""Training on labelled clips, and naming the posture of a whole clip."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.video import Video
from gesturetorch.ops.checks import check_pixels, check_tensor, to_uint8
from gesturetorch.recognition.clip_training import ClipTraining
from gesturetorch.recognition.examples import Label, sorted_labels
from gesturetorch.recognition.ksvd import Progress
from gesturetorch.recognition.photos import working_shape
from gesturetorch.recognition.postures import FACE_LEAD, PostureHead, fingertips, posture_lead
from gesturetorch.recognition.prediction import Hand
from gesturetorch.recognition.recognizer import GestureRecognizer
from gesturetorch.recognition.resizing import resize
from gesturetorch.recognition.training import CrossValidation
from gesturetorch.tracking.reader import locate, present_boxes, tracker_preset
from gesturetorch.tracking.tracker import HandTracker
from gesturetorch.tracking.views import Box, enclosing, finger_counts, posture_views

#: A video file, or ``(T, 3, H, W)`` frames.
Clip = StrPath | Tensor

_MOST_FRAMES = 48
# A label takes two hands if half of its clips show two in at least this share of their frames.
_TWO_HAND_SHARE = 0.3
# The locator learns from about this many stills, and from no more than a few of each clip.
_STILLS, _MOST_STILLS_A_CLIP = 160, 4
_SEARCH_FRAMES, _CHECKED_FRAMES = 15, 8
# The lead over no posture that a clip needs. What never moved or raised a finger may be a face.
_LEAST_LEAD, _FINGER_SHARE = -0.5, 0.25

_log = logging.getLogger(__name__)


class Shot(NamedTuple):
    """A frame's number, the boxes of its hands, their views, and for two hands finger counts."""

    number: int
    boxes: list[Box]
    views: Tensor
    fingers: Tensor | None = None

    @property
    def box(self) -> Box:
        return enclosing(self.boxes)


@dataclass(frozen=True)
class Sample:
    """Evenly spaced frames of a clip, of those with a hand.

    Attributes:
        confirmed: Whether the hand ever moved or showed several fingers.
    """

    frames: list[Shot]
    confirmed: bool

    @property
    def views(self) -> Tensor:
        return torch.stack([shot.views for shot in self.frames])

    @property
    def fingers(self) -> Tensor | None:
        counts = [shot.fingers for shot in self.frames if shot.fingers is not None]
        return torch.stack(counts) if counts else None

    @property
    def may_be_a_face(self) -> bool:
        raised = fingertips(self.views[:, 0, 1:] > 127) > 0
        return not self.confirmed and bool(raised.float().mean() < _FINGER_SHARE)

    @property
    def two_hand_share(self) -> float:
        return sum(len(shot.boxes) == 2 for shot in self.frames) / max(len(self.frames), 1)


def train_on_clips(
    clips: Sequence[Clip],
    labels: Sequence[Label | None],
    classifier: str = "svm",
    preset: str = "default",
    device: torch.device | str = "cpu",
    progress: Progress | None = None,
    **options: Any,
) -> GestureRecognizer:
    """Learn postures from clips. The model names clips, live video and photos.

    Args:
        clips: Each shows its posture for at least a quarter of the time that it shows a hand.
        labels: Strings or integers. ``None`` marks a clip with no known posture.
        classifier: ``"svm"`` or ``"sparse"``.
        preset: ``"paper"`` is paper 2: its tracker, its mold and a linear SVM.
        device: Where the classifier is trained.
        progress: Called with a stage's name, the work done and the stage's total.
        **options: Other fields of ``RecognizerOptions``, such as ``mirror=False``.
    """
    if len(clips) != len(labels):
        raise ValueError(f"there are {len(labels)} labels for {len(clips)} clips")
    names, report = sorted_labels(list(labels)), progress or (lambda *_: None)
    options.setdefault("features", "mold" if preset == "paper" else None)
    model = GestureRecognizer(classifier, preset, **options).to(device)
    targets = torch.tensor([[*names, None].index(label) for label in labels])
    samples, hands = _sample_all(model, clips, labels, report)

    def prepared() -> tuple[ClipTraining, list[int]]:
        kept = [index for index, sample in enumerate(samples) if sample.frames]
        if missing := [name for c, name in enumerate(names) if c not in targets[kept]]:
            raise ValueError(f"no hand was found in any clip of {missing[0]!r}")
        views = [samples[index].views.to(device) for index in kept]
        postures = PostureHead(model.options).to(device)
        return ClipTraining(postures, views, targets[kept], len(names)), kept

    with torch.no_grad():
        training, kept = prepared()
        count = min(max(_STILLS // len(kept), 1), _MOST_STILLS_A_CLIP)
        stills = [
            (image, labels[index], box)
            for index, telling in zip(kept, training.telling, strict=True)
            for image, box in _stills(clips[index], samples[index], telling[:count].tolist())
        ]
        for clip, label, sample in zip(clips, labels, samples, strict=True):
            if label is None and not sample.frames:  # An empty room still teaches the locator.
                frames = islice(frames_of(clip), 0, count * _SEARCH_FRAMES, _SEARCH_FRAMES)
                stills += [(_as_photo(image), None, None) for image in frames]
        model.fit(stills, progress=progress)  # type: ignore[arg-type]
        if unsure := [i for i in kept if not samples[i].confirmed and labels[i] is not None]:
            for index in unsure:
                located = sample_clip(model, clips[index], hands)
                samples[index] = located if located.frames else samples[index]
            training, kept = prepared()
        report("Training on the clips", 0, 1)
        fingers = [counts for index in kept if (counts := samples[index].fingers) is not None]
        verdicts = dict(zip(kept, training.fit(fingers or None), strict=True))
    for index, clip in enumerate(clips):
        if index not in verdicts and labels[index] is not None:
            _log.warning("no hand in %s", f"clip {index}" if isinstance(clip, Tensor) else clip)
    model.postures = training.postures
    model.postures.hands.fill_(hands)
    predicted = [[*names, None][verdicts.get(index, -1)] for index in range(len(clips))]
    model.cross_validation = CrossValidation(list(labels), predicted)
    return model


@torch.no_grad()
def predict_clip(
    model: GestureRecognizer, clip: Clip, min_score: float | None = None
) -> Hand | None:
    """The posture that a clip shows, with its box in the frame that shows it best.

    Returns:
        ``None`` for no hand or no known posture. A hand below ``min_score`` has the label ``None``.
    """
    hands = int(model.postures.hands)
    sample = sample_clip(model, clip, max(hands, 1))
    if not sample.frames:
        return None
    if hands:
        margins = model.postures(sample.views, sample.fingers)
        if posture_lead(margins) < (FACE_LEAD if sample.may_be_a_face else _LEAST_LEAD):
            return None
        scores = model.postures.clip_probabilities(margins)
    else:
        found = [model.predict(image, box) for image, box in _revisit(clip, sample.frames)]
        margins = torch.cat([f.probabilities * (f.labels[0] is not None) for f in found])
        scores = margins.topk(max(len(margins) // 4, 1), 0).values.mean(0)
        scores = torch.cat([scores, scores.new_full((1,), 0.5 / len(scores))])
    best = int(scores.argmax())
    if best == len(model.labels):
        return None
    score, box = float(scores[best]), sample.frames[int(margins[:, best].argmax())].box
    return Hand(model.labels[best] if score >= (min_score or 0) else None, score, box)


def sample_clip(model: GestureRecognizer, clip: Clip, hands: int) -> Sample:
    """Track a clip. If its hand never proves itself, a trained model's locator has the say."""
    sample = _track(model, clip, hands, search=False)
    if sample.confirmed or not model.labels:
        return sample
    checked = sample.frames[:: len(sample.frames) // _CHECKED_FRAMES + 1]
    for image, (x0, y0, x1, y1) in _revisit(clip, checked):
        box = locate(model, image, 0.0)
        if box and x0 < (box[0] + box[2]) / 2 < x1 and y0 < (box[1] + box[3]) / 2 < y1:
            return sample
    return _track(model, clip, hands, search=True)


def frames_of(clip: Clip) -> Iterator[Tensor]:
    """A clip's ``(3, H, W)`` ``uint8`` frames."""
    if isinstance(clip, str | os.PathLike):
        with Video(clip) as video:
            yield from (frame.image for frame in video)
    else:
        yield from map(to_uint8, check_pixels(check_tensor(clip, "a clip", "T 3 H W"), "clips"))


def _revisit(clip: Clip, shots: list[Shot]) -> Iterator[tuple[Tensor, Box]]:
    """The frames of these shots, read again in the clip's order, with their boxes."""
    boxes = {shot.number: shot.box for shot in shots}
    for number, image in enumerate(islice(frames_of(clip), max(boxes, default=-1) + 1)):
        if number in boxes:
            yield image, boxes[number]


def _track(model: GestureRecognizer, clip: Clip, hands: int, search: bool) -> Sample:
    tracker = HandTracker(tracker_preset(model), hands, eager=not search)
    frames: list[Shot] = []
    seen, step, confirmed = 0, 1, False
    for number, image in enumerate(frames_of(clip)):
        tracks = tracker.update(image)
        boxes = present_boxes(tracks)
        confirmed = confirmed or bool(tracks.confirmed.any())
        if search and not boxes and number % _SEARCH_FRAMES == 0 and (box := locate(model, image)):
            tracker.point_at(box)
        if boxes and seen % step == 0:
            views = posture_views(image, tracks, boxes, hands, model.options.features == "mold")
            fingers = finger_counts(image, tracks, boxes).cpu() if hands == 2 else None
            frames.append(Shot(number, list(boxes.values()), views.cpu(), fingers))
            if len(frames) > _MOST_FRAMES:
                frames, step = frames[::2], step * 2
        seen += bool(boxes)
    return Sample(frames, confirmed and not search)


def _sample_all(
    model: GestureRecognizer,
    clips: Sequence[Clip],
    labels: Sequence[Label | None],
    report: Progress,
) -> tuple[list[Sample], int]:
    """Every clip's sample, and the number of hands that the postures need."""
    hands, samples = 1 if model.options.features == "mold" else 2, []
    for clip in clips:
        samples.append(sample_clip(model, clip, hands))
        report("Tracking", len(samples), len(clips))
    pairs = [
        label
        for label, sample in zip(labels, samples, strict=True)
        if label is not None and sample.two_hand_share >= _TWO_HAND_SHARE
    ]
    if hands == 1 or any(2 * pairs.count(label) >= [*labels].count(label) for label in {*pairs}):
        return samples, hands
    for index, sample in enumerate(samples):
        if sample.two_hand_share:
            samples[index] = sample_clip(model, clips[index], 1)
        else:
            alone = [Shot(shot.number, shot.boxes, shot.views[1:2]) for shot in sample.frames]
            samples[index] = replace(sample, frames=alone)
    return samples, 1


def _stills(
    clip: Clip, sample: Sample, places: list[int]
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """These frames of the sample as small photos, with their boxes if the tracker was sure."""
    for image, box in _revisit(clip, [sample.frames[place] for place in places]):
        photo = _as_photo(image)
        zoom = torch.tensor([photo.shape[2] / image.shape[2], photo.shape[1] / image.shape[1]] * 2)
        yield photo, torch.tensor(box) * zoom if sample.confirmed else None


def _as_photo(image: Tensor) -> Tensor:
    return resize(image[None], list(working_shape(*image.shape[1:])))[0]
