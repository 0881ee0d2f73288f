"""Labelling on a CPU: union-find over the horizontal runs of a mask."""

import numpy as np
import torch
from torch import Tensor

from gesturetorch.ops.devices import for_each_image
from gesturetorch.ops.jit import kernel

_EIGHT_SET = 0x0101010101010101


def label(masks: Tensor, diagonal: bool) -> Tensor:
    labels = masks.new_zeros(masks.shape, dtype=torch.int32)
    pixels, output = masks.view(torch.uint8).numpy(), labels.numpy()
    for_each_image(lambda i: _label_image(pixels[i], int(diagonal), output[i]), len(masks))
    return labels


@kernel
def _label_image(mask: np.ndarray, reach: int, labels: np.ndarray) -> None:
    height, width = mask.shape
    # Run r covers the columns bounds[2r] to bounds[2r + 1]. Pages never written cost no memory.
    bounds = np.empty(height * (width + 1) + 1, np.int32)
    parents = np.empty(len(bounds) // 2, np.int32)
    first_runs = np.zeros(height + 1, np.int64)
    for y in range(height):
        first_runs[y + 1] = _find_runs(mask[y], bounds, 2 * first_runs[y]) // 2
        above, end_above = first_runs[max(y - 1, 0)], first_runs[y]
        for run in range(first_runs[y], first_runs[y + 1]):
            root = parents[run] = run
            while above < end_above and bounds[2 * above + 1] + reach <= bounds[2 * run]:
                above += 1
            other = above
            while other < end_above and bounds[2 * other] < bounds[2 * run + 1] + reach:
                other_root = _find_root(parents, other)
                parents[max(root, other_root)] = min(root, other_root)
                root = min(root, other_root)
                other += 1

    # A parent comes before its children, so one pass can overwrite parents with labels.
    count = 0
    for y in range(height):
        for run in range(first_runs[y], first_runs[y + 1]):
            if parents[run] == run:
                count += 1
                parents[run] = count
            else:
                parents[run] = parents[parents[run]]
            labels[y, bounds[2 * run] : bounds[2 * run + 1]] = parents[run]


@kernel
def _find_runs(row: np.ndarray, bounds: np.ndarray, count: int) -> int:
    """Append the columns where ``row`` changes to ``bounds[:count]``, and return the new count."""
    width = len(row)
    words = row[: width // 8 * 8].view(np.int64)
    previous = 0
    for word in range(len(words) + 1):
        if word < len(words) and words[word] == previous * _EIGHT_SET:
            continue
        for x in range(8 * word, min(8 * word + 8, width)):
            current = int(row[x] != 0)
            bounds[count] = x
            count += current ^ previous
            previous = current
    bounds[count] = width
    return count + previous


@kernel
def _find_root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run
