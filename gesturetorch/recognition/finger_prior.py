"""What finger counts say about postures of two hands, where one finger barely shows in a HOG."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.fitted import FittedModule

_MOST_FINGERS = 12
# The margin that a posture loses by a count that it never has, for each of the three counts.
_PENALTIES = (1.5, 1.5, 3.0)
# How fast a count's weight falls off to its neighbours, and the share of the peak that is usual.
_FALL, _USUAL = 3.0, 0.6
# The most margin that is given back when the counts speak against the likeliest posture.
_MOST_REFUND = 1.0


class FingerPrior(FittedModule):
    """Lowers the margins of the postures whose training clips did not have a frame's counts.

    Attributes:
        penalties: ``(3, counts, postures)``, or empty if the postures do not use counts.
    """

    penalties: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("penalties", torch.empty(0))

    def forward(self, margins: Tensor, counts: Tensor) -> Tensor:
        """New ``(N, postures + 1)`` margins, given ``(N, 3)`` counts.

        The best posture's margin never rises, so counts alone never make a posture out of none.
        """
        kinds = torch.arange(len(_PENALTIES), device=counts.device)
        before, no_posture = margins[:, :-1], margins[:, -1:]
        after = before - self.penalties[kinds, counts.clamp_max(_MOST_FINGERS)].sum(1)
        refund = (before.amax(1, True) - after.amax(1, True)).clamp_max(_MOST_REFUND)
        return torch.cat([after + refund, no_posture], 1)

    def fit(self, counts: list[Tensor], members: Tensor) -> Self:
        """Learn from each clip's ``(n, 3)`` counts and ``(clips, postures)`` flags of labels."""
        values = torch.arange(_MOST_FINGERS + 1, device=members.device).float()
        gaps = (clip.clamp_max(_MOST_FINGERS)[..., None] - values for clip in counts)
        shares = torch.stack([gap.square().mul(-_FALL).exp().mean(0) for gap in gaps])
        shares = (shares[..., None] * members[:, None, None]).sum(0)
        unusual = F.relu(1 - shares / (_USUAL * shares.amax(1, keepdim=True) + 1e-9))
        self.penalties = unusual * values.new_tensor(_PENALTIES)[:, None, None]
        return self
