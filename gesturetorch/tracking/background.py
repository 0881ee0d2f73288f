"""A running picture of the scene behind the hand."""

import math

import torch
from torch import Tensor

# Differences of redness, yellowness and log level that begin to count as a change.
_TOLERANCES = (0.06, 0.08, 0.17)
# Around this log level and below, colours are mostly noise. A noisy camera raises it.
_DARK, _DARK_RISE = math.log(45), 0.6
# A change must exceed the median change between frames by this factor.
_NOISE_FACTOR, _MOST_NOISE = 5.0, 8.0
# It must also reach a share of the usual change: a faint hand needs a low bar, and a bold one can
# do without its shadow.
_CONTRAST_SHARE, _LEAST_BAR, _MOST_BAR = 0.11, 0.35, 1.7
_MOST_VOTES = 2.5
_EDGE_STEP = 0.25
_BUMPED_EDGE_SHARE = 0.4


class Background:
    """Each pixel's colour without the hand, elected by the frames that agree on it.

    The first frame may already show the hand, so a colour starts with no votes.

    Args:
        colours: The ``log_ratios`` of the first frames. Their sides are multiples of 4.
    """

    def __init__(self, colours: Tensor):
        self._colours, self._previous = colours.clone(), colours
        self._votes = torch.zeros_like(colours[:, 0])
        self._dark = torch.full_like(self._votes[:, :1, :1], _DARK)
        self._contrast = torch.ones_like(self._dark)
        self._scale = 1 / colours.new_tensor(_TOLERANCES)[:, None, None]

    @property
    def trust(self) -> Tensor:
        """``(B, h, w)`` in 0–1: how sure it is that the colour is the scene's."""
        return self._votes.clamp_max(1)

    def follow(self, colours: Tensor, movers: Tensor) -> tuple[Tensor, Tensor]:
        """Take in later frames, following any change of light or bump of the camera.

        Args:
            colours: ``(B, 3, h, w)``.
            movers: ``(B, h / 2, w / 2)``, 1 where things can move without the camera moving.

        Returns:
            Their :meth:`changes`, and in 0–1 how far every second pixel of every second row
            differs from the last frames that were taken in.
        """
        sureness = self._sureness(colours)
        step = colours[..., ::2, ::2] - self._previous[..., ::2, ::2]
        drift = step[..., ::4, ::4].flatten(2).median(2).values[:, :, None, None]
        moved = self._distances(step.sub_(drift), sureness[:, ::2, ::2].contiguous())
        noise = moved[:, ::4, ::4].flatten(1).median(1).values[:, None, None]
        noise = (noise * _NOISE_FACTOR).clamp_max_(_MOST_NOISE)
        self._gain = 0.5 / noise.maximum(self._contrast)
        self._dark = self._dark.lerp(noise.clamp_min(1).log_().mul_(_DARK_RISE).add_(_DARK), 0.5)
        moved = self._graded(moved)

        bumped = self._bumped(moved, movers)
        self._colours.add_(drift).lerp_(colours, bumped[:, None])
        self._votes *= 1 - bumped
        self._previous = colours
        changed = self._distances(colours - self._colours, sureness)
        sample = changed[:, ::4, ::4].clamp_max(30)
        counted = (sample * self._gain).gt_(0.5).mul_(movers[:, ::2, ::2]).mul_(sample)
        usual = counted.sum((1, 2), keepdim=True) / (counted.sign().sum((1, 2), keepdim=True) + 3)
        self._contrast.lerp_(usual.mul_(_CONTRAST_SHARE).clamp_(_LEAST_BAR, _MOST_BAR), 0.3)
        return self._graded(changed), moved.mul_(1 - bumped)

    def changes(self, colours: Tensor) -> Tensor:
        """``(B, h, w)`` in 0–1: how far each pixel differs from the background."""
        return self._graded(self._distances(colours - self._colours, self._sureness(colours)))

    def learn(self, rates: Tensor, changed: Tensor) -> None:
        """Let the latest frames vote, weighted by ``rates``. An outvoted colour is replaced."""
        agreed = torch.addcmul(rates, rates, changed, value=-1)
        self._votes.add_(agreed).addcmul_(rates, changed, value=-0.5)
        pull = agreed.add_(self._votes.clone().lt_(0)).clamp_max_(1)
        self._colours.lerp_(self._previous, pull[:, None])
        self._votes.clamp_(0, _MOST_VOTES)

    def distrust(self, places: Tensor) -> None:
        """Take back the votes where this map is 1: what they elected was a hand."""
        self._votes *= 1 - places

    def _bumped(self, moved: Tensor, movers: Tensor) -> Tensor:
        """``(B, 1, 1)``: 1 where many of the scene's edges moved at once."""
        level = self._previous[:, 2]
        edges = (level[:, 2::2, 2::2] - level[:, :-2:2, :-2:2]).abs_().gt_(_EDGE_STEP)
        edges = edges.sub_(movers[:, 1:, 1:] + movers[:, :-1, :-1]).clamp_min_(0)
        shifted = (edges * moved[:, 1:, 1:].maximum(moved[:, :-1, :-1])).sum((1, 2), keepdim=True)
        return shifted.gt_((edges.sum((1, 2), keepdim=True) + 30) * _BUMPED_EDGE_SHARE)

    def _sureness(self, colours: Tensor) -> Tensor:
        return (colours[:, 2] - self._dark).mul_(2).sigmoid_()

    def _graded(self, distances: Tensor) -> Tensor:
        return distances.mul_(self._gain).sub_(0.25).clamp_(0, 1)

    def _distances(self, differences: Tensor, sureness: Tensor) -> Tensor:
        redness, yellowness, level = differences.mul_(self._scale).square_().unbind(1)
        return level.addcmul(redness.add_(yellowness), sureness).mul_(sureness.sqrt())
