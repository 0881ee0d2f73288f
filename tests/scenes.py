"""Simple scenes with known masks, for the segmentation tests."""

import torch


def iou(first, second):
    return float((first & second).sum() / (first | second).sum())


def disc_scene(size=(90, 120), seed=0):
    """A noisy red ellipse on blue and green: the image, its mask and a loose box."""
    height, width = size
    ys, xs = (torch.arange(height)[:, None] + 0.5) / height, (torch.arange(width) + 0.5) / width
    mask = ((ys - 0.5) / 0.3) ** 2 + ((xs - 0.45) / 0.25) ** 2 < 1
    red, blue, green = torch.tensor([[200, 60, 50], [40, 70, 170], [60, 150, 80]]).byte()[
        ..., None, None
    ]
    image = torch.where(mask, red, torch.where(xs < 0.5, blue, green))
    generator = torch.Generator().manual_seed(seed)
    image += torch.randint(0, 24, image.shape, generator=generator, dtype=torch.uint8)
    return image, mask, (0.12 * width, 0.1 * height, 0.8 * width, 0.9 * height)


def disc_seeds(size=(90, 120), foreground=True, background=True):
    """A stroke of each kind for :func:`disc_scene`."""
    height, width = size
    seeds = torch.zeros(size, dtype=torch.uint8)
    seeds[height // 2, int(0.35 * width) : int(0.55 * width)] = 1 * foreground
    seeds[height // 10, int(0.1 * width) : int(0.9 * width)] = 2 * background
    return seeds
