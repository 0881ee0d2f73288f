"""Following hands through video, and naming their postures over time."""

from gesturetorch.tracking.clips import predict_clip, train_on_clips
from gesturetorch.tracking.events import Event, EventFilter, watch
from gesturetorch.tracking.reader import PostureReader, Reading
from gesturetorch.tracking.tracker import Hand, HandTracker, Tracks

__all__ = [
    "Event",
    "EventFilter",
    "Hand",
    "HandTracker",
    "PostureReader",
    "Reading",
    "Tracks",
    "predict_clip",
    "train_on_clips",
    "watch",
]
