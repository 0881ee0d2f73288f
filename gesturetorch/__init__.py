"""Hand segmentation and gesture recognition as batched PyTorch tensor code."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gesturetorch import nn as nn
    from gesturetorch import ops as ops
    from gesturetorch.data.images import read_image as read_image
    from gesturetorch.detection import Detections as Detections
    from gesturetorch.detection import HandDetector as HandDetector
    from gesturetorch.detection import detect_hands as detect_hands
    from gesturetorch.recognition.recognizer import GestureRecognizer as GestureRecognizer
    from gesturetorch.segmentation.grabcut import grabcut as grabcut
    from gesturetorch.segmentation.hands import segment_hands as segment_hands
    from gesturetorch.segmentation.interactive import InteractiveSegmenter as InteractiveSegmenter
    from gesturetorch.segmentation.refine import refine as refine
    from gesturetorch.tracking.events import watch as watch
    from gesturetorch.tracking.tracker import HandTracker as HandTracker

# Names load on first use, so that the command line can answer --help without torch.
_SUBPACKAGES = (
    "data",
    "detection",
    "evaluation",
    "nn",
    "ops",
    "recognition",
    "segmentation",
    "tracking",
)
_HOMES = {
    "Detections": "detection",
    "GestureRecognizer": "recognition.recognizer",
    "HandDetector": "detection",
    "HandTracker": "tracking.tracker",
    "InteractiveSegmenter": "segmentation.interactive",
    "detect_hands": "detection",
    "grabcut": "segmentation.grabcut",
    "read_image": "data.images",
    "refine": "segmentation.refine",
    "segment_hands": "segmentation.hands",
    "watch": "tracking.events",
}

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
