"""``cv2.grabCut`` as an editor, for the simulated user to correct."""

import numpy as np
import torch
from torch import Tensor

from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND

_FIRST_ITERATIONS = 5


class OpenCVEditor:
    """Five iterations from the first seeds, and then one more from there for each edit."""

    def __init__(self, image: Tensor):
        import cv2

        self._image = image.flip(0).permute(1, 2, 0).contiguous().numpy()
        self._labels = np.full(image.shape[1:], cv2.GC_PR_BGD, np.uint8)
        self._models = np.zeros((1, 65)), np.zeros((1, 65))
        self._started = False

    def add_seeds(self, seeds: Tensor) -> Tensor:
        import cv2

        labels, (background, foreground) = self._labels, self._models
        labels[seeds.numpy() == FOREGROUND] = cv2.GC_FGD
        labels[seeds.numpy() == BACKGROUND] = cv2.GC_BGD
        # The low bit of a label is its side. OpenCV refuses to start without both.
        if 0 < np.count_nonzero(labels & 1) < labels.size:
            mode = cv2.GC_EVAL if self._started else cv2.GC_INIT_WITH_MASK
            iterations = 1 if self._started else _FIRST_ITERATIONS
            cv2.setRNGSeed(0)  # For its k-means, which would otherwise differ from run to run.
            cv2.grabCut(self._image, labels, (0, 0, 0, 0), background, foreground, iterations, mode)
            self._started = True
        return torch.from_numpy(labels & 1).bool()
