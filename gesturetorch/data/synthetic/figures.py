"""Hands, sleeves, pens and faces as capsules, in the hand model's axes and unit."""

import numpy as np
from numpy.typing import ArrayLike

# The parts of a scene. Zero is the wall.
PROP, ARM, HAND, SECOND_HAND = 1, 2, 3, 4

_FINGER_RADII = np.outer([1, 1.02, 0.97, 0.88], [0.116, 0.11, 0.098, 0.086])
_RADII = np.vstack([_FINGER_RADII, [0.22, 0.15, 0.12, 0.1]])
# The palm's side is lighter than the arm, and the fingertips are pinker.
_PALM_TINT = 1.03
_BONE_TINTS = np.array([[1.02, 1.01, 1.01], [1.01, 0.99, 0.99], [1.03, 0.98, 0.98]])


def capsules(
    starts: ArrayLike, ends: ArrayLike, colours: ArrayLike, relief: float = 1, part: int = PROP
) -> np.ndarray:
    """``(K, 13)`` capsules between ``x, y, z, radius`` points, as :mod:`raster` draws them."""
    rows = np.empty((np.size(starts) // 4, 13))
    rows[:, :4], rows[:, 4:8] = np.reshape(starts, (-1, 4)), np.reshape(ends, (-1, 4))
    rows[:, 8:11], rows[:, 11], rows[:, 12] = np.reshape(colours, (-1, 3)), relief, part
    return rows


def hand_figure(joints: np.ndarray, skin: np.ndarray, part: int) -> np.ndarray:
    """The palm, fingers and thumb around ``(5, 5, 3)`` joints."""
    points = np.dstack([joints[:, 1:], _RADII])
    heels = np.column_stack([joints[:, 0], np.full(5, 0.22)])
    knuckles = np.column_stack([joints[:, 1], np.full(5, 0.135)])
    # The fifth strip of the palm is the web between the thumb and the index finger.
    heels[4] = *joints[4, 2], 0.12
    knuckles[4] = *(0.75 * joints[0, 1] + 0.25 * joints[0, 0]), 0.12
    palm = capsules(heels, knuckles, skin * _PALM_TINT, 0.55, part)
    digits = capsules(points[:, :-1], points[:, 1:], np.tile(skin * _BONE_TINTS, (5, 1)), 0.8, part)
    return np.vstack([palm, digits])


def forearm_figure(skin: np.ndarray, length: float) -> np.ndarray:
    """A bare arm from the wrist down."""
    points = [(0, 0.08, -0.1, 0.28), (0, -0.2, -0.1, 0.275), (0, -1.8, -0.1, 0.39)]
    points.append((0, -1.8 - length, -0.1, 0.42))
    return capsules(points[:-1], points[1:], skin, 0.65, ARM)


def sleeve_figure(colour: np.ndarray, cuff: float, length: float) -> np.ndarray:
    """Folds of cloth that begin ``cuff`` below the wrist."""
    folds = [(x, -cuff - 0.14 + 0.3 * x * x, -x * x, 0.13) for x in np.linspace(-0.26, 0.26, 5)]
    elbows = np.multiply(folds, (1.35, 0, 1, 1.3)) - (0, 1.8, 0, 0)
    ends = elbows - (0, length, 0, 0)
    return capsules(np.vstack([folds, elbows]), np.vstack([elbows, ends]), colour, 0.4)


def pen_figure(joints: np.ndarray, colour: np.ndarray, slant: float) -> np.ndarray:
    """A pen through the middle of the palm, ``slant`` radians off the horizontal."""
    middle = np.append(joints[:4, :2].mean((0, 1)), 0.05)
    half = np.array([np.cos(slant), np.sin(slant), 0, 0]) * 0.85
    point = middle + 1.2 * half - (0, 0, 0, 0.04)
    return capsules([middle - half, middle + half], [middle + half, point], colour)


def face_figure(skin: np.ndarray, shirt: np.ndarray, length: float) -> np.ndarray:
    """A head centred on the origin, over a neck and a shirt."""
    hair, lips = np.array([0.13, 0.1, 0.09]), skin * (0.85, 0.62, 0.62)
    return np.vstack(
        [
            capsules((0, 0.22, 0, 0.72), (0, -0.4, 0, 0.56), skin, 0.6),
            capsules((0, 0.44, -0.12, 0.76), (0, 0.3, -0.3, 0.78), hair, 0.6),
            capsules((0, -0.6, -0.4, 0.36), (0, -1.15, -0.4, 0.38), skin * 0.88, 0.6),
            capsules((-0.7, -1.75, -0.5, 0.55), (0.7, -1.75, -0.5, 0.55), shirt, 0.5),
            capsules((0, -2.4, -0.7, 1.1), (0, -2.4 - length, -0.7, 1.1), shirt, 0.5),
            capsules((-0.35, 0.13, 0.5, 0.05), (-0.2, 0.13, 0.5, 0.055), hair),
            capsules((0.35, 0.13, 0.5, 0.05), (0.2, 0.13, 0.5, 0.055), hair),
            capsules((0, 0.08, 0.38, 0.06), (0, -0.2, 0.45, 0.1), skin),
            capsules((-0.16, -0.52, 0.45, 0.05), (0.16, -0.52, 0.45, 0.05), lips),
        ]
    )


def place(figure: np.ndarray, matrix: np.ndarray, unit: float, origin: np.ndarray) -> np.ndarray:
    """``figure`` in pixels: turned by ``matrix``, scaled by ``unit`` and moved to ``origin``."""
    placed = figure.copy()
    for end in (0, 4):
        placed[:, end : end + 3] = figure[:, end : end + 3] @ matrix * (unit, -unit, unit)
        placed[:, end : end + 2] += origin
        placed[:, end + 3] *= unit
    return placed


def bounds(figure: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest ``x, y`` that ``figure`` covers."""
    points = figure[:, :8].reshape(-1, 4)
    return (points[:, :2] - points[:, 3:]).min(0), (points[:, :2] + points[:, 3:]).max(0)
