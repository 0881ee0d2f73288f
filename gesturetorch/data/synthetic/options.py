"""What a caller can pin in a synthetic scene."""

from dataclasses import dataclass

import numpy as np

from gesturetorch.ops.checks import check_count

Span = float | tuple[float, float]

_LIMITS = {
    "skin_tone": (0, 1),
    "exposure": (0, 4),
    "colour_cast": (-1, 1),
    "noise": (0, 1),
    "clutter": (0, 1),
    "scale": (0.05, 1),
    "turn": (-180, 180),
    "sway": (0, 4),
}


@dataclass(frozen=True, kw_only=True)
class SceneOptions:
    """A number pins a quantity; a ``(low, high)`` pair draws it anew for each scene.

    Attributes:
        skin_tone: From 0, very light, to 1, very dark.
        exposure: The gain on every pixel.
        colour_cast: From -1, blue daylight, to 1, a warm lamp.
        noise: The sensor noise's standard deviation, where white is 1.
        clutter: From 0, a bare wall, to 1, a wall full of objects.
        scale: The open hand's length over the image's shorter side.
        turn: Degrees clockwise from upright.
        sleeve: Whether the forearm is sleeved; ``None`` leaves it to chance.
        left: Whether the hand is a left one; ``None`` leaves it to chance.
        skin_wall: Paint the wall a skin colour near the hand's.
        face: Put a face-like blob of the same skin beside the hand.
        hand: ``False`` gives the same scene without its hand.
    """

    skin_tone: Span = (0.0, 1.0)
    exposure: Span = (0.8, 1.15)
    colour_cast: Span = (-0.25, 0.25)
    noise: Span = (0.003, 0.015)
    clutter: Span = (0.0, 0.5)
    scale: Span = (0.55, 0.8)
    turn: Span = (-15.0, 15.0)
    sleeve: bool | None = None
    left: bool | None = False
    skin_wall: bool = False
    face: bool = False
    hand: bool = True

    def __post_init__(self) -> None:
        for name, span in vars(self).items():
            if name in _LIMITS:
                _check_span(span, name)


@dataclass(frozen=True, kw_only=True)
class ClipOptions(SceneOptions):
    """:class:`SceneOptions`, with a smaller hand, and what happens over time.

    Attributes:
        sway: How far the hand moves: 0 is still, 1 about a quarter of its length each way.
        pen: Lay a pen across the palm.
        bump_at: The frame at which the camera is knocked aside, to stay there.
        second_hand: The gesture that the person's other hand holds throughout.
    """

    scale: Span = (0.45, 0.6)
    sway: Span = 1.0
    pen: bool = False
    bump_at: int | None = None
    second_hand: str | None = None


def draw(span: Span, rng: np.random.Generator) -> float:
    """A value in ``span``. A pinned one uses up a draw too, so the later draws stay the same."""
    return rng.uniform(*np.broadcast_to(span, 2))


def toss(choice: bool | None, rng: np.random.Generator) -> bool:
    """``choice``, or a coin's if it is ``None``."""
    coin = rng.random() < 0.5
    return coin if choice is None else choice


def check_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return ``size`` if it is a height and a width."""
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise TypeError(f"size must be (height, width), not {size!r}")
    return check_count(size[0], "the height"), check_count(size[1], "the width")


def _check_span(span: Span, name: str) -> None:
    ends = np.asarray(span)
    if ends.shape not in ((), (2,)) or ends.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or a (low, high) pair, not {span!r}")
    low, high = np.broadcast_to(ends, 2)
    least, most = _LIMITS[name]
    if not least <= low <= high <= most:
        raise ValueError(f"{name} must lie between {least} and {most}, low end first, not {span}")
