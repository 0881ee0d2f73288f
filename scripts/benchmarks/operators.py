"""The image ops beside kornia, scikit-image and OpenCV."""

from pathlib import Path

import cv2
import kornia
import numpy as np
import torch
import torch.nn.functional as F
from benchmarks.photos import as_bgr, hand_photos
from benchmarks.timing import race
from skimage.feature import hog
from torch import Tensor

from gesturetorch import ops


def run(data: Path) -> None:
    image = next(p.image for p in hand_photos(data) if p.image.shape[1:] == (480, 640))
    _masks(image)
    crops = F.unfold(ops.rgb_to_gray(image)[None], 64, stride=32).mT.reshape(-1, 1, 64, 64)[:256]
    peer = {"scikit-image": lambda: [hog(crop, 9, (8, 8), (2, 2)) for crop in crops[:, 0].numpy()]}
    race("hog, 256 crops of 64×64", lambda: ops.hog(crops), peer)


def _masks(image: Tensor) -> None:
    mask, bgr, floats = ops.skin_ellipse(image), as_bgr(image), image[None] / 255
    grey, plane = mask.byte().numpy(), mask[None, None].float()
    element = np.ones((7, 7), np.uint8)

    def kornia_skin() -> Tensor:
        hue, saturation, value = kornia.color.rgb_to_hsv(floats).unbind(1)
        reddish = (hue <= 0.436) | (hue >= 5.847)
        return reddish & (saturation >= 0.2) & (saturation <= 0.6) & (value >= 0.4)

    def opencv_skin() -> np.ndarray:
        hsv = cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV)
        low = cv2.inRange(hsv, (0, 51, 102), (12, 153, 255))
        return low | cv2.inRange(hsv, (168, 51, 102), (180, 153, 255))

    race("skin_hsv", lambda: ops.skin_hsv(image), {"kornia": kornia_skin, "OpenCV": opencv_skin})
    race(
        "closing, 7×7",
        lambda: ops.closing(mask, 7),
        {
            "kornia": lambda: kornia.morphology.closing(plane, torch.ones(7, 7)),
            "OpenCV": lambda: cv2.morphologyEx(grey, cv2.MORPH_CLOSE, element),
        },
    )
    race(
        "median, 5×5",
        lambda: ops.median(mask, 5),
        {
            "kornia": lambda: kornia.filters.median_blur(plane, 5),
            "OpenCV": lambda: cv2.medianBlur(grey, 5),
        },
    )
    race(
        "connected_components",
        lambda: ops.connected_components(mask),
        {
            "kornia, 100 iterations": lambda: kornia.contrib.connected_components(plane),
            "OpenCV": lambda: cv2.connectedComponents(grey),
        },
    )
    race(
        "distance_transform",
        lambda: ops.distance_transform(mask),
        {"OpenCV": lambda: cv2.distanceTransform(grey, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)},
    )
    race(
        "hu_moments",
        lambda: ops.hu_moments(mask),
        {"OpenCV": lambda: cv2.HuMoments(cv2.moments(grey))},
    )
