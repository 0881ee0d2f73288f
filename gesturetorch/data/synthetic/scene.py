"""One random room, person and camera: what photos and clips have in common."""

import colorsys
import math

import numpy as np

from gesturetorch.data.synthetic import figures
from gesturetorch.data.synthetic.options import SceneOptions, draw, toss
from gesturetorch.data.synthetic.postures import HAND_LENGTH, rotation

# sRGB, from very light to very dark.
_SKIN_TONES = np.array(
    [(228, 195, 178), (218, 174, 147), (196, 147, 115), (165, 115, 85), (120, 80, 58), (76, 50, 39)]
)
_WARM_CAST = np.array([0.14, 0.0, -0.24])
_MOST_OBJECTS = 24
_NOISE_SHIFTS, _NOISE_STRIDE = 4096, 1021


class Scene:
    """Everything that is drawn by chance once, and the means to render it.

    Each subject has its own stream of random numbers, so an option changes only what it names.

    Args:
        size: The frame's height and width.
        options: The ranges to draw from.
        key: The integers that seed the scene.
        margin: Pixels of wall beyond each edge, for a camera that moves.
    """

    def __init__(
        self, size: tuple[int, int], options: SceneOptions, key: tuple[int, ...], margin: int = 0
    ) -> None:
        rng, room, sensor, self.rng = np.random.default_rng(key).spawn(4)
        self.size, self._margin = size, margin
        self.extent = np.array(size[::-1], float)

        tone = draw(options.skin_tone, rng)
        self.skin = _skin_colour(tone, rng)
        self.unit = draw(options.scale, rng) * min(size) / HAND_LENGTH
        self.turn = draw(options.turn, rng)
        self.left = toss(options.left, rng)
        # A camera sees a person's right hand to the left of their face and their other hand.
        self.side = 1 if self.left else -1

        # Long enough to leave the frame from anywhere, in any direction.
        length = math.hypot(*size) / self.unit
        shirt, cuff = _cool_colour(rng, (0.1, 0.7), (0.15, 0.75)), rng.uniform(0.15, 0.6)
        self._forearm = figures.forearm_figure(self.skin, length)
        sleeved = toss(options.sleeve, rng)
        self._sleeves = [figures.sleeve_figure(shirt, cuff, length)] if sleeved else []
        self._face = figures.face_figure(self.skin, shirt, length) if options.face else None
        self._face_height = rng.uniform(0.3, 0.42)

        lamp = np.array([rng.uniform(-0.7, 0.7), rng.uniform(-0.7, 0.1), 1])
        self._light = lamp / np.linalg.norm(lamp)
        self._shadow = rng.uniform(0.05, 0.25)
        gain = draw(options.exposure, rng) * (1 + draw(options.colour_cast, rng) * _WARM_CAST)
        self._gain = (255 * gain[:, None, None] * _falloff(size, rng)).astype(np.float32)
        grain = sensor.standard_normal(self._gain.size + _NOISE_SHIFTS, np.float32)
        self._grain = grain * np.float32(255 * draw(options.noise, rng))

        plain = _cool_colour(room, (0, 0.25), (0.45, 0.92))
        skin_like = _skin_colour(tone + room.choice((-0.12, 0.12)), room)
        self._wall = np.empty((3, size[0] + 2 * margin, size[1] + 2 * margin), np.float32)
        self._wall[:] = (skin_like if options.skin_wall else plain)[:, None, None]
        _add_clutter(self._wall, round(draw(options.clutter, room) * _MOST_OBJECTS), room)

    def settle(
        self, hands: list[np.ndarray], matrix: np.ndarray, side: int, slack: np.ndarray
    ) -> np.ndarray:
        """A random place for the wrist from which each of ``hands`` lies inside the frame.

        ``side`` is -1 or 1 for the left or right edge and 0 for anywhere, and ``slack`` is the
        ``x, y`` room to spare in pixels.
        """
        low, high = figures.bounds(figures.place(np.vstack(hands), matrix, self.unit, np.zeros(2)))
        least, most = slack + 1 - low, self.extent - slack - 1 - high
        share = self.rng.uniform(0.1, 0.9, 2)
        if side:
            share[0] = 0.5 + side * (0.5 - 0.15 * share[0])
        return least + np.where(least < most, share, 0.5) * (most - least)

    def arm(self, hand: np.ndarray, matrix: np.ndarray, wrist: np.ndarray) -> list[np.ndarray]:
        """The layers of ``hand`` on its forearm and in its sleeve, in pixels."""
        layers = [np.vstack([hand, self._forearm]), *self._sleeves]
        return [figures.place(layer, matrix, self.unit, wrist) for layer in layers]

    def face(self, side: int, nod: np.ndarray) -> list[np.ndarray]:
        """The face's layer, if there is one, ``nod`` pixels from its place on ``side``."""
        if self._face is None:
            return []
        centre = self.extent * (0.5 + 0.28 * side, self._face_height) + nod
        return [figures.place(self._face, np.eye(3), 0.9 * self.unit, centre)]

    def render(
        self, layers: list[np.ndarray], frame: int = 0, shift: tuple[int, int] = (0, 0)
    ) -> tuple[np.ndarray, np.ndarray]:
        """``(3, H, W)`` pixels and ``(H, W)`` parts of ``layers``, back to front, on the wall.

        ``shift`` moves the whole view right and down, by at most the margin. Each ``frame``
        has other noise.
        """
        from gesturetorch.data.synthetic.raster import paint

        left, top = self._margin - shift[0], self._margin - shift[1]
        image = self._wall[:, top : top + self.size[0], left : left + self.size[1]].copy()
        parts = np.zeros(self.size, np.uint8)
        for layer in layers:
            moved = layer.copy()
            moved[:, [0, 1, 4, 5]] += shift * 2
            paint(image, parts, moved, self._light, self.unit, self._shadow)
        image *= self._gain
        # Sliding one field of noise is as good as a new one for each frame, and far cheaper.
        start = frame * _NOISE_STRIDE % _NOISE_SHIFTS
        image += self._grain[start : start + image.size].reshape(image.shape)
        return image.clip(0, 255, out=image).round(out=image).astype(np.uint8), parts


def orientation(turn: float, left: bool) -> np.ndarray:
    """The matrix that mirrors the model if ``left``, then turns it ``turn`` degrees clockwise."""
    return np.diag([-1 if left else 1, 1, 1]) @ rotation(1, 0, turn)


def _skin_colour(tone: float, rng: np.random.Generator) -> np.ndarray:
    steps = np.linspace(0, 1, len(_SKIN_TONES))
    colour = np.array([np.interp(tone, steps, channel) for channel in _SKIN_TONES.T]) / 255
    undertone = rng.uniform(-1, 1)  # from pink to olive
    return colour * (1 + undertone * np.array([0, 0.015, -0.03]))


def _cool_colour(
    rng: np.random.Generator, saturation: tuple[float, float], value: tuple[float, float]
) -> np.ndarray:
    """A hue between green and violet, which no skin has."""
    hue = rng.uniform(0.25, 0.75)
    return np.array(colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value)))


def _falloff(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """``(H, W)`` uneven light: a slope and a vignette."""
    y, x = np.linspace(-1, 1, size[0])[:, None], np.linspace(-1, 1, size[1])
    slope, vignette = rng.uniform(-0.08, 0.08, 2), rng.uniform(0, 0.08)
    return (1 + slope[0] * x - vignette * x * x) + (slope[1] * y - vignette * y * y)


def _add_clutter(wall: np.ndarray, count: int, rng: np.random.Generator) -> None:
    """Boxes, striped boxes and discs of any hue, a few of them skin-like by chance."""
    extent = np.array(wall.shape[1:])
    for _ in range(count):
        centre, half = rng.random(2) * extent, rng.uniform(0.02, 0.17, 2) * extent.min()
        top, left = np.maximum(centre - half, 0).astype(int)
        bottom, right = np.minimum(centre + half, extent).astype(int)
        y = (np.arange(top, bottom)[:, None] + 0.5 - centre[0]) / half[0]
        x = (np.arange(left, right) + 0.5 - centre[1]) / half[1]
        colour = np.array(colorsys.hsv_to_rgb(*rng.uniform((0, 0, 0.15), (1, 0.7, 0.95))))
        kind = rng.choice(("box", "striped", "disc"))
        shading = 0.92 - 0.08 * y - (0.25 * (np.sin(11 * x) > 0.3) if kind == "striped" else 0)
        inside = x * x + y * y < 1 if kind == "disc" else True
        np.copyto(wall[:, top:bottom, left:right], colour[:, None, None] * shading, where=inside)
