"""Synthetic clips of a hand that sways, changes posture, leaves and returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from gesturetorch.data.synthetic import figures
from gesturetorch.data.synthetic.figures import ARM, HAND, SECOND_HAND
from gesturetorch.data.synthetic.options import ClipOptions, check_size, draw
from gesturetorch.data.synthetic.postures import GESTURES, pose_joints
from gesturetorch.data.synthetic.scene import Scene, orientation
from gesturetorch.ops.boxes import mask_boxes
from gesturetorch.ops.checks import check_choice, check_count
from gesturetorch.ops.devices import for_each_image

Script = Sequence[tuple[str | None, int]]

# Frame by frame: how much of the last posture is left, and how far out of view the hand still is.
_MORPH = (0.45, 0.2)
_SLIDE = (0.6, 0.35, 0.15, 0.05)
# At a sway of 1: palm lengths sideways and up, and degrees.
_SWAY = np.array([0.5, 0.18, 6.0])
_NOD = 0.06
_BUMP = 0.06  # of the frame's shorter side
_INKS = np.array([(0.1, 0.15, 0.55), (0.08, 0.08, 0.1), (0.1, 0.45, 0.25), (0.85, 0.87, 0.92)])


@dataclass(frozen=True)
class SyntheticClip:
    """Rendered frames and their exact truth, on the CPU.

    Attributes:
        frames: ``(T, 3, H, W)`` ``uint8``.
        masks: ``(T, H, W)`` ``bool``, the visible skin of every hand and forearm.
        boxes: ``(T, 4)`` ``int64``, the scripted hand without its arm; zeros where it is absent.
        labels: Its gesture in each frame; ``None`` where it is absent.
        second_boxes: ``(T, 4)``, the second hand; zeros without one.
    """

    frames: Tensor
    masks: Tensor
    boxes: Tensor
    labels: list[str | None]
    second_boxes: Tensor


def synthetic_clip(
    gesture: str | Script | None,
    frames: int = 30,
    size: tuple[int, int] = (120, 160),
    seed: int = 0,
    options: ClipOptions | None = None,
) -> SyntheticClip:
    """Render a synthetic clip, paced for about 30 frames a second.

    Args:
        gesture: A label to hold, ``None`` for no hand, or a script of such stretches, as in
            ``[(None, 10), ("hand_open", 20), ("2", 20), (None, 10)]``.
        frames: The clip's length, unless a script gives it.
        size: Height and width.
        seed: Another seed gives another scene and other motion.
        options: What to pin or to vary.
    """
    check_count(seed, "seed", 0)
    size, options = check_size(size), options or ClipOptions()
    if not isinstance(options, ClipOptions):
        raise TypeError(f"options must be ClipOptions, not {type(options).__name__}")
    check_choice(options.second_hand, "second_hand", (*GESTURES, None))
    labels = [label if options.hand else None for label in _frame_labels(gesture, frames)]
    count = len(labels)
    bump_at = count if options.bump_at is None else check_count(options.bump_at, "bump_at", 0)

    margin = max(round(_BUMP * min(size)), 1)
    scene = Scene(size, options, (seed,), margin)
    jolt_x, jolt_y = (scene.rng.choice((-1, 1), 2) * (margin, margin // 2)).tolist()
    nods = _oscillation(count, scene.rng)[:, :2] * _NOD * scene.unit
    first = list(_perform(scene, labels, options, HAND))
    second = list(_perform(scene, [options.second_hand] * count, options, SECOND_HAND))

    images, parts = np.empty((count, 3, *size), np.uint8), np.empty((count, *size), np.uint8)

    def film(t: int) -> None:
        shift = (jolt_x, jolt_y) if t >= bump_at else (0, 0)
        face = scene.face(0 if options.second_hand else -scene.side, nods[t])
        images[t], parts[t] = scene.render(face + second[t] + first[t], t, shift)

    for_each_image(film, count)
    owners = torch.from_numpy(parts)
    boxes, second_boxes = mask_boxes(owners == HAND), mask_boxes(owners == SECOND_HAND)
    return SyntheticClip(torch.from_numpy(images), owners >= ARM, boxes, labels, second_boxes)


def _frame_labels(gesture: str | Script | None, frames: int) -> list[str | None]:
    script: Sequence[object] = gesture if isinstance(gesture, list | tuple) else [(gesture, frames)]
    labels: list[str | None] = []
    for stretch in script:
        if not isinstance(stretch, list | tuple) or len(stretch) != 2:
            raise TypeError(f"a script holds (gesture, frames) pairs, not {stretch!r}")
        check_choice(stretch[0], "a gesture", (*GESTURES, None))
        labels += [stretch[0]] * check_count(stretch[1], "frames", 0)
    return labels


def _oscillation(count: int, rng: np.random.Generator) -> np.ndarray:
    """``(count, 3)`` smooth paths between -1 and 1: a slow swing with a quicker one on top."""
    periods = rng.uniform((30, 13), (50, 21), (3, 2))
    phases = np.arange(count)[:, None, None] / periods + rng.random((3, 2))
    return np.sin(2 * np.pi * phases) @ (0.85, 0.15)


def _perform(
    scene: Scene, labels: list[str | None], options: ClipOptions, part: int
) -> Iterator[list[np.ndarray]]:
    """One hand's layers in each frame."""
    (rng,) = scene.rng.spawn(1)
    sway = draw(options.sway, rng) * _SWAY * (scene.unit, scene.unit, 1)
    path = iter(_oscillation(len(labels), rng) * sway)
    ink, slant = rng.choice(_INKS), rng.uniform(-0.6, 0.6)
    stretches = [(label, len(list(run))) for label, run in groupby(labels)]
    poses = {label: pose_joints(label, rng) for label, _ in stretches if label is not None}
    hands = {label: figures.hand_figure(pose, scene.skin, part) for label, pose in poses.items()}
    if not hands:
        yield from ([] for _ in labels)
        return

    other = -1 if part == SECOND_HAND else 1
    left, turn = scene.left != (part == SECOND_HAND), scene.turn * other
    side = scene.side * other if options.face or options.second_hand else 0
    rest = scene.settle(list(hands.values()), orientation(turn, left), side, sway[:2])

    for index, (label, length) in enumerate(stretches):
        # The clip's own ends are no entry and no exit.
        before = stretches[max(index - 1, 0)][0]
        after = stretches[min(index + 1, len(stretches) - 1)][0]
        for t in range(length):
            offset = next(path)
            if label is None:
                yield []
                continue
            hand = hands[label]
            if before not in (None, label) and t < len(_MORPH):
                hand = hand + _MORPH[t] * (hands[before] - hand)
            matrix, wrist = orientation(turn + offset[2], left), rest + offset[:2]
            edge = min(
                t if before is None else len(_SLIDE),
                length - 1 - t if after is None else len(_SLIDE),
            )
            if edge < len(_SLIDE):
                top = figures.bounds(figures.place(hand, matrix, scene.unit, wrist))[0][1]
                wrist[1] += _SLIDE[edge] * (scene.size[0] - top)
            layers = scene.arm(hand, matrix, wrist)
            if options.pen and part == HAND:
                pen = figures.pen_figure(poses[label], ink, slant)
                layers.append(figures.place(pen, matrix, scene.unit, wrist))
            yield layers
