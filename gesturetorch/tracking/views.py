"""What the recogniser gets to see of tracked hands."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch import ops
from gesturetorch.recognition.features import brightness
from gesturetorch.recognition.mold import MOLD_SIDE, box_crops
from gesturetorch.recognition.resizing import resize
from gesturetorch.tracking.fingers import count_fingers
from gesturetorch.tracking.tracker import Tracks

Box = tuple[int, int, int, int]

_MARGIN = 1.06
_SPECK = 4
# How far the other hand is looked for past each edge of a box, in the box's longer sides.
_VIEW_REACH, _FINGER_REACH = (-1, -1 / 3, 1, 1 / 6), (-1.5, -1, 1.5, 1 / 3)
_FINGER_ROOM = 0.12


def enclosing(boxes: list[Box]) -> Box:
    """The box around all of these."""
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def posture_views(
    image: Tensor, tracks: Tracks, boxes: dict[int, Box], hands: int, molds: bool
) -> Tensor:
    """The ``(V, 2, 64, 64)`` views of one posture, as ``PostureHead`` reads them.

    Args:
        image: The ``(3, H, W)`` ``uint8`` frame.
        tracks: Its hands.
        boxes: Those that make up the posture, by their numbers.
        hands: How many hands the recogniser's postures can have.
        molds: Whether it reads nothing but the profile mold.
    """
    if molds:
        return (tracks.molds[0, min(boxes)].byte() * 255).expand(1, 2, -1, -1)
    masks = tracks.masks[0]
    views = [_view(image, masks[number], box) for number, box in boxes.items()]
    if hands == 2:
        # Hands that touch, or leave the frame, may be told apart wrongly. This view does not try.
        box = _with_neighbours(enclosing([*boxes.values()]), tracks.skin[0], image, _VIEW_REACH)
        whole = _view(image, tracks.skin[0], box, fine=True)
        views = [whole, *views, torch.zeros_like(whole)][:3]
    return torch.stack(views)


def finger_counts(image: Tensor, tracks: Tracks, boxes: dict[int, Box]) -> Tensor:
    """What :func:`count_fingers` finds on these hands and on all skin near them."""
    skin = tracks.skin[0]
    x0, y0, x1, y1 = _with_neighbours(enclosing([*boxes.values()]), skin, image, _FINGER_REACH)
    room = _FINGER_ROOM * max(x1 - x0, y1 - y0)
    down, across = skin.shape[0] / image.shape[1], skin.shape[1] / image.shape[2]
    # The window is cut along the mask's pixels, so that the mask and the frame stay in register.
    top, left = max(int((y0 - room) * down), 0), max(int((x0 - room) * across), 0)
    bottom, right = math.ceil(y1 * down), math.ceil((x1 + room) * across)
    rows = slice(int(top / down), math.ceil(bottom / down))
    columns = slice(int(left / across), math.ceil(right / across))
    return count_fingers(image[:, rows, columns], skin[top:bottom, left:right])


def _with_neighbours(box: Box, skin: Tensor, image: Tensor, reach: tuple[float, ...]) -> Box:
    """The box, grown over the skin that lies within ``reach`` of it."""
    side = max(box[2] - box[0], box[3] - box[1])
    height, width = skin.shape
    zoom = skin.new_tensor([width / image.shape[2], height / image.shape[1]] * 2)
    around = skin.new_tensor([[edge + side * far for edge, far in zip(box, reach, strict=True)]])
    nearby = ops.opening(skin > 0.5, _SPECK) & ops.box_masks(around * zoom, (height, width))[0]
    left, top, right, bottom = (ops.mask_boxes(nearby) / zoom).round().long().tolist()
    return enclosing([box, (left, top, right, bottom)]) if right else box


def _view(image: Tensor, mask: Tensor, box: Box, fine: bool = False) -> Tensor:
    """The square around a box, from the frame's own pixels, which are finer than the mask's.

    The fingers of two hands are thin, so a ``fine`` view fills the square and sharpens the mask.
    """
    height, width = image.shape[1:]
    wide, high = (max(round((box[i + 2] - box[i]) * _MARGIN), 1) for i in (0, 1))
    if not fine:
        wide = high = max(wide, high)
    left, top = (box[0] + box[2] - wide) // 2, (box[1] + box[3] - high) // 2
    crop = F.pad(image[None], (-left, left + wide - width, -top, top + high - height))
    crop = resize(crop, [MOLD_SIDE, MOLD_SIDE]).float()
    across, down = mask.shape[1] / width, mask.shape[0] / height
    window = [[left * across, top * down, (left + wide) * across, (top + high) * down]]
    inside = box_crops(mask[None, None], mask.new_tensor(window), MOLD_SIDE)
    if fine:
        inside = _sharpened(inside, crop)
    return torch.cat([brightness(crop), inside.mul_(255)], 1)[0].round_().byte()


def _sharpened(mask: Tensor, crop: Tensor) -> Tensor:
    """Redraw a ``(1, 1, S, S)`` mask by Fisher's discriminant of the colours in and around it."""
    colours, inside = (crop[0] + 8).log_().flatten(1).double(), mask.flatten() > 0.5
    members = torch.stack([inside, ~inside & (crop[0].amax(0).flatten() > 0)]).double()
    means = members @ colours.T / (members.sum(1, keepdim=True) + 1e-3)
    spread = (colours - means.T @ members) * members.sum(0)
    scatter = spread @ spread.T / len(inside) + 2e-4 * torch.eye(3, device=crop.device).float()
    gap = means[0] - means[1]
    axis = torch.linalg.solve_ex(scatter, gap).result
    share = axis @ (colours - means[1, :, None]) / (axis @ gap + 1e-6)  # 0 outside, 1 inside
    return ((share - 0.55) * 10).sigmoid().float().view_as(mask) * (mask * 3).clamp_max(1)
