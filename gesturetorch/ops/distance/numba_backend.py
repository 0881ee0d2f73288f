"""The distance transform on a CPU, by lower envelopes of parabolas, in linear time."""

import numpy as np
import torch
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel

# The row of a column's nearest background pixel where it has none: further than any real one.
_NOWHERE = 1 << 29


def nearest(masks: Tensor, keep_index: bool) -> tuple[Tensor, Tensor]:
    distance = masks.new_zeros(masks.shape, dtype=torch.float32)
    index = masks.new_zeros(masks.shape if keep_index else (len(masks), 0, 0), dtype=torch.int64)
    pixels, distances, indices = masks.view(torch.uint8).numpy(), distance.numpy(), index.numpy()
    for_each_image(lambda i: _transform(pixels[i], distances[i], indices[i]), len(masks))
    return distance, index


@kernel
def _transform(mask: np.ndarray, distance: np.ndarray, index: np.ndarray) -> None:
    height, width = mask.shape
    rows = _nearest_rows(mask)
    envelope = np.empty((2, width), np.int64)
    for y in range(height):
        x = 0
        while x < width:
            start = x
            while x < width and mask[y, x]:
                x += 1
            # No pixel looks past the background pixels that end its run.
            if x > start:
                _fill_span(
                    rows[y], y, max(start - 1, 0), min(x + 1, width), envelope, distance, index
                )
            if index.size and x < width:
                index[y, x] = y * width + x
            x += 1


@kernel
def _nearest_rows(mask: np.ndarray) -> np.ndarray:
    """The row of the nearest background pixel in each pixel's column."""
    height, width = mask.shape
    rows = np.empty((height, width), np.int32)
    latest = np.full(width, _NOWHERE, np.int32)
    for y in range(height):
        for x in range(width):
            rows[y, x] = latest[x] = latest[x] if mask[y, x] else y
    for y in range(height - 2, -1, -1):
        here, below = rows[y], rows[y + 1]
        for x in range(width):
            here[x] = below[x] if abs(below[x] - y) < abs(here[x] - y) else here[x]
    return rows


@kernel
def _fill_span(
    rows: np.ndarray,
    y: int,
    start: int,
    stop: int,
    envelope: np.ndarray,
    distance: np.ndarray,
    index: np.ndarray,
) -> None:
    # Column c offers pixel x the squared distance lift(c) - 2 c x + x²: a line, but for the x².
    columns, lifts = envelope[0], envelope[1]
    top = -1
    for column in range(start, stop):
        if rows[column] == _NOWHERE:
            continue
        lift = (rows[column] - y) ** 2 + column**2
        while top > 0 and (lifts[top] - lifts[top - 1]) * (column - columns[top]) >= (
            lift - lifts[top]
        ) * (columns[top] - columns[top - 1]):
            top -= 1
        top += 1
        columns[top], lifts[top] = column, lift
    if top < 0:
        distance[y] = np.inf
        return
    at = 0
    for x in range(start, stop):
        while at < top and lifts[at + 1] - lifts[at] < 2 * x * (columns[at + 1] - columns[at]):
            at += 1
        distance[y, x] = np.sqrt(np.float32(lifts[at] + x * (x - 2 * columns[at])))
        if index.size:
            index[y, x] = rows[columns[at]] * len(rows) + columns[at]
