"""Hard tracking cases: real hands, cut out and moved over photos of people in real rooms."""

import math
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch import ops
from gesturetorch.data import read_boxes, read_image, read_mask

CASES = ("plain", "forearm", "dim", "warm", "dark skin", "holds still", "leaves", "bumped")
FRAMES = 90
_AREA = 240 * 320


def cutout_clips(data: Path, split: str, count: int) -> Iterator[tuple[str, Tensor, Tensor]]:
    """``count`` clips as their case, ``(T, 3, H, W)`` frames and ``(T, 4)`` true boxes.

    The hand takes the skin colour of the person in the photo, whose face and own raised hand stay
    in view. A box is zeros while the hand is out of the frame.
    """
    hands = list(_sleeved_hands(data / "hand-masks"))
    rooms = list(read_boxes(data / "rooms" / f"{split}-boxes.csv").items())
    for index in range(count):
        name, box = rooms[index * len(rooms) // count]
        room = read_image(data / "rooms" / split / name).float()
        x0, y0, x1, y1 = (int(value) for value in box)
        palm = room[
            :, (y0 + y1) // 2 : y1 - (y1 - y0) // 5, (2 * x0 + x1) // 3 : (x0 + 2 * x1) // 3
        ]
        case = CASES[index % len(CASES)]
        skin = palm.flatten(1).median(1).values
        skin = skin * torch.tensor([0.5, 0.43, 0.4]) if case == "dark skin" else skin
        sprite = _sprite(*hands[index % len(hands)], skin, bare=case == "forearm")
        yield case, *_film(room, sprite, case, torch.Generator().manual_seed(index))


def _sleeved_hands(folder: Path) -> Iterator[tuple[Tensor, Tensor]]:
    """The photos of the people whose sleeves end at the wrist, so that a mask is a hand alone."""
    for path in sorted((folder / "images").glob("[1-5]_P_hgr1_id0[28]_*")):
        mask = read_mask(next((folder / "masks").glob(f"{path.stem}.*")))[0]
        x0, y0, x1, y1 = ops.mask_boxes(mask).tolist()
        yield read_image(path)[:, y0:y1, x0:x1].rot90(1, (1, 2)), mask[y0:y1, x0:x1].rot90()


def _sprite(image: Tensor, mask: Tensor, skin: Tensor, bare: bool) -> Tensor:
    """``(5, 384, 128)``: colour, opacity and the hand's own mask, with an arm drawn below it."""
    colours = image * (skin / image[:, mask].float().median(1).values)[:, None, None]
    layers = torch.cat([colours * mask, mask[None], mask[None]])[None]
    scale = 96 / max(mask.shape)
    hand = F.interpolate(layers, scale_factor=scale, mode="area")[0]
    left = (128 - hand.shape[2]) // 2
    hand = F.pad(hand, (left, 128 - left - hand.shape[2], 96 - hand.shape[1], 288))
    wrist = hand[3, 84:92].mean(0)
    middle = (wrist * torch.arange(128)).sum() / wrist.sum()
    rows = torch.arange(384)[:, None]
    across = (torch.arange(128) - middle) / (0.4 * wrist.sum() + (rows - 90).clamp(0, 120) * 0.04)
    arm = (across.abs() < 1) & (rows > 86)
    cloth = skin if bare else torch.tensor([50.0, 60.0, 80.0])
    shaded = cloth[:, None, None] * (1 - 0.3 * across.square())
    return hand + (1 - hand[3]) * arm * torch.cat([shaded, arm[None], 0 * arm[None]])


def _film(room: Tensor, sprite: Tensor, case: str, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    scale = math.sqrt(_AREA / room[0].numel())
    room = F.interpolate(room[None], scale_factor=scale, mode="area")[0]
    height, width = room.shape[1] - 12, room.shape[2] - 12
    phase, pace, size = torch.rand(3, generator=rng).tolist()
    size = 45 + 35 * size
    light = {"dim": (0.4, 0.38, 0.36), "warm": (1.05, 0.85, 0.62)}.get(case, (1.0, 1.0, 1.0))
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    frames, boxes = [], []
    for frame in range(FRAMES):
        clock = min(frame, 30) if case == "holds still" else frame
        angle = 6.28 * phase + clock * (0.06 + 0.08 * pace)
        x = width * (0.5 + 0.28 * math.sin(angle))
        y = height * (0.5 + 0.15 * math.sin(0.7 * angle + 1))
        y += height * min(max(16 - abs(frame - 45), 0) / 6, 1) * (case == "leaves")
        turn = 0.3 * math.sin(angle)
        u = (xs - x) * math.cos(turn) + (ys - y) * math.sin(turn)
        v = (ys - y) * math.cos(turn) - (xs - x) * math.sin(turn)
        grid = torch.stack([u * 1.5 / size, v * 0.5 / size - 0.75], -1)
        layer = F.grid_sample(sprite[None], grid[None], align_corners=False)[0]
        top, left = (11, 10) if case == "bumped" and frame >= 40 else (3, 0)
        view = room[:, top : top + height, left : left + width] * (1 - layer[3]) + layer[:3]
        view = view * torch.tensor(light)[:, None, None] + 2 * torch.randn(
            view.shape, generator=rng
        )
        frames.append(view.clamp(0, 255).byte())
        boxes.append(ops.mask_boxes(layer[4] > 0.5))
    return torch.stack(frames), torch.stack(boxes)
