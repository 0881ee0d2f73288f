"""Chooses among a photo's candidates, and turns margins into calibrated probabilities."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.recognition.locator import Candidates, Source
from gesturetorch.recognition.windows import exists, overlap

# Weights before any evidence: of the gesture's margin, the background's, and the detector's score.
_CUES = (3.0, -2.0, 2.0)
# A bias for each source follows them. The source that training started from has this one.
_EXPECTED = 2.0
# The same for the calibration: the margins' temperature, and the background's weight and bias.
# For the detector's windows, the background has a further bias and a weight for their score.
_CALIBRATION = (4.0, 4.0, -2.0, 0.0, 0.1)
# Views that overlap a hand's best one by this much show the same hand, and vote with it.
_SAME_HAND = 0.5
# A candidate with this much of itself, or of a hand that was found, in common is no further hand.
_TAKEN = 0.4
_NO_HAND_WEIGHT = 0.2
# The share of held-out photos that may lose their right label to "no known gesture".
_LOST_SHARE = 0.003
_IMPOSSIBLE = -1e4


class Judge(nn.Module):
    """A few weights, fitted to held-out margins. Their last column is the background's."""

    choice: Tensor
    calibration: Tensor
    doubt: Tensor

    def __init__(self, expected: Source = Source.BOX):
        super().__init__()
        self._prior = [*_CUES, *(_EXPECTED * (source == expected) for source in Source)]
        self.register_buffer("choice", torch.tensor(self._prior))
        self.register_buffer("calibration", torch.tensor(_CALIBRATION))
        self.register_buffer("doubt", torch.tensor(0.5))

    def merits(self, candidates: Candidates, margins: Tensor) -> Tensor:
        """``(n, K, gestures)`` logits that the hand is in a candidate and shows a gesture."""
        return _merits(self.choice, candidates, margins)

    def best(self, candidates: Candidates, margins: Tensor) -> Candidates:
        """Each photo's likeliest candidate, with ``K = 1``."""
        return pick(candidates, self.merits(candidates, margins).logsumexp(2).argmax(1))

    def evidence(self, candidates: Candidates, margins: Tensor, hand: Candidates) -> Tensor:
        """``(n, classes + 2)``: a hand's margins, whether the detector found it, and its score.

        The margins are the mean over the hand's views, weighted by their merit.
        """
        same = overlap(candidates.windows, hand.windows) > _SAME_HAND
        merits = self.merits(candidates, margins).logsumexp(2).where(same, _IMPOSSIBLE)
        pooled = (merits.softmax(1)[..., None] * margins).sum(1)
        return torch.cat([pooled, hand.sources == Source.DETECTOR, hand.strengths], 1)

    def log_probabilities(self, evidence: Tensor) -> Tensor:
        """``(n, classes)`` from the :meth:`evidence` of hands; the last is for no known gesture."""
        return _log_probabilities(self.calibration, evidence)

    def accepts(self, log_probabilities: Tensor) -> Tensor:
        """Whether each hand is likely enough to show a known gesture to be reported."""
        return log_probabilities[..., -1].exp() <= self.doubt

    def learn_choice(self, candidates: Candidates, margins: Tensor, targets: Tensor) -> None:
        """Make the true gestures as likely as possible, wherever in each photo they are."""

        def loss(weights: Tensor) -> Tensor:
            logits = _merits(weights, candidates, margins).logsumexp(1)
            return F.cross_entropy(logits, targets, reduction="sum")

        self.choice = _minimise(loss, self.choice.new_tensor(self._prior))

    def calibrate(self, evidence: Tensor, targets: Tensor, no_hands: Tensor) -> None:
        """Fit the probabilities to the evidence of hands, and to that of places with no hand."""

        def loss(weights: Tensor) -> Tensor:
            scores = _log_probabilities(weights, evidence)
            if scores.shape[1] > 2:  # A lone gesture is only told from "no known gesture".
                scores = torch.cat([gesture_scores(scores), scores[:, -1:]], 1)
            nothing = _log_probabilities(weights, no_hands)[:, -1].sum()
            return F.nll_loss(scores, targets, reduction="sum") - _NO_HAND_WEIGHT * nothing

        self.calibration = _minimise(loss, self.calibration.new_tensor(_CALIBRATION))
        scores = self.log_probabilities(evidence)
        right, unknown = scores[:, :-1].argmax(1) == targets, targets == scores.shape[1] - 1
        gains = right.long() - unknown.long()
        bars = torch.linspace(0.5, 0.99, 50, device=evidence.device)
        totals = ((scores[:, -1].exp() <= bars[:, None]) * gains).sum(1)
        # A single photo does not move the bar.
        enough = totals >= totals.max() - max(_LOST_SHARE * len(targets), 1)
        self.doubt = bars[enough.byte().argmax()].clone()


def pick(candidates: Candidates, places: Tensor) -> Candidates:
    """One candidate of each photo, by ``(n,)`` places."""
    rows = torch.arange(len(places), device=places.device)
    return Candidates(*(field[rows, places, None] for field in candidates))


def without(candidates: Candidates, hand: Candidates) -> Candidates:
    """The candidates that are not views of this hand."""
    return candidates.where(overlap(candidates.windows, hand.windows, of_smaller=True) < _TAKEN)


def _merits(weights: Tensor, candidates: Candidates, margins: Tensor) -> Tensor:
    cues = weights[1] * margins[..., -1] + weights[2] * candidates.strengths
    cues = cues + weights[-len(Source) :][candidates.sources]
    # However poor the held-out margins are, a higher one never counts against its gesture.
    merits = weights[0].clamp_min(1) * margins[..., :-1] + cues[..., None]
    return merits.where(exists(candidates.windows)[..., None], _IMPOSSIBLE)


def _log_probabilities(weights: Tensor, evidence: Tensor) -> Tensor:
    background, detected, strength = evidence[:, -3:].unbind(1)
    nothing = weights[1].clamp_min(0) * background + weights[2]
    nothing = nothing + weights[3] * detected - weights[4].clamp_min(0) * strength
    gestures = weights[0].clamp_min(1) * evidence[:, :-3]
    return torch.cat([gestures, nothing[:, None]], 1).log_softmax(1)


def _minimise(loss: Callable[[Tensor], Tensor], prior: Tensor) -> Tensor:
    """The weights with the least ``loss``. A pull to the ``prior`` decides where data is scarce."""
    weights = prior.clone().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [weights], max_iter=30, tolerance_change=1e-3, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        total = loss(weights) + 0.5 * (weights - prior).square().sum()
        total.backward()
        return total.detach()

    optimizer.step(evaluate)
    return weights.detach()


def gesture_scores(log_probabilities: Tensor) -> Tensor:
    """Log-probabilities of the gestures alone, each with an even share of "no known gesture"."""
    gestures, nothing = log_probabilities[..., :-1], log_probabilities[..., -1:]
    return gestures.logaddexp(nothing - math.log(gestures.shape[-1]))
