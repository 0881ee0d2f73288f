"""What ``predict`` returns."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from gesturetorch.recognition.examples import Label
from gesturetorch.recognition.judge import gesture_scores


class Hand(NamedTuple):
    """A located hand. Its label is ``None`` if its score is below ``min_score``."""

    label: Label | None
    score: float
    box: tuple[int, int, int, int]


@dataclass(frozen=True)
class Prediction:
    """Each photo's best hand, and in ``hands`` all that were asked for.

    Attributes:
        labels: ``None`` for no hand, no known gesture, or a score below ``min_score``.
        scores: ``(B,)``, the probability of the likeliest gesture.
        probabilities: ``(B, classes)`` in the order of ``model.labels``. A row sums to 1: the
            chance that there is no known gesture is spread evenly over it.
        boxes: ``(B, 4)`` ``int64``; zeros where no hand was found.
        hands: For each photo up to ``max_hands`` hands, best first; empty where none was found.
    """

    labels: list[Label | None]
    scores: Tensor
    probabilities: Tensor
    boxes: Tensor
    hands: list[list[Hand]]

    @classmethod
    def of(cls, found: Tensor, labels: list[Label], min_score: float | None) -> "Prediction":
        """From the ``(B, hands, 4 + classes)`` result of a :class:`Pipeline`."""
        boxes, verdicts = located(found)
        probabilities = gesture_scores(found[..., 4:]).exp()
        scores = probabilities.amax(2)
        if len(labels) == 1:
            scores = found[..., 4].exp()
        rows = torch.cat([verdicts[..., None], scores[..., None], boxes], 2).tolist()
        hands = [
            [
                Hand(
                    labels[int(verdict)] if score >= (min_score or 0) else None,
                    score,
                    (int(x0), int(y0), int(x1), int(y1)),
                )
                for verdict, score, x0, y0, x1, y1 in row
                if verdict < len(labels)
            ]
            for row in rows
        ]
        best = [row[0].label if row else None for row in hands]
        return cls(best, scores[:, 0], probabilities[:, 0], boxes[:, 0], hands)


def located(found: Tensor) -> tuple[Tensor, Tensor]:
    """Whole-pixel boxes, zeros where there is no hand, and the class of each hand."""
    boxes = found[..., :4].round().long()
    # Further hands count only behind a first one.
    known = (boxes[..., 2:] > boxes[..., :2]).all(-1).cumprod(1).bool()
    gestures = found[..., 4:-1]
    return boxes * known[..., None], gestures.argmax(-1).where(known, gestures.shape[-1])
