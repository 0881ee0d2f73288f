"""The photos with true masks, and OpenCV's GrabCut on them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from gesturetorch import ops
from gesturetorch.data import read_boxes, read_image, read_mask
from gesturetorch.evaluation import iou


class Photo(NamedTuple):
    image: Tensor
    truth: Tensor
    scored: Tensor | None
    box: list[int] | None
    held_out: bool

    def iou(self, mask: Tensor) -> float:
        return float(iou(mask, self.truth, self.scored))


def boxed_photos(data: Path) -> Iterator[Photo]:
    """The GrabCut photos. All of them were seen while the box prior was chosen."""
    folder = data / "gulshan151"
    boxes = read_boxes(folder / "boxes.csv")
    for path in sorted((folder / "images").iterdir()):
        if path.name in boxes:
            yield _photo(path, [int(value) for value in boxes[path.name]], False)


def hand_photos(data: Path) -> Iterator[Photo]:
    """The photos of hand-masks. Those that are also in hgr1/test were not tuned on."""
    tested = {path.name for path in (data / "hgr1" / "test").glob("*/*")}
    for path in sorted((data / "hand-masks" / "images").iterdir()):
        yield _photo(path, None, path.name in tested)


def _photo(path: Path, box: list[int] | None, held_out: bool) -> Photo:
    truth = read_mask(next((path.parents[1] / "masks").glob(f"{path.stem}.*")))
    return Photo(read_image(path), truth.mask, truth.scored, box, held_out)


def as_bgr(image: Tensor) -> np.ndarray:
    return image.flip(0).permute(1, 2, 0).contiguous().numpy()


def opencv_grabcut(image: Tensor, box: list[int] | None) -> Tensor:
    """Five iterations, from a box or else from the skin ellipse as probable foreground."""
    cv2.setRNGSeed(0)
    if box is None:
        labels = ops.skin_ellipse(image).byte().numpy() + np.uint8(cv2.GC_PR_BGD)
        if labels.min() < labels.max():
            cv2.grabCut(as_bgr(image), labels, None, None, None, 5, cv2.GC_INIT_WITH_MASK)
    else:
        rectangle = (box[0], box[1], box[2] - box[0], box[3] - box[1])
        labels = cv2.grabCut(as_bgr(image), None, rectangle, None, None, 5, cv2.GC_INIT_WITH_RECT)[
            0
        ]
    return torch.from_numpy(labels & 1).bool()
