"""Masks of located hands."""

import torch

from gesturetorch.recognition import masks


def test_grabcut_is_used_when_only_a_neighboring_hand_is_detected(monkeypatch):
    def segment_left_columns(crops):
        return [(torch.arange(crop.shape[2]) < 3).expand(crop.shape[1:]) for crop in crops]

    monkeypatch.setattr(masks, "segment_hands", segment_left_columns)
    expected = torch.zeros(96, 96, dtype=torch.bool)
    expected[32:64, 32:64] = True
    image = torch.where(expected, 200, 30).byte().expand(3, -1, -1)
    assert torch.equal(masks.masks_in_boxes(image, torch.tensor([[[28, 28, 68, 68]]])), expected)
