"""Tracking, clips and events: accuracy on real and synthetic video, and time beside MediaPipe."""

import csv
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

import torch
from benchmarks.cutouts import CASES, cutout_clips
from benchmarks.timing import mediapipe_seconds
from torch import Tensor

import gesturetorch as gt
from gesturetorch.data.synthetic import DIGITS, ClipOptions, synthetic_clip
from gesturetorch.data.video import Video
from gesturetorch.evaluation import box_iou
from gesturetorch.recognition import LinearSVM
from gesturetorch.recognition.clip_training import ClipTraining
from gesturetorch.recognition.postures import PostureHead
from gesturetorch.tracking import EventFilter, PostureReader, predict_clip, train_on_clips
from gesturetorch.tracking.clips import sample_clip

PRESETS = ("default", "paper")
VIDEOS = ("office", "desk")
CLIP_FRAMES = 20
IDLE_CLIPS, IDLE_SECONDS, RATE = 18, 10, 30


def run(data: Path, mediapipe: Path | None) -> None:
    """Print every figure of docs/video.md."""
    tracking(data)
    cutouts(data)
    two_handed = real_clips(data)
    one_handed = synthetic_protocol()
    idle({"clips": two_handed, "synthetic": one_handed})
    speed(data, {"one hand": one_handed, "two hands": two_handed}, mediapipe)


def tracking(data: Path) -> None:
    print("Mean box IoU over the labelled frames; a missed hand counts 0")
    for name in VIDEOS:
        with Video(data / "tracking" / f"{name}.mp4") as video:
            frames = torch.stack([frame.image for frame in video])
        truth = torch.zeros(len(frames), 4)
        with (data / "tracking" / f"{name}.csv").open() as table:
            for row in csv.DictReader(table):
                frame, *box = map(int, row.values())
                truth[frame] = torch.tensor(box)
        scores = [f"{p} {mean_iou(tracked(frames, p), truth):.3f}" for p in PRESETS]
        print(f"  {name}: {', '.join(scores)}")


def cutouts(data: Path, split: str = "test", count: int = 6 * len(CASES)) -> None:
    print(f"Mean box IoU of {count} cut-out hands over rooms/{split}, against tight boxes")
    scores: dict[str, list[list[float]]] = defaultdict(list)
    for case, frames, truth in cutout_clips(data, split, count):
        scores[case].append([mean_iou(tracked(frames, preset), truth) for preset in PRESETS])
    scores["all"] = [row for rows in scores.values() for row in rows]
    for case, rows in scores.items():
        default, paper = map(fmean, zip(*rows, strict=True))
        print(f"  {case}: default {default:.3f}, paper {paper:.3f}")


def real_clips(data: Path) -> gt.GestureRecognizer:
    train, test = (sorted((data / "clips" / part).glob("*/*.mp4")) for part in ("train", "test"))
    models = {}
    for preset in PRESETS:
        model = models[preset] = train_on_clips(
            train, [p.parent.name for p in train], "svm", preset
        )
        right = sum(label_of(model, path) == path.parent.name for path in test)
        print(f"clips, {preset}: {right} of {len(test)} right")
    return models["default"]


def synthetic_protocol() -> gt.GestureRecognizer:
    """Paper 2's: 40 clips of each of ten postures, half for training. Test clips come in pairs."""
    labels = [DIGITS[index % 10] for index in range(200)]

    def clips(first_seed: int, pen: bool) -> list[Tensor]:
        options = ClipOptions(pen=pen)
        return [
            synthetic_clip(label, frames=CLIP_FRAMES, seed=seed, options=options).frames
            for seed, label in enumerate(labels, first_seed)
        ]

    train, tests, models = clips(0, False), [clips(200, False), clips(200, True)], {}
    for preset in PRESETS:
        model = models[preset] = train_on_clips(train, labels, "svm", preset)
        plain, pen = (
            fmean(label_of(model, clip) == label for clip, label in zip(test, labels, strict=True))
            for test in tests
        )
        print(f"400 synthetic clips, {preset}: {plain:.3f}, with a pen {pen:.3f}")
        fitting_time(model, train, labels)
    return models["default"]


def fitting_time(model: gt.GestureRecognizer, clips: list[Tensor], labels: list[str]) -> None:
    """The head's fit alone, on the rows that training makes of these clips."""
    views = [sample_clip(model, clip, 1) for clip in clips]
    kept = [index for index, sample in enumerate(views) if sample.frames]
    targets = torch.tensor([DIGITS.index(labels[index]) for index in kept])
    postures = PostureHead(model.options)
    assert isinstance(postures.head.classifier, LinearSVM)
    with torch.no_grad():
        training = ClipTraining(postures, [views[i].views for i in kept], targets, len(DIGITS))
        rows, classes, _ = training.examples()
    start = time.process_time()
    postures.head.fit(rows, classes, len(DIGITS) + 1)
    seconds = time.process_time() - start
    print(f"  fitting the SVM on {len(rows):,} rows of {len(kept)} clips: {seconds:.2f} s")


def idle(models: dict[str, gt.GestureRecognizer]) -> None:
    """Synthetic rooms with a swaying face and a bump of the camera, and no hand."""
    begins = dict.fromkeys(models, 0)
    for seed in range(IDLE_CLIPS):
        options = ClipOptions(face=True, clutter=(0.3, 1), bump_at=150, skin_wall=seed % 3 == 0)
        frames = synthetic_clip(None, IDLE_SECONDS * RATE, seed=1000 + seed, options=options).frames
        for name, model in models.items():
            reader, events = PostureReader(model), EventFilter()
            for number, frame in enumerate(frames):
                found = events.update(reader.update(frame, number / RATE), number / RATE)
                begins[name] += sum(event.kind == "begin" for event in found)
    minutes = IDLE_CLIPS * IDLE_SECONDS / 60
    for name, count in begins.items():
        print(f"Synthetic idle video, {name} model: {count / minutes:.2f} false events a minute")


def speed(data: Path, models: dict[str, gt.GestureRecognizer], python: Path | None) -> None:
    print("CPU time a frame to track and classify, decoding aside; median of 3 runs")
    for name in VIDEOS:
        path = data / "tracking" / f"{name}.mp4"
        with Video(path) as video:
            frames = list(video)
        for hands, (kind, model) in enumerate(models.items(), 1):
            own = []
            for _ in range(3):
                reader, start = PostureReader(model), time.process_time()
                for image, _, moment in frames:
                    reader.update(image, moment)
                own.append((time.process_time() - start) / len(frames))
            line = f"  {name}, {kind}: {median(own) * 1000:.2f} ms"
            if python is not None:
                peer = median(mediapipe_seconds(python, path, hands) for _ in range(3))
                line += (
                    f"; MediaPipe {peer * 1000:.2f} ms, of which this is {median(own) / peer:.2f}"
                )
            print(line)


def tracked(frames: Tensor, preset: str) -> Tensor:
    tracker = gt.HandTracker(preset)
    return torch.stack([tracker.update(frame).boxes[0, 0] for frame in frames])


def mean_iou(boxes: Tensor, truth: Tensor) -> float:
    return float(box_iou(boxes, truth)[truth[:, 2] > 0].mean())


def label_of(model: gt.GestureRecognizer, clip: Path | Tensor) -> object:
    hand = predict_clip(model, clip)
    return hand and hand.label
