"""Reading and writing files: images, masks, tables and folders."""

from gesturetorch.data.datasets import ImageFolder, LabelledFolder, MaskedFolder, collate_lists
from gesturetorch.data.folders import find_images
from gesturetorch.data.images import read_image, write_image
from gesturetorch.data.masks import (
    read_mask,
    read_seeds,
    read_trimap,
    seeds_from_opencv,
    write_corrected_mask,
    write_mask,
    write_seeds,
)
from gesturetorch.data.tables import read_boxes, read_labels, write_boxes

__all__ = [
    "ImageFolder",
    "LabelledFolder",
    "MaskedFolder",
    "collate_lists",
    "find_images",
    "read_boxes",
    "read_image",
    "read_labels",
    "read_mask",
    "read_seeds",
    "read_trimap",
    "seeds_from_opencv",
    "write_boxes",
    "write_corrected_mask",
    "write_image",
    "write_mask",
    "write_seeds",
]
