"""Synthetic hands with exact masks, as photos and as clips. Nothing here is a real hand."""

from gesturetorch.data.synthetic.clips import SyntheticClip, synthetic_clip
from gesturetorch.data.synthetic.options import ClipOptions, SceneOptions
from gesturetorch.data.synthetic.photos import SyntheticHands, synthetic_hands
from gesturetorch.data.synthetic.postures import DIGITS, PAPER_GESTURES

__all__ = [
    "DIGITS",
    "PAPER_GESTURES",
    "ClipOptions",
    "SceneOptions",
    "SyntheticClip",
    "SyntheticHands",
    "synthetic_clip",
    "synthetic_hands",
]
