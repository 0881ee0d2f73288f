"""Masks, seeds and tables that commit 66617bb wrote open with the same content."""

from pathlib import Path

import torch

from gesturetorch.data import find_images, read_boxes, read_mask, read_seeds
from gesturetorch.data.masks import is_corrected
from gesturetorch.ops import mask_boxes

STORED = Path(__file__).parent / "stored"
SIZE = (64, 80)


def test_automatic_mask_opens():
    path = STORED / "masks" / "automatic.png"
    mask, scored = read_mask(path, SIZE)
    assert (int(mask.sum()), mask_boxes(mask).tolist()) == (677, [11, 5, 31, 50])
    assert scored.all()
    assert not is_corrected(path)


def test_corrected_mask_opens_and_stays_corrected():
    path = STORED / "masks" / "corrected.png"
    expected = torch.zeros(SIZE, dtype=torch.bool)
    expected[10:50, 20:55] = True
    assert torch.equal(read_mask(path, SIZE).mask, expected)
    assert is_corrected(path)


def test_seeds_open():
    expected = torch.zeros(SIZE, dtype=torch.uint8)
    expected[30:33, 25:45], expected[2:5, 4:70] = 1, 2
    assert torch.equal(read_seeds(STORED / "seeds" / "corrected.png", SIZE), expected)


def test_box_table_and_report_open():
    assert read_boxes(STORED / "boxes.csv") == {"corrected.png": (18, 8, 57.5, 52)}
    expected = {"automatic.png": (11, 5, 31, 50), "corrected.png": (26, 6, 72, 64)}
    assert read_boxes(STORED / "report.csv") == expected


def test_masks_and_seeds_are_not_listed_as_photos():
    names = [Path(path).parts[-2:] for path in find_images(STORED)]
    assert names == [("photos", "automatic.png"), ("photos", "corrected.png")]
