"""Recognition on real photos: train on each set's ``train/``, and score on its ``test/``."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from time import perf_counter, process_time

import torch
from benchmarks.timing import mediapipe_seconds
from torch import Tensor

import gesturetorch as gt
from gesturetorch.data.datasets import LabelledFolder
from gesturetorch.recognition import Prediction
from gesturetorch.recognition.examples import Examples
from gesturetorch.recognition.training import Training

# The folder, whether its boxes are used in training, and the accuracy of MediaPipe with an SVM.
SETS = {
    "digits": ("digits", False, 0.990),
    "hgr1": ("hgr1", False, 0.893),
    "crops": ("crops", False, 0.832),
    "rooms": ("rooms", True, 0.916),
    "rooms-no-boxes": ("rooms", False, 0.916),
}
_TRAINING_THREADS = 2


def run(data: Path, mediapipe: Path | None) -> None:
    """Training is by the clock, on two threads. Prediction is CPU time on one, decoding aside."""
    print("| Set | Classifier | Accuracy | MediaPipe | No label | Training | Per photo |")
    print("|---|---|---|---|---|---|---|")
    notes = [note for name in SETS for note in _score_set(data, name, mediapipe)]
    print("", *notes, sep="\n", flush=True)
    _false_accepts(data / "crops")
    _paper_comparison(data)


def _score_set(data: Path, name: str, mediapipe: Path | None) -> Iterator[str]:
    """Print the set's rows of the table, and yield the notes that go below it."""
    folder, boxed, peer = SETS[name]
    boxes = data / folder / "train-boxes.csv" if boxed else None
    images, truth = _read(data / folder / "test")
    torch.set_num_threads(_TRAINING_THREADS)
    models = list(_fit_both(LabelledFolder(data / folder / "train", boxes=boxes)))
    torch.set_num_threads(1)
    if mediapipe:
        each = mediapipe_seconds(mediapipe, data / folder / "test", 1)
        yield f"{name}: MediaPipe takes {each * 1000:.1f} ms a photo"
    for model, training_time in models:
        model.predict(images[:2])
        start = process_time()
        found = model.predict(images)
        each = (process_time() - start) / len(images)
        right, classifier = _right(found, truth), model.options.classifier
        print(
            f"| {name} | {classifier} | {right.mean():.3f} | {peer:.3f} "
            f"| {found.labels.count(None)} of {len(truth)} | {training_time:.0f} s "
            f"| {each * 1000:.1f} ms |",
            flush=True,
        )
        gap = _calibration_error(found.scores, right)
        yield f"{name}, {classifier}: expected calibration error {gap:.3f}"
        if name == "crops":
            thirds = right[torch.stack([_lightness(x) for x in images]).argsort()].chunk(3)
            rates = ", ".join(f"{third.mean():.3f}" for third in thirds)
            yield f"crops, {classifier}: from the darkest third of skin to the lightest {rates}"
        if boxed:
            given = LabelledFolder(data / folder / "test", boxes=data / folder / "test-boxes.csv")
            photos, labels, places = zip(*(x for x in given if x[2] is not None), strict=True)
            rate = _right(model.predict(photos, places), labels).mean()
            yield f"{name}, {classifier}: {rate:.3f} in the {len(labels)} given test boxes"


@torch.no_grad()
def _fit_both(dataset: LabelledFolder) -> Iterator[tuple[gt.GestureRecognizer, float]]:
    """What ``fit`` gives with each classifier. Locating is the same for both, so it runs once."""
    start = perf_counter()
    located = gt.GestureRecognizer().pipeline
    examples = Examples(dataset, torch.device("cpu"), located.prepare, None)
    training = Training(located, examples)
    rows = training.locate()
    shared = perf_counter() - start
    for classifier in ("svm", "sparse"):
        start = perf_counter()
        model = gt.GestureRecognizer(classifier)
        training.pipeline = deepcopy(located)
        training.pipeline.options, training.pipeline.head = model.options, model.pipeline.head
        training.finish(rows)
        model.pipeline, model.labels = training.pipeline, examples.labels
        yield model, shared + perf_counter() - start


def _false_accepts(folder: Path) -> None:
    """Leave every fourth gesture out of training, and count how often it still gets a label."""
    dataset = LabelledFolder(folder / "train")
    left_out = dataset.classes[::4]
    dataset.examples = [example for example in dataset.examples if example.label not in left_out]
    images, truth = _read(folder / "test")
    found = gt.GestureRecognizer().fit(dataset).predict(images)
    unknown = torch.tensor([label in left_out for label in truth])
    named = torch.tensor([label is not None for label in found.labels])
    print(f"\n{folder.name} without {', '.join(left_out)}\n")
    print("| `min_score` | Known gestures right | False accepts |\n|---|---|---|")
    for least in (0, 0.5, 0.8, 0.9, 0.95, 0.99):
        kept = named & (found.scores >= least)
        right, accepted = (_right(found, truth) * kept)[~unknown], kept[unknown].float()
        print(f"| {least or 'none'} | {right.mean():.3f} | {accepted.mean():.3f} |", flush=True)


def _paper_comparison(data: Path) -> None:
    print("\n| Paper preset | Unsegmented | Segmented |\n|---|---|---|")
    for name in ("digits", "hgr1"):
        images, truth = _read(data / name / "test")
        rates = []
        for locate in ("whole", "segment"):
            model = gt.GestureRecognizer(preset="paper", locate=locate)
            model.fit(LabelledFolder(data / name / "train"))
            rates.append(_right(model.predict(images), truth).mean())
        print(f"| {name} | {rates[0]:.3f} | {rates[1]:.3f} |", flush=True)


def _read(folder: Path) -> tuple[list[Tensor], list[str]]:
    images, labels = zip(*LabelledFolder(folder), strict=True)
    return list(images), list(labels)


def _right(found: Prediction, truth: Sequence[str]) -> Tensor:
    return torch.tensor([a == b for a, b in zip(found.labels, truth, strict=True)]).float()


def _calibration_error(scores: Tensor, right: Tensor) -> float:
    """The mean gap between score and accuracy, over ten equally full bins."""
    gaps = (scores - right)[scores.argsort()].chunk(10)
    return float(sum(gap.sum().abs() for gap in gaps)) / len(scores)


def _lightness(image: Tensor) -> Tensor:
    """The median luma of a tight crop's middle third, which is skin under that photo's light."""
    height, width = image.shape[1:]
    middle = image[:, height // 3 : -(height // 3), width // 3 : -(width // 3)]
    return gt.ops.rgb_to_gray(middle).median()
