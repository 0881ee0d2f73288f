"""One split of a training folder, decoded into tensors on the training device."""

import math
import mmap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from annotations import Record, read_records
from PIL import Image, ImageOps
from torch import Tensor

from gesturetorch.detection.networks import GESTURES, KEYPOINT_COUNT

#: Images are reduced to fit a square of this side.
STORED_SIZE = 384
#: Images with more hands are left out.
MAX_HANDS, MAX_FACES = 8, 4
_ANGLES = np.arange(16) * np.pi / 8
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)


class HandDataset:
    """Tensors of ``N`` images, with ``MAX_HANDS`` hand slots each. Coordinates are in pixels.

    Attributes:
        pixels: ``(N, S, S, 4)`` ``uint8``: RGB, and the number of the hand at each pixel.
        sizes: ``(N, 2)`` width and height.
        complete, cropped, has_faces: ``(N,)``. ``has_faces`` says whether faces were labelled.
        weights: ``(N,)`` relative sampling frequencies.
        faces: ``(N, MAX_FACES, 4)`` boxes, zeros where unused.
        boxes: ``(N, MAX_HANDS, 4)``, zeros where unused.
        hulls: ``(N, MAX_HANDS, 16, 2)`` extreme points, which give a hand's box at any rotation.
        keypoints: ``(N, MAX_HANDS, 21, 2)``, NaN where unknown.
        handedness: ``(N, MAX_HANDS)``, NaN where unknown.
        gestures: ``(N, MAX_HANDS)`` indices into ``gesture_names``, -1 where unknown.
        valid, has_mask: ``(N, MAX_HANDS)``.
    """

    def __init__(self, directory: Path, device: torch.device, weights: dict[str, float]) -> None:
        records = [
            record
            for record in read_records(directory)
            if record.get("split", "train") == "train" and len(record["hands"]) <= MAX_HANDS
        ]
        if not any(record["hands"] for record in records):
            raise ValueError(f"{directory} has no training image with a hand")
        labels = Counter(hand.get("gesture") for record in records for hand in record["hands"])
        self.gesture_names = [*GESTURES, *sorted(set(labels) - {None, *GESTURES})]
        shape = (len(records), STORED_SIZE, STORED_SIZE, 4)
        # Anonymous pages take no memory until they are written, and most images are small.
        self.pixels = (
            torch.frombuffer(mmap.mmap(-1, math.prod(shape)), dtype=torch.uint8).view(shape)
            if device.type == "cpu"
            else torch.zeros(shape, dtype=torch.uint8, device=device)
        )
        rows = []
        with ThreadPoolExecutor() as pool:
            decoded = pool.map(lambda record: self._decode_record(directory, record), records)
            for index, (pixels, row) in enumerate(decoded):
                self.pixels[index, : len(pixels), : pixels.shape[1]] = torch.from_numpy(pixels)
                rows.append(row)
        for name in rows[0]:
            values = torch.from_numpy(np.stack([row[name] for row in rows]))
            setattr(
                self, name, (values.float() if values.is_floating_point() else values).to(device)
            )
        frequencies = [weights.get(record.get("source"), 1.0) for record in records]
        self.weights = torch.tensor(frequencies, device=device)

    def _decode_record(self, directory: Path, record: Record) -> tuple[np.ndarray, dict]:
        image = ImageOps.exif_transpose(Image.open(directory / record["file"])).convert("RGB")
        scale = min(STORED_SIZE / max(image.size), 1)
        image.thumbnail((STORED_SIZE, STORED_SIZE))
        numbers = np.zeros(image.size[::-1], np.uint8)
        if record.get("mask"):
            mask = Image.open(directory / record["mask"])
            numbers = np.asarray(mask.resize(image.size, Image.Resampling.NEAREST), np.uint8)
        faces = np.reshape(record.get("faces", []), (-1, 4))[:MAX_FACES] * scale
        row = {
            "sizes": np.array(image.size, float),
            "complete": np.array(record.get("complete", True)),
            "cropped": np.array(record.get("cropped", False)),
            "has_faces": np.array("faces" in record),
            "faces": np.pad(faces.astype(float), ((0, MAX_FACES - len(faces)), (0, 0))),
            "boxes": np.zeros((MAX_HANDS, 4)),
            "hulls": np.zeros((MAX_HANDS, len(_ANGLES), 2)),
            "keypoints": np.full((MAX_HANDS, KEYPOINT_COUNT, 2), np.nan),
            "handedness": np.full(MAX_HANDS, np.nan),
            "gestures": np.full(MAX_HANDS, -1),
            "valid": np.arange(MAX_HANDS) < len(record["hands"]),
            "has_mask": np.zeros(MAX_HANDS, bool),
        }
        for slot, hand in enumerate(record["hands"]):
            mask = numbers == slot + 1
            row["has_mask"][slot] = mask.any()
            row["hulls"][slot] = hull = _compute_hull(np.multiply(hand["box"], scale), mask)
            row["boxes"][slot] = *hull.min(0), *hull.max(0)
            row["keypoints"][slot] = np.multiply(hand.get("keypoints", np.nan), scale)
            row["handedness"][slot] = hand.get("handedness", np.nan)
            if hand.get("gesture"):
                row["gestures"][slot] = self.gesture_names.index(hand["gesture"])
        return np.dstack([image, numbers]), row

    def warp_images(
        self, indices: Tensor, slots: Tensor, matrices: Tensor, size: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Resample images to ``size`` pixels a side.

        Args:
            indices: ``(B,)`` images.
            slots: ``(B,)`` hands whose masks are returned.
            matrices: ``(B, 2, 3)`` affine maps from output pixels to image pixels.

        Returns:
            ``(B, 3, size, size)`` RGB in 0–255, the ``(B, 1, size, size)`` soft masks, and the
            ``(B, size, size, 2)`` image coordinates of each output pixel.
        """
        steps = torch.arange(size, device=indices.device) + 0.5
        across, down, origin = matrices[:, None, None].unbind(-1)
        points = (across * steps[:, None] + origin) + down * steps[:, None, None]
        sizes = self.sizes[indices]
        inside = points.clamp_min(0.5).minimum(sizes[:, None, None] - 0.5)
        if indices.is_cuda:
            warped = _sample_pixels(self.pixels.index_select(0, indices), slots, inside)
        else:
            # A CPU is faster on each image's own extent than on the whole padded batch.
            items = zip(
                indices.tolist(), sizes.int().tolist(), slots.split(1), inside.split(1), strict=True
            )
            warped = torch.cat(
                [_sample_pixels(self.pixels[None, i, :h, :w], *rest) for i, (w, h), *rest in items]
            )
        return warped[:, :3], warped[:, 3:], points


def _sample_pixels(pixels: Tensor, slots: Tensor, points: Tensor) -> Tensor:
    """Interpolate the colors of ``(B, H, W, 4)`` pixels, and the hand masks of ``slots``."""
    values = pixels.float()
    values[..., 3] = pixels[..., 3] == slots.view(-1, 1, 1).byte() + 1
    xs, ys = points.unbind(3)
    grid = torch.stack([xs * (2 / pixels.shape[2]), ys * (2 / pixels.shape[1])], 3).sub_(1)
    return F.grid_sample(values.permute(0, 3, 1, 2), grid, align_corners=False)


def _compute_hull(box: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the extreme points of ``mask`` or, if it is empty, of the ellipse within ``box``."""
    if not mask.any():
        return (box[:2] + box[2:] + _DIRECTIONS * np.maximum(box[2:] - box[:2], 1)) / 2
    points = np.argwhere(mask)[:, ::-1] + 0.5
    return points[np.einsum("nd,kd->kn", points, _DIRECTIONS).argmax(1)] + _DIRECTIONS / 2
