"""The part of a recogniser that names tracked hands. It is trained on clips.

It reads *views*: ``(N, V, 2, 64, 64)`` ``uint8``, a grey crop and the hand's mask in it. V is 1,
or 3 for postures of two hands: both together, then each alone.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.chunks import map_chunks
from gesturetorch.recognition.algebra import matmul, principal_map
from gesturetorch.recognition.features import directions, overlapping
from gesturetorch.recognition.finger_prior import FingerPrior
from gesturetorch.recognition.fitted import FittedModule
from gesturetorch.recognition.head import Head
from gesturetorch.recognition.mold import mold_features
from gesturetorch.recognition.options import RecognizerOptions

#: The lead over no posture that a thing needs if it has never moved, and so may be a face.
FACE_LEAD = 0.7

_DIMENSIONS = 192
_SHARPNESS = 3.0
# A clip is judged by this many of its frames: those that speak most for each posture.
_TELLING_FRAMES = 4
# A clip has no label if no posture's margin gets above this.
_NO_POSTURE = -0.8
_MOST_FINGERS, _CROSSING_WEIGHT, _TIP_WEIGHT = 11, 0.3, 0.3
# Within this many pixels on both sides of a fingertip, the skyline falls by this share of a view.
_TIP_REACH, _TIP_HEIGHT = 7, 0.04
_GREY_WEIGHT, _SINGLE_HAND_WEIGHT = 0.8, 0.55


class PostureHead(FittedModule):
    """Gives views the margins of each posture, and last of no posture.

    Attributes:
        hands: 0 until it is trained, then the number of hands that make up a posture.
        prior: What finger counts add, for postures of two hands.
        commonness: How strongly each posture shows in the clips of other labels, as a fist does
            when every count starts from one. A clip needs that much more to get its label.
    """

    hands: Tensor
    mean: Tensor
    transform: Tensor
    commonness: Tensor

    def __init__(self, options: RecognizerOptions):
        super().__init__()
        self.options = options
        self.head, self.prior = Head(options), FingerPrior()
        self.register_buffer("hands", torch.tensor(0))
        for name in ("mean", "transform", "commonness"):
            self.register_buffer(name, torch.empty(0))

    @property
    def counts_fingers(self) -> bool:
        """Whether it has learned finger counts, and so needs them."""
        return self.prior.penalties.numel() > 0

    def forward(self, views: Tensor, fingers: Tensor | None = None) -> Tensor:
        """``(N, labels + 1)`` margins, from views and ``(N, 3)`` finger counts on any device."""
        margins = self.head(self.reduce(self.describe(views.to(self.mean.device))))
        if fingers is None or not self.counts_fingers:
            return margins
        return self.prior(margins, fingers.to(margins.device))

    def probabilities(self, views: Tensor, fingers: Tensor | None = None) -> Tensor:
        """``(N, labels)``. What a row lacks of 1 is the chance of no posture."""
        return (self(views, fingers) * _SHARPNESS).softmax(1)[:, :-1]

    def clip_probabilities(self, margins: Tensor) -> Tensor:
        """``(labels + 1,)`` for a clip whose frames have these margins; the last is no posture."""
        evidence = F.pad(clip_evidence(margins) - self.commonness, (0, 1), value=_NO_POSTURE)
        return (evidence * _SHARPNESS).softmax(0)

    def describe(self, views: Tensor, originals: Tensor | None = None) -> Tensor:
        """``(N, F)`` features. The two hands' rows are added, so that their order is nothing.

        Args:
            views: As recorded, or varied copies.
            originals: What those are copies of. Resampling loses fingertips, so these give them.
        """
        flat = views.flatten(0, 1)
        if self.options.features == "mold":
            return mold_features(flat[:, 1] > 127)
        rows = map_chunks(_features, flat, 3, 64).unflatten(0, views.shape[:2])
        if views.shape[1] == 1:
            return rows[:, 0]
        # Beside a second hand, one finger more or less barely shows in a HOG.
        both = (views if originals is None else originals)[:, 0, 1:]
        tips = _soft_count(fingertips(both > 127))
        singly = rows[:, 1:].sum(1)
        return torch.cat([rows[:, 0], tips * _TIP_WEIGHT, singly * _SINGLE_HAND_WEIGHT], 1)

    def reduce(self, rows: Tensor) -> Tensor:
        """Features as the head takes them."""
        return matmul(rows.to(self.mean) - self.mean, self.transform)

    def fit_scaling(self, rows: Tensor) -> None:
        """Learn the principal directions of a sample of features, at a mean squared length of 1."""
        self.mean, self.transform = principal_map(rows, _DIMENSIONS)


def clip_evidence(margins: Tensor) -> Tensor:
    """Each posture's mean margin in the frames of a clip that show it best."""
    return _best_frames(margins[:, :-1])


def posture_lead(margins: Tensor) -> Tensor:
    """How far any posture is ahead of no posture, in the frames of a clip where it is most so."""
    return _best_frames(margins[:, :-1].amax(1) - margins[:, -1])


def rules_out_a_face(probabilities: list[float]) -> bool:
    """Whether a row of :meth:`PostureHead.probabilities` has the ``FACE_LEAD``."""
    return max(probabilities) >= (1 - sum(probabilities)) * math.exp(FACE_LEAD * _SHARPNESS)


def _best_frames(values: Tensor) -> Tensor:
    return values.topk(min(_TELLING_FRAMES, len(values)), 0).values.mean(0)


def _features(views: Tensor) -> Tensor:
    """The HOG of the outline, that of the shading inside it, and how many fingers a row crosses."""
    grey, mask = (views / 255).split(1, 1)
    level = (grey * mask).sum((2, 3), keepdim=True) / (mask.sum((2, 3), keepdim=True) + 1)
    shaded = (grey * mask).mul_(0.5 / (level + 0.02)).clamp_(0, 1)
    cells = overlapping(directions(torch.cat([mask, shaded]), 12, 4)).sqrt_()
    outline, shading = F.normalize(cells.flatten(1)).chunk(2)
    crossings = mask[:, 0].diff().abs_().sum(2, keepdim=True).mT / 2
    fingers = _soft_count(F.avg_pool1d(crossings, 5, 1).amax(2))
    return torch.cat([outline, shading * _GREY_WEIGHT, fingers * _CROSSING_WEIGHT], 1)


def _soft_count(counts: Tensor) -> Tensor:
    """``(N, 1)`` counts as rows of bumps, so that near counts are alike and far ones are not."""
    places = torch.arange(0, _MOST_FINGERS, 0.5, device=counts.device)
    return (counts - places).square_().clamp_max_(9).mul_(-1.4).exp_()


def fingertips(masks: Tensor) -> Tensor:
    """``(N, 1)`` counts of the peaks in the skyline of ``(N, 1, S, S)`` masks."""
    side = masks.shape[-1]
    skyline = masks.byte().cummax(2).values.sum(2) / side
    valleys = -F.max_pool1d(-F.pad(skyline, (_TIP_REACH, _TIP_REACH)), _TIP_REACH + 1, 1)
    prominent = skyline - valleys[..., :side].maximum(valleys[..., _TIP_REACH:]) > _TIP_HEIGHT
    skyline = skyline + torch.arange(side, device=masks.device) * 1e-5  # One peak to a plateau.
    return (prominent & (skyline == F.max_pool1d(skyline, 5, 1, 2))).sum(2).float()
