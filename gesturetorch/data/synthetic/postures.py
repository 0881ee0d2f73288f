"""The jointed hand and its postures.

The model is a right hand with its wrist at the origin: x points to the thumb's side, y to the
fingers and z out of the palm. The unit is the palm's length, and the open hand is two units long.
"""

from dataclasses import dataclass

import numpy as np

PAPER_GESTURES = ("hand_closed", "hand_open", "wrist_extension", "wrist_flexion", "fine_pitch")
DIGITS = tuple("0123456789")

HAND_LENGTH = 2.0

# Index, middle, ring and little finger.
_KNUCKLES = np.array([[0.31, 0.97, 0], [0.1, 1.02, 0], [-0.11, 0.98, 0], [-0.31, 0.88, 0]])
_BONES = np.outer([0.83, 0.92, 0.85, 0.68], [0.46, 0.3, 0.24])
_HEELS = np.array([[0.12, 0.2, 0], [0.04, 0.2, 0], [-0.04, 0.2, 0], [-0.13, 0.2, 0]])
_THUMB_ROOT = (0.15, 0.22, 0.04)

# Degrees of bend at a finger's three joints.
_UP = (4, 4, 3)
_FOLDED = (76, 98, 45)
_BOWED = (58, 78, 30)
_ARCHED = (28, 52, 38)
_POINTED = (48, 28, 16)
_RELAXED = (10, 14, 8)

# The thumb's two joints and its tip.
_OUT = ((0.5, 0.45, 0.06), (0.73, 0.67, 0.06), (0.93, 0.82, 0.04))
_BESIDE = ((0.46, 0.48, 0.08), (0.61, 0.76, 0.1), (0.71, 0.99, 0.1))
_ACROSS = ((0.38, 0.48, 0.2), (0.12, 0.62, 0.3), (-0.14, 0.62, 0.28))
_CLASPING = ((0.44, 0.48, 0.2), (0.32, 0.72, 0.46), (0.05, 0.8, 0.56))
_REACHING = ((0.33, 0.44, 0.25), (0.14, 0.6, 0.46), (-0.08, 0.76, 0.56))
_OPPOSED = ((0.32, 0.42, 0.34), (0.3, 0.62, 0.6), (0.25, 0.88, 0.7))
_PINCHING = ((0.32, 0.42, 0.36), (0.31, 0.72, 0.62), (0.31, 1.1, 0.82))

_Triple = tuple[float, float, float]


@dataclass(frozen=True)
class _Posture:
    bends: tuple[_Triple, _Triple, _Triple, _Triple]
    thumb: tuple[_Triple, _Triple, _Triple]
    spreads: tuple[float, float, float, float] = (0, 0, 0, 0)  # degrees towards the thumb
    touches: int | None = None  # the finger whose tip the thumb meets
    yaw: float = 0  # degrees about the forearm; at 90 the palm faces right
    wrist: float = 0  # degrees of flexion


_POSTURES = {
    "hand_closed": _Posture((_FOLDED,) * 4, _CLASPING),
    "hand_open": _Posture((_UP,) * 4, _BESIDE, (5, 0, -5, -11)),
    "wrist_extension": _Posture((_UP,) * 4, _BESIDE, (3, 0, -3, -6), yaw=-58, wrist=-58),
    "wrist_flexion": _Posture((_RELAXED,) * 4, _BESIDE, (3, 0, -3, -6), yaw=-68, wrist=62),
    "fine_pitch": _Posture((_POINTED, _FOLDED, _FOLDED, _FOLDED), _PINCHING, touches=0, yaw=-74),
    "0": _Posture((_ARCHED,) * 4, _OPPOSED, touches=1, yaw=76, wrist=-14),
    "1": _Posture((_UP, _FOLDED, _FOLDED, _FOLDED), _CLASPING),
    "2": _Posture((_UP, _UP, _FOLDED, _FOLDED), _REACHING, (10, -7, 0, 0)),
    "3": _Posture((_UP, _UP, _FOLDED, _FOLDED), _OUT, (10, -7, 0, 0)),
    "4": _Posture((_UP,) * 4, _ACROSS, (10, 1, -8, -19)),
    "5": _Posture((_UP,) * 4, _OUT, (14, 1, -12, -28)),
    "6": _Posture((_UP, _UP, _UP, _BOWED), _REACHING, (12, 0, -12, 10), touches=3),
    "7": _Posture((_UP, _UP, _BOWED, _UP), _REACHING, (12, -1, 0, -18), touches=2),
    "8": _Posture((_UP, _BOWED, _UP, _UP), _REACHING, (9, 0, -7, -21), touches=1),
    "9": _Posture((_BOWED, _UP, _UP, _UP), _OPPOSED, (0, 3, -9, -23), touches=0),
}
GESTURES = tuple(_POSTURES)


def pose_joints(gesture: str, rng: np.random.Generator) -> np.ndarray:
    """One person's try at ``gesture``, with z towards the camera and the forearm along -y.

    Returns:
        ``(5, 5, 3)``: for each finger and then the thumb, five points from the wrist to the tip.
    """
    posture = _POSTURES[gesture]
    pitch = np.radians(posture.bends + rng.uniform(-6, 6, (4, 3))).cumsum(1)
    spread = np.radians(posture.spreads + rng.uniform(-2.5, 2.5, 4))[:, None]
    headings = np.stack(
        [np.cos(pitch) * np.sin(spread), np.cos(pitch) * np.cos(spread), np.sin(pitch)], -1
    )
    bones = headings * (_BONES * rng.uniform(0.94, 1.06))[..., None]

    joints = np.empty((5, 5, 3))
    joints[:4, 0], joints[:4, 1] = _HEELS, _KNUCKLES
    joints[:4, 2:] = _KNUCKLES[:, None] + bones.cumsum(1)
    joints[4, 0], joints[4, 1] = _HEELS[1], _THUMB_ROOT
    joints[4, 2:] = posture.thumb + rng.uniform(-0.025, 0.025, (3, 3))
    if posture.touches is not None:
        reach = joints[posture.touches, 4] + (0, -0.08, 0.08) - joints[4, 4]
        joints[4, 2:] += np.outer([0.1, 0.5, 1], reach)
    joints[..., 0] *= rng.uniform(0.94, 1.08)

    flexion = rotation(1, 2, posture.wrist + rng.uniform(-8, 8))
    return joints @ flexion @ rotation(2, 0, posture.yaw + rng.uniform(-10, 10))


def rotation(source: int, target: int, degrees: float) -> np.ndarray:
    """The ``(3, 3)`` matrix that turns row vectors from axis ``source`` towards ``target``."""
    matrix = np.eye(3)
    angle = np.radians(degrees)
    matrix[source, source] = matrix[target, target] = np.cos(angle)
    matrix[source, target], matrix[target, source] = np.sin(angle), -np.sin(angle)
    return matrix
