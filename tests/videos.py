"""Clips, files and a stand-in camera for the video tests."""

import time
from functools import cache

import cv2
import torch

from gesturetorch.data.synthetic import ClipOptions, synthetic_clip
from gesturetorch.data.video import VideoWriter
from gesturetorch.tracking import train_on_clips

POSTURES = ("2", "hand_closed", "hand_open")
STORY = ((None, 8), ("hand_open", 30), ("2", 30), (None, 22))


def clip(script, seed=0, frames=20, **options):
    options = ClipOptions(**{"clutter": 0.2, "skin_tone": 0.4, **options})
    return synthetic_clip(script, frames, seed=seed, options=options)


@cache
def posture_model():
    """Trained on clips that show a fist first, and their own posture for under half of the time."""
    labels = [*POSTURES] * 3
    scripts = [(("hand_closed", 11), (label, 9)) for label in labels]
    clips = [clip(script, seed).frames for seed, script in enumerate(scripts, 100)]
    return train_on_clips(clips, labels)


def write_video(path, frames, rate=30):
    with VideoWriter(path, rate) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def numbered_frames(count):
    """Flat frames whose red level is 8 times their number."""
    frames = torch.zeros(count, 3, 32, 48, dtype=torch.uint8)
    frames[:, 0] = torch.arange(count)[:, None, None] * 8
    return frames


def plug_in_camera(monkeypatch, path, rate=100):
    """Make camera 0 play this file once, at its own pace, and let no other camera open."""
    real = cv2.VideoCapture
    opened = []

    class Camera:
        def __init__(self, number):
            self._capture = real(str(path)) if number == 0 and path else real()
            opened.append(self._capture)

        def read(self):
            time.sleep(1 / rate)
            return self._capture.read()

        def __getattr__(self, name):
            return getattr(self._capture, name)

    def capture(*arguments):
        return Camera(*arguments) if isinstance(arguments[0], int) else real(*arguments)

    monkeypatch.setattr(cv2, "VideoCapture", capture)
    return opened
