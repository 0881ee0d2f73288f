import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given

from gesturetorch import ops
from gesturetorch.ops.boxes import check_boxes
from tests.rasters import mask_batches


@given(mask_batches(side=12))
def test_mask_boxes_match_opencv(masks):
    rectangles = [cv2.boundingRect(mask) for mask in masks.byte().numpy()]
    assert ops.mask_boxes(masks).tolist() == [[x, y, x + w, y + h] for x, y, w, h in rectangles]


def test_boxes_survive_a_trip_through_masks(device):
    boxes = torch.tensor([[1, 2, 4, 3], [0, 0, 6, 5], [0, 0, 0, 0]], device=device)
    masks = ops.box_masks(boxes, (5, 6))
    assert masks.sum((1, 2)).tolist() == [3, 30, 0]
    assert torch.equal(ops.mask_boxes(masks), boxes)
    assert torch.equal(ops.mask_boxes(masks[0]), boxes[0])


@pytest.mark.parametrize("shape", [(0, 4, 4), (2, 0, 4), (2, 3, 4, 4)])
def test_empty_masks_get_zeros(shape):
    boxes = ops.mask_boxes(torch.zeros(shape, dtype=torch.bool))
    assert torch.equal(boxes, torch.zeros(*shape[:-2], 4, dtype=torch.int64))


@pytest.mark.parametrize("kind", [list, tuple, np.array, torch.tensor])
def test_a_box_is_grown_to_pixels_and_clipped(kind):
    box = [-3.0, 1.7, 4.2, 99.0]
    for boxes in (kind(box), kind([box]), [kind(box)]):
        assert check_boxes(boxes, [(10, 20)]).tolist() == [[0, 1, 5, 10]]


def test_missing_boxes_are_zeros():
    assert check_boxes([None, (1, 1, 2, 2)], [(5, 5)] * 2).tolist() == [[0] * 4, [1, 1, 2, 2]]
    assert check_boxes([], []).shape == (0, 4)


@pytest.mark.parametrize(
    ("box", "fault"),
    [
        ((5, 0, 2, 4), "reversed"),
        ((2, 0, 2, 4), "empty"),
        ((20, 0, 25, 4), "outside the 20×10 image"),
        ((-5, -5, 0, 4), "outside"),
        ((0, 0, math.nan, 4), "four finite numbers"),
        ((0, 0, 4), "four finite numbers"),
    ],
)
def test_a_bad_box_is_named(box, fault):
    with pytest.raises(ValueError, match=rf"box \({box[0]}, .* of image 1 .*{fault}"):
        check_boxes([None, box], [(10, 20)] * 2)


def test_the_wrong_count_or_type_is_named():
    with pytest.raises(ValueError, match="1 boxes for 2 images"):
        check_boxes([0, 0, 1, 1], [(5, 5)] * 2)
    with pytest.raises(TypeError, match="not str"):
        check_boxes("0,0,1,1", [(5, 5)])
