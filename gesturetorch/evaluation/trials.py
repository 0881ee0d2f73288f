"""One method on one photo: its given strokes, and then the simulated user's dots."""

import time
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Protocol

import torch
from torch import Tensor

from gesturetorch.evaluation.metrics import Truth
from gesturetorch.evaluation.opencv_peer import OpenCVEditor
from gesturetorch.evaluation.overlap import iou
from gesturetorch.evaluation.simulated_user import next_dot
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND
from gesturetorch.segmentation.interactive import InteractiveSegmenter

#: Each method, and its name in the figures.
METHODS = {
    "default": "gesturetorch",
    "paper": "paper preset",
    "boykov_jolly": "Boykov–Jolly",
    "random_walker": "random walker",
    "geodesic_star": "geodesic star",
    "opencv": "cv2.grabCut",
}


class _Editor(Protocol):
    def add_seeds(self, seeds: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Trial:
    """The scores after the strokes, and after each dot. A perfect mask keeps its scores.

    Attributes:
        distance: The boundary distance, in pixels.
        seconds: The CPU time of the first mask, and of each edit that was made.
    """

    region: list[float] = field(default_factory=list)
    distance: list[float] = field(default_factory=list)
    iou: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


def installed_methods() -> list[str]:
    """The :data:`METHODS` that can run here."""
    return [method for method in METHODS if method != "opencv" or find_spec("cv2")]


def run_trial(method: str, image: Tensor, strokes: Tensor, truth: Truth, dots: int) -> Trial:
    """Segment a ``(3, H, W)`` CPU image from ``(H, W)`` strokes, and correct it ``dots`` times."""
    load_kernels(method)
    trial, began = Trial(), time.process_time()
    editor = _editor(method, image)
    seeds: Tensor | None = strokes
    for _ in range(dots + 1):
        if seeds is not None:
            mask = editor.add_seeds(seeds)
            trial.seconds.append(time.process_time() - began)
        trial.region.append(float(truth.region_accuracy(mask)))
        trial.distance.append(float(truth.boundary_distance(mask)))
        trial.iou.append(float(iou(mask, truth.masks, truth.scored)))
        seeds = next_dot(mask, truth.masks, truth.scored)
        began = time.process_time()
    return trial


def _editor(method: str, image: Tensor) -> _Editor:
    return OpenCVEditor(image) if method == "opencv" else InteractiveSegmenter(image, method)


@cache
def load_kernels(method: str) -> None:
    """A first edit in this process, so that no later one waits for imports or compiling."""
    seeds = torch.zeros(32, 32, dtype=torch.uint8)
    seeds[:4], seeds[12:20, 12:20] = BACKGROUND, FOREGROUND
    _editor(method, (seeds * 100).expand(3, -1, -1)).add_seeds(seeds)
