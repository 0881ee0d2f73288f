import pytest
import torch
from sklearn.metrics import jaccard_score

from gesturetorch.evaluation import box_iou, iou
from gesturetorch.ops import box_masks


def test_iou_agrees_with_scikit_learn(device):
    masks, truth, scored = torch.rand(3, 4, 9, 7, generator=torch.Generator().manual_seed(0)) > 0.4
    expected = [jaccard_score(t[s], m[s]) for m, t, s in zip(masks, truth, scored, strict=True)]
    found = iou(masks.to(device), truth.to(device), scored.to(device))
    assert found.tolist() == pytest.approx(expected)


def test_empty_masks_agree_and_other_sizes_are_refused():
    empty = torch.zeros(2, 3, dtype=torch.bool)
    assert (iou(empty, empty).item(), iou(empty, ~empty).item()) == (1, 0)
    with pytest.raises(ValueError, match="truth must have the shape"):
        iou(empty, empty[:1])


def test_box_iou_is_the_iou_of_the_boxes_pixels():
    boxes = torch.tensor([[0, 0, 4, 4], [2, 1, 9, 5], [4, 4, 6, 9]])
    masks = box_masks(boxes, (10, 10))
    assert torch.allclose(box_iou(boxes[:, None], boxes), iou(masks[:, None], masks))
    assert box_iou(torch.zeros(4), torch.zeros(4)) == 0
