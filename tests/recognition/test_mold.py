import cv2
import numpy as np
import torch

from gesturetorch.recognition.mold import mold_features, profile_molds


def test_the_mold_equals_opencvs_closing_median_gaussian_and_threshold(device):
    noise = torch.rand(3, 32, 32, generator=torch.Generator().manual_seed(0))
    masks = (noise > 0.7).repeat_interleave(2, 1).repeat_interleave(2, 2)
    molds = profile_molds(masks.to(device), torch.tensor([[0, 0, 64, 64]] * 3, device=device))
    for mask, mold in zip(masks.byte().numpy(), molds.cpu(), strict=True):
        closed = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        smooth = cv2.medianBlur(closed, 3).astype(np.float32)
        smooth = cv2.GaussianBlur(smooth, (3, 3), 0, borderType=cv2.BORDER_CONSTANT)
        assert np.array_equal(mold.numpy(), smooth > 0.5)


def test_an_edge_votes_by_its_direction_and_less_in_the_centre():
    mold = torch.zeros(1, 64, 64, dtype=torch.bool)
    mold[:, :, 28:] = True
    cells = mold_features(mold).view(7, 7, 8)
    # A gradient at 0° lies between the first bin and the last.
    assert cells[1, 3].nonzero().flatten().tolist() == [0, 7]
    assert torch.allclose(cells[3, 3], cells[1, 3] / 2)
    assert not cells[3, 0].any()


def test_an_empty_mold_has_finite_features():
    molds = profile_molds(torch.zeros(1, 9, 9), torch.zeros(1, 4))
    assert not mold_features(molds).any()
