"""The default way to find hands: learned colours, against a running background, where skin moves.

Every frame is segmented, but only every second is *studied*: it moves the palms on, and teaches
the colours and the background. The frame after it is read with what that study left.

Maps are floats, 0 and 1 for masks, since those are the fastest on a CPU.
"""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch import ops
from gesturetorch.recognition.mold import smoothed
from gesturetorch.tracking.background import Background
from gesturetorch.tracking.colours import ColourModel, log_ratios
from gesturetorch.tracking.expectation import Expectation
from gesturetorch.tracking.halves import doubled, half
from gesturetorch.tracking.motion import MotionHeat
from gesturetorch.tracking.palms import Plane, arm_zones, hand_zones
from gesturetorch.tracking.slots import Evidence, Slot, holds_everywhere

# Terms of a region's merit. Among several hands, each must keep to its own slot.
_NOVELTY_MERIT, _HEAT_MERIT, _COLOUR_MERIT, _LOYALTY, _LOYALTY_OF_SEVERAL = 1.5, 3.0, 0.2, 1.0, 3.0
# Votes for the background in each study: of scenery, and of skin that nothing outshines.
_VOTE, _IDLE_VOTE = 0.3, 0.02
_PALM_REACH = 1.6
_LEAST_SKIN = 0.1
_CLOSE_UP_SHARE = 0.4
_LIGHT_FRAMES = 16


class AdaptiveFinder:
    """Finds up to ``hands`` hands in each stream, starting from its ``(B, 3, h, w)`` first frames.

    Args:
        eager: Also follow the best region while nothing has confirmed it as a hand.
    """

    def __init__(self, frames: Tensor, hands: int, eager: bool):
        colours, size = log_ratios(frames), (frames.shape[2], frames.shape[3])
        self._colours, self._background = ColourModel(colours), Background(colours)
        self._motion = MotionHeat(len(frames), size, frames.device)
        self._whole, self._half = Plane(size, 1, frames.device), Plane(size, 2, frames.device)
        self._slots = [Slot(len(frames), size, frames.device, eager) for _ in range(hands)]
        self._movers = torch.zeros_like(self._slots[0].near)
        self._frame = 0

    def __call__(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``(B, hands, h, w)`` soft masks, the one of all their like, and which are confirmed."""
        colours = log_ratios(frames)
        self._bins = self._colours.bins(colours)
        odds = self._colours.odds(self._bins)
        hands, logits = (self._glance if self._frame % 2 else self._study)(colours, odds)
        self._frame += 1
        confirmed = torch.cat([slot.confirmed for slot in self._slots], 1) > 0
        return hands.mul_(logits.sigmoid_()[:, None]), logits, confirmed

    def point_at(self, boxes: Tensor) -> None:
        """Take it that the first hands were in these ``(B, 4)`` boxes of the last frames."""
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        sides = (boxes[:, 2:] - boxes[:, :2]).amax(1)
        squares = self._half.squares(centres) / sides[:, None, None].square()
        near, core = squares.lt(0.6**2).float(), squares.lt(0.2**2).float()
        self._background.distrust(doubled(near))
        self._motion.update(near)
        self._colours.learn(half(self._bins), core, 1 - near, afresh=True)
        self._slots[0].point_at(near, centres)
        self._frame += self._frame % 2  # Only a study can take the hand up.

    def _study(self, colours: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
        """The ``(B, hands, h, w)`` hands of a frame, and the log odds of its pixels."""
        changed, moved = self._background.follow(colours, self._movers)
        trust = self._background.trust
        bins, half_odds, half_changed, half_trust = map(half, (self._bins, odds, changed, trust))
        skin = self._colours.skin(bins)
        stir = half_odds.sigmoid().maximum(skin * 0.5).mul_(moved).mul_(half_changed)
        heat, stirred = self._motion.update(stir)
        heat = self._warm_residents(heat)

        self._expectation = self._expect(trust, heat)
        logits = self._expectation.logits(odds, changed)
        mask = logits > 0
        labels = ops.connected_components(mask).float()
        depth = ops.distance_transform(F.pad(ops.fill_holes(mask), (1, 1, 1, 1)))[:, 1:-1, 1:-1]
        novelty = (half_trust * 0.7).add_(0.3).mul_(half_changed)
        merit = (novelty * _NOVELTY_MERIT).add_(heat, alpha=_HEAT_MERIT)
        merit = merit.add_(half_odds, alpha=_COLOUR_MERIT)
        seen = Evidence(labels, half(labels), half(depth), heat, novelty, moved, skin, merit)
        hands, arms, candidates = self._follow(seen)

        self._learn_background(arms, candidates, changed, (1 - heat).mul_(stirred))
        if self._frame % _LIGHT_FRAMES == 0:
            self._colours.follow_light(colours)
        self._learn_colours(seen, bins, half(hands.amax(1)), half_changed, half_trust)
        return hands, logits

    def _glance(self, colours: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
        """What :meth:`_study` returns, with each hand taken to be where the last study saw it."""
        logits = self._expectation.logits(odds, self._background.changes(colours))
        labels = ops.connected_components(logits > 0).float()
        regions = torch.stack([slot.region_under_palm(labels) for slot in self._slots], 1)
        return self._share_out(regions.mul_(self._zones)), logits

    def _expect(self, trust: Tensor, heat: Tensor) -> Expectation:
        discs = [
            self._whole.squares(palms.centres).lt_((palms.radii[:, None] * _PALM_REACH).square_())
            for palms in (slot.palms for slot in self._slots)
        ]
        near = reduce(torch.maximum, (slot.near for slot in self._slots))
        return Expectation(trust, reduce(torch.maximum, discs), near, heat)

    def _learn_background(
        self, arms: Tensor, candidates: Tensor, changed: Tensor, outshone: Tensor
    ) -> None:
        """Skin that stays still while other skin moves is scenery: a face, or a wooden door.

        That is not so in a close-up, where hands that were in view from the start, or several
        hands, are much of the skin.
        """
        self._movers = smoothed(candidates).sign_()
        close_up = (arms - _CLOSE_UP_SHARE * candidates).sum((1, 2), keepdim=True).gt_(0)
        if len(self._slots) == 1:
            close_up *= self._slots[0].resident[:, None]
        rates = (1 - self._movers).addcmul_(self._movers, outshone * (1 - close_up)).mul_(_VOTE)
        rates = rates.add_(candidates.gt_(arms), alpha=_IDLE_VOTE)
        self._background.learn(doubled(rates), changed)

    def _learn_colours(
        self, seen: Evidence, bins: Tensor, hands: Tensor, changed: Tensor, trust: Tensor
    ) -> None:
        """Until there is a hand, its colours are learned from whatever moves."""
        searching = 1 - hands.amax((1, 2), keepdim=True)
        own = (hands * seen.heat).gt_(0.5).addcmul_((seen.moved * changed).gt_(0.5), searching)
        unsettled = trust.mul_(1 - changed).lt_(0.5).mul_(self._movers)
        other = unsettled.add_(smoothed(hands).sign_()).addcmul_(changed, searching).lt_(0.5)
        self._colours.learn(bins, own.mul_(seen.skin.gt_(_LEAST_SKIN)), other)

    def _warm_residents(self, heat: Tensor) -> Tensor:
        """Fingers that move keep their whole hand warm, lest its palm be taken for scenery."""
        for slot in self._slots:
            if holds_everywhere(slot.resident == 0):
                continue
            warmth = (slot.near * heat).amax((1, 2), keepdim=True).mul_(2).sub_(0.8).clamp_(0, 1)
            warmth = warmth.mul_(slot.resident[:, None])
            heat = heat.maximum(slot.near * warmth)
        return heat

    def _follow(self, seen: Evidence) -> tuple[Tensor, Tensor, Tensor]:
        """Move each slot on. Returns the hands, and halves of their arms and of all candidates."""
        loyalty = _LOYALTY if len(self._slots) == 1 else _LOYALTY_OF_SEVERAL
        free, first = seen.labels.sign(), self._slots[0]
        whole, region, candidates = first.advance(seen, free, loyalty, None)
        wholes, arms = [whole], region
        for before, slot in zip(self._slots, self._slots[1:], strict=False):
            free = free - region * arm_zones(self._half, before.palms)
            whole, region, _ = slot.advance(seen, free, loyalty, first.palms)
            wholes.append(whole)
            arms = arms.maximum(region)
        self._zones = torch.stack([hand_zones(self._whole, slot.palms) for slot in self._slots], 1)
        return self._share_out(torch.stack(wholes, 1).mul_(self._zones)), arms, candidates

    def _share_out(self, hands: Tensor) -> Tensor:
        """Give each pixel that two touching hands claim to the one with the nearer knuckles."""
        if len(self._slots) == 1:
            return hands
        squares = torch.stack([self._whole.squares(slot.palms.knuckles) for slot in self._slots], 1)
        squares = squares.add_(1 - hands, alpha=1e6)
        return squares.eq_(squares.amin(1, keepdim=True)).mul_(hands)
