"""Which pixels are a hand's: their colour and novelty, weighed by what earlier frames suggest."""

import torch
from torch import Tensor

from gesturetorch import ops
from gesturetorch.recognition.mold import smoothed
from gesturetorch.tracking.halves import doubled

# Terms of a pixel's log odds of being the hand's, beside its colour.
_BIAS, _CHANGED, _SCENERY, _NEAR, _HOT = -1.5, 1.5, -4.0, 0.5, 1.0
_BRIDGE = 5


class Expectation:
    """What is expected of each pixel before its colour is seen.

    Args:
        trust: ``(B, h, w)``, how sure the background is of its colours.
        on_palms: ``(B, h, w)``, 1 on and around the palms that were last seen.
        near: A half map of where the hands may be next.
        heat: A half map, high where skin moved last.
    """

    def __init__(self, trust: Tensor, on_palms: Tensor, near: Tensor, heat: Tensor):
        places = doubled((near * _NEAR).add_(heat, alpha=_HOT).add_(_BIAS))
        self._unchanged = places.add_(trust, alpha=_SCENERY)
        self._change = (trust * -_SCENERY).add_(_CHANGED)
        self._trust, self._unseen_palms = trust, (on_palms - trust).relu_()

    def logits(self, odds: Tensor, changed: Tensor) -> Tensor:
        """Each pixel's log odds of being on a hand or its arm, given those of its colour."""
        logits = smoothed(odds.add_(self._unchanged).addcmul_(changed, self._change).clamp_(-3, 3))
        # Unlike a gap between fingers, a pen or a strap is new to the scene. Where the scene is
        # unknown, it gives itself away by lying on the palm.
        occluding = self._unseen_palms.addcmul(changed, self._trust).gt_(0.5)
        bridged = occluding.mul_(ops.closing(logits > 0, _BRIDGE).view(torch.uint8))
        return logits.maximum(bridged.mul_(4).sub_(3))
