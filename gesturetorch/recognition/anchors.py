"""What training believes about each photo, and the training windows that follow from that."""

import torch
from torch import Tensor

from gesturetorch.recognition.examples import Examples
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.windows import exists, mirrored, moved, overlap, squares, upright

#: The most that a copy differs: its shift in window sides, log zoom, log stretch, and turn.
Jitter = tuple[float, float, float, float]
JITTER: Jitter = (0.06, 0.12, 0.13, 0.35)
STILL: Jitter = (0, 0, 0, 0)

# A window that overlaps the hand's by less than this is background.
_ELSEWHERE = 0.3
_MOST_MISTAKES = 40
# The standard deviations of a near miss, in the terms of a `Jitter`.
_MISS = (0.12, 0.2, 0.05, 0.13)
# A near miss shows the hand above the first overlap, and is background below the second.
_ON_HAND, _OFF_HAND, _WIDE_SPREAD = 0.55, 0.42, 2.0
# Hands smaller than this, in photo units, are in a scene, where most of the work is to find them.
_SCENE_SIDE = 0.35


class Anchors:
    """Where each training photo's hand is taken to be, and which places were mistaken for it.

    Attributes:
        windows: ``(N, 5)``; zeros for a counter-example, or where the hand has not been found.
        decoys: ``(N, 5)``, what the first guess took for a hand in each counter-example.
        mistakes: ``(N, K, 5)`` background windows, the most tempting first.
        mirror: Whether every second copy is a mirror image.
        in_scenes: Whether the first anchors were small in their photos.
    """

    def __init__(self, examples: Examples, windows: Tensor, mirror: bool):
        self._counter = ~examples.gestures.to(windows.device)
        self._generator = torch.Generator().manual_seed(0)
        self.windows = windows * ~self._counter[:, None]
        self.decoys = windows - self.windows
        self.mistakes = windows.new_zeros(len(windows), 0, 5)
        self.mirror = mirror
        self.in_scenes = bool(
            upright(self.windows[exists(self.windows)])[:, 3].median() < _SCENE_SIDE
        )

    def usable(self, indices: Tensor) -> Tensor:
        """Those photos that have something to teach: an anchor, or no known gesture at all."""
        return indices[(exists(self.windows) | self._counter).cpu()[indices]]

    def copies(self, windows: Tensor, count: int, jitter: Jitter) -> Tensor:
        """``(n, count, 5)`` copies of ``(n, 5)`` windows, moved at random but for the first."""
        draws = 2 * torch.rand(len(windows), count, 5, generator=self._generator) - 1
        draws[:, :1] = 0
        return self._jittered(windows, draws, jitter)

    def near_misses(self, windows: Tensor, count: int, spread: float = 1.0) -> Tensor:
        """``(n, count, 5)`` copies of ``(n, 5)`` windows, from nearly right to far off."""
        draws = torch.randn(len(windows), count, 5, generator=self._generator)
        draws[..., :3] *= spread
        return self._jittered(windows, draws * torch.linspace(0.3, 1.4, count)[:, None], _MISS)

    def clear_cases(self, indices: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """``(n, count, 5)`` near misses, zeros if borderline, and whether each shows the hand."""
        windows = self.near_misses(self.windows[indices], count, _WIDE_SPREAD)
        shared = overlap(windows, self.windows[indices, None])
        on_hand = shared > _ON_HAND
        return windows * (on_hand | (shared < _OFF_HAND))[..., None], on_hand

    def background(
        self, photos: Photos, indices: Tensor, count: int, sides: tuple[float, ...]
    ) -> Tensor:
        """``(n, count, 5)`` windows away from the hands: past mistakes, then random squares."""
        draws = torch.rand(len(photos), count, 3, generator=self._generator).to(self.windows.device)
        x, y = (draws[..., :2] * photos.extents[:, None]).unbind(2)
        windows = squares(x, y, sides[0] * (sides[-1] / sides[0]) ** draws[..., 2])
        mistakes = self.mistakes[indices, : count - count // 5]
        first = windows[:, : mistakes.shape[1]]
        first.copy_(mistakes.where(exists(mistakes)[..., None], first))
        hands = self.windows[indices]
        # Nothing is known to be background in a photo whose hand has not been found.
        known = (exists(hands) | self._counter[indices])[:, None]
        return windows * (known & (overlap(windows, hands[:, None]) < _ELSEWHERE))[..., None]

    def note_mistakes(self, indices: Tensor, windows: Tensor) -> None:
        """Remember those of ``(n, K, 5)`` windows that miss the hand, ahead of earlier mistakes."""
        windows = torch.cat([windows, self.mistakes[indices]], 1)
        repeats = (overlap(windows[:, :, None], windows[:, None]) > 0.8).tril(-1).any(2)
        away = overlap(windows, self.windows[indices, None]) < _ELSEWHERE
        wrong = exists(windows) & away & ~repeats
        order = wrong.byte().argsort(dim=1, descending=True, stable=True)[:, :_MOST_MISTAKES]
        self.mistakes = windows.new_zeros(len(self.windows), order.shape[1], 5)
        self.mistakes[indices] = (windows * wrong[..., None]).take_along_dim(order[..., None], 1)

    def _jittered(self, windows: Tensor, draws: Tensor, jitter: Jitter) -> Tensor:
        x, y, zoom, stretch, turn = (draws * torch.tensor([jitter[0], *jitter])).unbind(2)
        moves = torch.stack([x, y, zoom + stretch, zoom - stretch, turn], 2)
        views = moved(windows[:, None], moves.to(windows.device))
        if self.mirror:
            views[:, 1::2] = mirrored(views[:, 1::2])
        return views
