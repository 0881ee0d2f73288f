"""What is known of a stream's colours: how much likelier each is on the hand than elsewhere."""

import math

import torch
from torch import Tensor

from gesturetorch.ops.color import to_log_ratios_

# For redness (ln R/G), yellowness (ln G/B) and level: the first bin's edge, a bin's width, bins.
_STARTS, _STEPS, _BINS = (-0.1, -0.25, 2.3), (0.045, 0.06, 0.3), (22, 16, 11)
_BLUR_BINS = 0.75
# Added to 0–255 values, so that the noise of dark pixels does not rule their ratios.
_PEDESTAL = 8.0
# The share of the old counts that each round of learning keeps, for the hand and for the scene.
_MEMORY = (0.7, 0.55)
_PRIOR_SHARE, _PRIOR_PIXELS = 0.2, 30
_RAREST_SCENE_SHARE = 2e-4
_LEAST_ODDS, _MOST_ODDS = -6.0, 4.0
# A room's median colour is the lamp's doing only in part.
_CAST_SHARE = 0.5
_GREY_REDNESS = 0.08


def log_ratios(frames: Tensor) -> Tensor:
    """Redness, yellowness and log level of ``(B, 3, h, w)`` ``uint8`` frames."""
    levels = frames.to(torch.float32, memory_format=torch.contiguous_format)
    return to_log_ratios_(levels.add_(_PEDESTAL))


class ColourModel:
    """Running histograms of the hand's colours and the scene's, over a broad prior for skin.

    Args:
        colours: The :func:`log_ratios` of the first frames.
    """

    def __init__(self, colours: Tensor):
        starts, steps, bins = colours.new_tensor([_STARTS, _STEPS, _BINS])[..., None, None]
        self._scale, self._offset, self._last = 1 / steps, -starts / steps, bins - 1
        places = [torch.arange(count, device=colours.device).float() for count in _BINS]
        self._centres = [a + b * (x + 0.5) for a, b, x in zip(_STARTS, _STEPS, places, strict=True)]
        self._blurs = [_blur_matrix(x) for x in places]
        self._counts = colours.new_zeros(len(colours), 2, math.prod(_BINS))
        self._memory = colours.new_tensor(_MEMORY)[:, None]
        self.follow_light(colours)
        bins = self.bins(colours)[:, ::2, ::2]
        unlike_skin = self.skin(bins).lt_(0.5)
        self.learn(bins, torch.zeros_like(unlike_skin), unlike_skin)

    def follow_light(self, colours: Tensor) -> None:
        """Shift the prior for skin by the lamp's cast, as the frame's median colour shows it."""
        cast = colours[:, :2, ::4, ::4].flatten(2).median(2).values * _CAST_SHARE
        cast = cast.clamp(-0.08, 0.3)[:, :, None, None]
        redness, yellowness = self._centres[0][:, None] - cast[:, 0], self._centres[1] - cast[:, 1]
        along = (redness - 0.3) / 0.17
        across = (yellowness - 0.16 - 0.4 * (redness - 0.3)) / 0.12
        hues = (-0.5 * (along.square() + across.square())).clamp_min(-20).exp()
        not_grey = torch.sigmoid((redness + 0.5 * cast[:, 0].clamp_min(0) - _GREY_REDNESS) / 0.025)
        not_black = torch.sigmoid((self._centres[2] - 3.0) / 0.15)
        skin = ((hues * not_grey)[..., None] * not_black).flatten(1)
        self._prior = skin / skin.sum(1, keepdim=True)
        self._skin = (skin * 3).clamp_max(1)

    def bins(self, colours: Tensor) -> Tensor:
        """``(B, h, w)`` histogram bins."""
        places = (colours * self._scale).add_(self._offset).clamp_min_(0).clamp_max_(self._last)
        redness, yellowness, level = places.floor_().unbind(1)
        return level.add(yellowness.add_(redness, alpha=_BINS[1]), alpha=_BINS[2]).long()

    def skin(self, bins: Tensor) -> Tensor:
        """How far each pixel could be anybody's skin, in 0–1."""
        return self._skin.gather(1, bins.flatten(1)).view(bins.shape)

    def odds(self, bins: Tensor) -> Tensor:
        """The log odds that each pixel is the hand's, by its colour alone."""
        return self._odds.gather(1, bins.flatten(1)).view(bins.shape)

    def learn(self, bins: Tensor, hand: Tensor, scene: Tensor, afresh: bool = False) -> None:
        """Count the pixels of two maps of 0 and 1, and let older counts fade or, ``afresh``, go."""
        # Sums of whole numbers are exact in any order, and float64 products ignore TF32.
        weights = torch.stack([hand, scene], 1).flatten(2)
        index = bins.flatten(1)[:, None].expand_as(weights)
        fresh = torch.zeros_like(self._counts).scatter_add_(2, index, weights)
        self._counts = fresh.addcmul_(self._counts, self._memory, value=float(not afresh)).add_(
            1e-9
        )
        counts = self._counts.double().view(-1, *_BINS) @ self._blurs[2]
        counts = self._blurs[0].T @ (self._blurs[1].T @ counts).flatten(2)
        on_hand, elsewhere = counts.float().view_as(fresh).unbind(1)
        on_hand = on_hand * self._skin.sqrt()
        prior_pixels = on_hand.sum(1, keepdim=True) * _PRIOR_SHARE + _PRIOR_PIXELS
        on_hand = on_hand.addcmul_(self._prior, prior_pixels).div_(on_hand.sum(1, keepdim=True))
        elsewhere = (elsewhere / (elsewhere.sum(1, keepdim=True) + 1)).add_(_RAREST_SCENE_SHARE)
        self._odds = on_hand.div_(elsewhere).log_().clamp_(_LEAST_ODDS, _MOST_ODDS)


def _blur_matrix(places: Tensor) -> Tensor:
    blur = (-0.5 * ((places[:, None] - places).double() / _BLUR_BINS).square()).exp()
    return blur / blur.sum(1, keepdim=True)
