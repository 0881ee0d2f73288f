"""``HandTracker``: frames in, hands out."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from gesturetorch import ops
from gesturetorch.ops.boxes import Boxes, check_boxes
from gesturetorch.ops.checks import check_choice, check_count, check_pixels, check_tensor, to_uint8
from gesturetorch.ops.devices import compute_device
from gesturetorch.recognition.mold import MOLD_SIDE, profile_molds
from gesturetorch.recognition.resizing import resize
from gesturetorch.tracking.adaptive import AdaptiveFinder
from gesturetorch.tracking.attention import AttentionFinder

MOST_HANDS = 8

_WORKING_PIXELS = 160 * 120
# T_S of Eq. 2.
_STEADY_RATIO = 0.15
# A mask loses blurred fingertips, so the default's box reaches past it by this share of its size.
_BOX_MARGINS = {"default": 0.02, "paper": 0.0}


@dataclass(frozen=True, eq=False)
class Hand:
    """A hand in one frame.

    Attributes:
        box: ``(4,)`` ``int64`` ``x0, y0, x1, y1``, ends excluded.
        mold: ``(64, 64)`` ``bool``, its smoothed outline, stretched to fill the square.
        state: ``"steady"`` or ``"active"``.
        number: From 0. It stays the same for as long as the hand is followed.
    """

    box: Tensor
    mold: Tensor
    state: Literal["steady", "active"]
    number: int


@dataclass(frozen=True, eq=False)
class Tracks:
    """The hands of B streams in one frame, with K places for hands in each.

    Attributes:
        boxes: ``(B, K, 4)`` ``int64`` in the frames' pixels; zeros where there is no hand.
        present: ``(B, K)`` ``bool``.
        confirmed: ``(B, K)`` ``bool``, the same as ``present`` unless the tracker is eager.
        steady: ``(B, K)`` ``bool``, by Eq. 2.
        masks: ``(B, K, h, w)`` at the working size, over ½ on the hand.
        skin: ``(B, h, w)``, over ½ on all that looks like the hands, their arms included.
        fitted: ``(B, K, 4)`` best-fit boxes of ``masks``.
    """

    boxes: Tensor
    present: Tensor
    confirmed: Tensor
    steady: Tensor
    masks: Tensor
    skin: Tensor
    fitted: Tensor

    @cached_property
    def molds(self) -> Tensor:
        """``(B, K, 64, 64)`` ``bool`` profile molds."""
        molds = profile_molds(self.masks.flatten(0, 1), self.fitted.flatten(0, 1))
        return molds.view(*self.present.shape, MOLD_SIDE, MOLD_SIDE)

    @property
    def hands(self) -> list[Hand]:
        """The hands of a single stream. Reading them makes the host wait for the device."""
        if len(self.present) != 1:
            raise ValueError(f"there are {len(self.present)} streams; use hands_of(stream)")
        return self.hands_of(0)

    def hands_of(self, stream: int) -> list[Hand]:
        """The hands of one stream of the batch."""
        present, steady = self.present[stream].tolist(), self.steady[stream].tolist()
        return [
            Hand(self.boxes[stream, k], self.molds[stream, k], "steady" if still else "active", k)
            for k, still in enumerate(steady)
            if present[k]
        ]


class HandTracker:
    """Follows hands through the frames of one video, or of a batch of them.

    Args:
        preset: ``"paper"`` follows paper 2, with its fixed skin colours.
        max_hands: How many hands to follow in each stream.
        eager: Report the likeliest region even before it has moved or shown fingers. This suits
            video that is known to show a hand, or a recogniser that will turn other things down.

    Example:
        >>> HandTracker().update(torch.zeros(3, 120, 160, dtype=torch.uint8)).hands
        []
    """

    def __init__(self, preset: str = "default", max_hands: int = 1, eager: bool = False):
        check_choice(preset, "preset", _BOX_MARGINS)
        if check_count(max_hands, "max_hands") > MOST_HANDS:
            raise ValueError(f"max_hands must be at most {MOST_HANDS}, not {max_hands}")
        self.preset, self.max_hands, self.eager = preset, max_hands, eager
        self.reset()

    def reset(self) -> None:
        """Forget the scene, as for the start of another video."""
        self._stream: tuple[torch.Size, torch.device] | None = None

    def update(self, frame: Tensor) -> Tracks:
        """Take in the next ``(3, H, W)`` RGB frame, or ``(B, 3, H, W)`` for B streams.

        A frame of another size than the last starts a new video.
        """
        batched = isinstance(frame, Tensor) and frame.ndim == 4
        check_pixels(check_tensor(frame, "frame", "B 3 H W" if batched else "3 H W"), "frames")
        frames = to_uint8(frame if batched else frame[None]).to(compute_device(frame.device))
        if not frames.numel():
            return _no_tracks(len(frames), self.max_hands, frame.device)
        with torch.inference_mode(), torch.autocast(frames.device.type, enabled=False):
            small = _reduced(frames)
            if self._stream != (frames.shape, frames.device):
                self._start(frames, small)
            masks, skin, confirmed = self._find(small)
            solid = masks.clone().gt_(0.5)
            fitted = ops.mask_boxes(solid.bool())
            present = fitted[..., 2] > 0
            parts = self._framed(fitted), present, present & confirmed, self._steady(solid, fitted)
        # Copies are ordinary tensors, which the caller may change or use under autograd.
        return Tracks(*(part.to(frame.device, copy=True) for part in (*parts, masks, skin, fitted)))

    def point_at(self, boxes: Boxes) -> None:
        """Say where the hand was in the last frame, with a box for each stream.

        The tracker learns its colours there, and follows it even if it never moves.
        """
        if self._stream is None:
            raise ValueError("point_at needs a frame to point at: call update first")
        (streams, _, height, width), device = self._stream
        checked = check_boxes(boxes, [(height, width)] * streams)
        if not checked.any(1).all():
            raise ValueError("point_at needs a box for every stream")
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            self._find.point_at(checked.to(device) / self._zoom)

    def _start(self, frames: Tensor, small: Tensor) -> None:
        self._stream = frames.shape, frames.device
        self._find: AttentionFinder | AdaptiveFinder = (
            AttentionFinder(small, self.max_hands)
            if self.preset == "paper"
            else AdaptiveFinder(small, self.max_hands, self.eager)
        )
        size = torch.tensor([frames.shape[3], frames.shape[2]] * 2, device=frames.device)
        self._limits = size.float()
        self._zoom = self._limits / size.new_tensor([small.shape[3], small.shape[2]] * 2)
        self._margins = self._zoom.new_tensor([-1, -1, 1, 1]) * _BOX_MARGINS[self.preset]
        self._last_masks = self._zoom.new_zeros(len(small), self.max_hands, *small.shape[2:])
        self._last_boxes = size.new_zeros(len(small), self.max_hands, 4)

    def _framed(self, fitted: Tensor) -> Tensor:
        """Best-fit boxes in the pixels of the caller's frames."""
        boxes = fitted * self._zoom
        size = (boxes[..., 2:] - boxes[..., :2]).mean(-1, keepdim=True)
        return (
            boxes.addcmul_(size, self._margins).clamp_min_(0).minimum(self._limits).round().long()
        )

    def _steady(self, masks: Tensor, boxes: Tensor) -> Tensor:
        """Eq. 2. A hand that has left half of its last block is active, whatever the ratio."""
        starts = boxes[..., :2].maximum(self._last_boxes[..., :2])
        shared = torch.cat([starts, boxes[..., 2:].minimum(self._last_boxes[..., 2:])], -1)
        overlap = ops.box_masks(shared.flatten(0, 1), (masks.shape[2], masks.shape[3])).view_as(
            masks
        )
        changed = (masks - self._last_masks).abs_().mul_(overlap).sum((2, 3))
        before = self._last_masks.sum((2, 3))
        stayed = 2 * _area(shared) > _area(self._last_boxes)
        self._last_masks, self._last_boxes = masks, boxes
        return stayed & (changed < _STEADY_RATIO * before)


def working_size(height: int, width: int) -> list[int]:
    """The size at which frames are tracked: about 160×120 pixels, with sides that 4 divides."""
    stretch = math.sqrt(min(max(width / height, 1 / 8), 8))
    side = math.sqrt(_WORKING_PIXELS) / 4
    return [4 * round(side / stretch), 4 * round(side * stretch)]


def _reduced(frames: Tensor) -> Tensor:
    """At the working size. Two rows for each of its own average the noise out; more only cost."""
    size = working_size(*frames.shape[2:])
    step = max(round(frames.shape[2] / size[0] / 2), 1)
    return resize(frames[:, :, (step - 1) // 2 :: step], size)


def _area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2:] - boxes[..., :2]).clamp_min_(0).prod(-1)


def _no_tracks(streams: int, hands: int, device: torch.device) -> Tracks:
    boxes = torch.zeros(streams, hands, 4, dtype=torch.int64, device=device)
    nothing = boxes[..., 0].bool()
    masks = nothing[..., None, None].float()
    return Tracks(boxes, nothing, nothing, nothing, masks, masks[:, 0], boxes)
