"""Synthetic photos of hands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gesturetorch.data.synthetic.figures import ARM, HAND, hand_figure
from gesturetorch.data.synthetic.options import SceneOptions, check_size
from gesturetorch.data.synthetic.postures import GESTURES, PAPER_GESTURES, pose_joints
from gesturetorch.data.synthetic.scene import Scene, orientation
from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.checks import check_choice, check_count
from gesturetorch.ops.devices import for_each_image

_STILL = np.zeros(2)


@dataclass(frozen=True)
class SyntheticHands:
    """Rendered photos and their exact truth, on the CPU.

    Attributes:
        images: ``(B, 3, H, W)`` ``uint8``.
        masks: ``(B, H, W)`` ``bool``, the visible skin of hand and forearm.
        boxes: ``(B, 4)`` ``int64``, the hand without its arm; zeros without a hand.
        labels: Each photo's gesture; ``None`` without a hand.
    """

    images: Tensor
    masks: Tensor
    boxes: Tensor
    labels: list[str | None]


def synthetic_hands(
    count: int,
    gestures: Sequence[str] = PAPER_GESTURES,
    size: tuple[int, int] = (128, 128),
    seed: int = 0,
    options: SceneOptions | None = None,
) -> SyntheticHands:
    """Render ``count`` synthetic photos, each of one hand in a scene of its own.

    Args:
        count: The number of photos. Photo ``i`` does not depend on it.
        gestures: Labels from ``PAPER_GESTURES`` and ``DIGITS``, which the photos take in turn.
        size: Height and width.
        seed: Another seed gives other scenes.
        options: What to pin or to vary.
    """
    check_count(count, "count", 0)
    check_count(seed, "seed", 0)
    size, options = check_size(size), options or SceneOptions()
    if not isinstance(options, SceneOptions):
        raise TypeError(f"options must be SceneOptions, not {type(options).__name__}")
    gestures = [gestures] if isinstance(gestures, str) else list(gestures)
    if not gestures:
        raise ValueError("gestures is empty; name at least one")
    for gesture in gestures:
        check_choice(gesture, "a gesture", GESTURES)

    labels = [gestures[i % len(gestures)] if options.hand else None for i in range(count)]
    images, parts = np.empty((count, 3, *size), np.uint8), np.empty((count, *size), np.uint8)

    def photograph(i: int) -> None:
        label, scene = labels[i], Scene(size, options, (seed, i))
        layers = scene.face(-scene.side, _STILL)
        if label is not None:
            hand = hand_figure(pose_joints(label, scene.rng), scene.skin, HAND)
            matrix = orientation(scene.turn, scene.left)
            wrist = scene.settle([hand], matrix, scene.side if options.face else 0, _STILL)
            layers += scene.arm(hand, matrix, wrist)
        images[i], parts[i] = scene.render(layers)

    for_each_image(photograph, count)
    owners = torch.from_numpy(parts)
    boxes = mask_boxes(owners == HAND)
    return SyntheticHands(torch.from_numpy(images), owners >= ARM, boxes, labels)
