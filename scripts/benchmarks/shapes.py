"""The image ops beside OpenCV, from 100×100 to 12 megapixels, alone and in a batch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from benchmarks.timing import median_time
from torch import Tensor

from gesturetorch import ops
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands

# The size of the batch, the height and the width.
SHAPES = ((1, 100, 100), (256, 100, 100), (1, 480, 640), (16, 480, 640), (1, 3000, 4000))

_ELEMENT = np.ones((7, 7), np.uint8)


def _opencv_skin(rgb: np.ndarray) -> np.ndarray:
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
    low = cv2.inRange(hsv, (0, 51, 102), (12, 153, 255))
    return low | cv2.inRange(hsv, (168, 51, 102), (180, 153, 255))


def _opencv_largest(mask: np.ndarray) -> np.ndarray:
    _, labels, facts, _ = cv2.connectedComponentsWithStats(mask)
    return labels == 1 + facts[1:, cv2.CC_STAT_AREA].argmax()


def _opencv_filled(mask: np.ndarray) -> np.ndarray:
    return cv2.floodFill(np.pad(mask, 1), None, (0, 0), 2)[1][1:-1, 1:-1] != 2


def _opencv_floats(rgb: np.ndarray, code: int) -> np.ndarray:
    return cv2.cvtColor(rgb * np.float32(1 / 255), code)


Pair = tuple[Callable[[Tensor], object], Callable[[np.ndarray], object]]
ON_IMAGES: dict[str, Pair] = {
    "skin_hsv": (ops.skin_hsv, _opencv_skin),
    "rgb_to_gray": (ops.rgb_to_gray, partial(_opencv_floats, code=cv2.COLOR_RGB2GRAY)),
    "rgb_to_ycbcr": (ops.rgb_to_ycbcr, partial(_opencv_floats, code=cv2.COLOR_RGB2YCrCb)),
    "rgb_to_hsv": (ops.rgb_to_hsv, partial(_opencv_floats, code=cv2.COLOR_RGB2HSV)),
}
ON_MASKS: dict[str, Pair] = {
    "dilate, 7×7": (partial(ops.dilate, size=7), partial(cv2.dilate, kernel=_ELEMENT)),
    "closing, 7×7": (
        partial(ops.closing, size=7),
        partial(cv2.morphologyEx, op=cv2.MORPH_CLOSE, kernel=_ELEMENT),
    ),
    "median, 5×5": (partial(ops.median, size=5), partial(cv2.medianBlur, ksize=5)),
    "connected_components": (ops.connected_components, cv2.connectedComponents),
    "largest_component": (ops.largest_component, _opencv_largest),
    "fill_holes": (ops.fill_holes, _opencv_filled),
    "distance_transform": (
        ops.distance_transform,
        partial(cv2.distanceTransform, distanceType=cv2.DIST_L2, maskSize=cv2.DIST_MASK_PRECISE),
    ),
    "mask_boxes": (ops.mask_boxes, cv2.boundingRect),
    "hu_moments": (ops.hu_moments, lambda mask: cv2.HuMoments(cv2.moments(mask))),
}


def run(data: Path) -> None:
    """Print a table: milliseconds for each call, and how many times as fast as OpenCV that is."""
    cells: dict[str, list[str]] = {name: [] for name in ON_IMAGES | ON_MASKS}
    for count, height, width in SHAPES:
        options = SceneOptions(face=True, clutter=1.0)
        images = synthetic_hands(count, size=(height, width), seed=700, options=options).images
        masks = ops.skin_ellipse(images)
        masks[:, 0, 0] = True  # OpenCV's largest part needs one to exist.
        for pairs, ours, arrays in (
            (ON_IMAGES, images, images.movedim(1, -1).contiguous().numpy()),
            (ON_MASKS, masks, masks.view(torch.uint8).numpy()),
        ):
            for name, (op, peer) in pairs.items():
                own = median_time(partial(op, ours), 0.2)
                theirs = median_time(partial(_each, peer, arrays), 0.2)
                cells[name].append(f"{own * 1e3:.3g} ({theirs / own:.2g}×)")
    titles = (
        f"{width}×{height}" + f", {count} of them" * (count > 1) for count, height, width in SHAPES
    )
    print("| Op |", " | ".join(titles), "|\n|---" + "|---" * len(SHAPES) + "|")
    for name, row in cells.items():
        print(f"| {name} |", " | ".join(row), "|")


def _each(peer: Callable[[np.ndarray], object], arrays: np.ndarray) -> list[object]:
    return [peer(array) for array in arrays]
