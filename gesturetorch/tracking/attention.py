"""Paper 2's way to find a hand: a fixed colour rule, and an attention block on what moves."""

import torch
from torch import Tensor

from gesturetorch import ops
from gesturetorch.tracking.background import Background
from gesturetorch.tracking.colours import log_ratios
from gesturetorch.tracking.palms import Plane

# With more skin than this share of the frame, other things than the hand are in view.
_CASE_RATIO = 0.2
# Fewer pixels are no hand, and no motion. They are working pixels, of about 160×120.
_LEAST_SKIN, _LEAST_MOTION = 40, 20
# The attention block reaches past the motion by this share of its longer side.
_BLOCK_MARGIN = 0.35
_FITTING_ROUNDS = 3
_VOTE = 0.1


class AttentionFinder:
    """Finds up to ``hands`` hands in each stream, given its ``(B, 3, h, w)`` first frames."""

    def __init__(self, frames: Tensor, hands: int):
        self._size = frames.shape[2], frames.shape[3]
        self._plane = Plane(self._size, 1, frames.device)
        self._background = Background(log_ratios(frames))
        self._skin = ops.skin_hsv(frames)
        self._boxes = frames.new_zeros((len(frames), hands, 4), dtype=torch.int64)

    def __call__(self, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``(B, hands, h, w)`` masks of 0 and 1, the one of all skin, and which hands are there."""
        skin = ops.skin_hsv(frames)  # Eq. 1
        cluttered = skin.float().mean((1, 2))[:, None] > _CASE_RATIO
        motion = ops.closing(ops.opening(skin ^ self._skin, 2), 7)
        self._skin = skin
        changed, _ = self._background.follow(log_ratios(frames), skin[:, ::2, ::2].float())
        skin = skin & (self._background.trust * (1 - changed) < 0.5)  # Fig. 3a

        hands = []
        for last in self._boxes.unbind(1):
            moving = ops.largest_component(motion)
            # The XOR sees nothing of a steady hand, whose block therefore stays.
            moves = moving.sum((1, 2))[:, None] >= _LEAST_MOTION
            block = self._grown(ops.mask_boxes(moving).where(moves, last))
            block = block.where(cluttered, ops.mask_boxes(_largest(skin)))
            hand = self._best_fit(skin, block)
            hands.append(hand & (hand.sum((1, 2), keepdim=True) >= _LEAST_SKIN))
            free = ~ops.box_masks(ops.mask_boxes(hands[-1]), self._size)
            skin, motion = skin & free, motion & free

        masks = torch.stack(hands, 1)
        self._boxes = ops.mask_boxes(masks)
        present = self._boxes[..., 2] > 0
        blocks = ops.box_masks(self._grown(self._boxes.flatten(0, 1)), self._size).view_as(masks)
        self._background.learn((~blocks.any(1) & present[:, :1, None]) * _VOTE, changed)
        return masks.float(), self._skin.float(), present

    def point_at(self, boxes: Tensor) -> None:
        """Put the first hands' blocks on these ``(B, 4)`` boxes."""
        self._boxes = torch.cat([boxes.long()[:, None], self._boxes[:, 1:]], 1)

    def _best_fit(self, skin: Tensor, block: Tensor) -> Tensor:
        """Shift the block onto the skin inside it, and shrink it to that skin, a few times."""
        sides = block[:, 2:] - block[:, :2]
        hand = _largest(skin & ops.box_masks(block, self._size))
        for _ in range(_FITTING_ROUNDS):
            box = ops.mask_boxes(hand)
            start = (self._plane.centroids(hand.float())[0] - sides / 2).round().long()
            block = torch.cat([start.minimum(box[:, :2]), (start + sides).maximum(box[:, 2:])], 1)
            hand = _largest(skin & ops.box_masks(block * (box[:, 2:3] > 0), self._size))
        return hand

    @staticmethod
    def _grown(boxes: Tensor) -> Tensor:
        margin = ((boxes[:, 2:] - boxes[:, :2]).amax(1, keepdim=True) * _BLOCK_MARGIN).long()
        return torch.cat([boxes[:, :2] - margin, boxes[:, 2:] + margin], 1)


def _largest(skin: Tensor) -> Tensor:
    """The largest region of skin, whose parts a thin thing such as a pen may separate."""
    return skin & ops.largest_component(ops.closing(skin, 5))
