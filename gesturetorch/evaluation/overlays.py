"""Masks drawn over their photos."""

import torch
from torch import Tensor

from gesturetorch.ops.morphology import dilate, erode

GREEN, MAGENTA = (0, 230, 118), (255, 64, 200)


def overlay(image: Tensor, mask: Tensor) -> Tensor:
    """A ``(3, H, W)`` ``uint8`` image, dimmed outside its ``(H, W)`` mask, with the outline."""
    return outline(torch.where(mask, image, image // 2), mask, GREEN)


def outline(image: Tensor, mask: Tensor, colour: tuple[int, int, int]) -> Tensor:
    """The image with the mask's boundary in ``colour``, as thick as the image's size calls for."""
    size = 3 + 2 * (max(mask.shape) // 1000)
    edge = dilate(mask, size) & ~erode(mask, size)
    return torch.where(edge, image.new_tensor(colour)[:, None, None], image)
