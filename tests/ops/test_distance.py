import numpy as np
import pytest
import torch
from hypothesis import given
from scipy import ndimage

from gesturetorch import ops
from tests.rasters import both_kernels, mask_batches, noise


def assert_matches_scipy(masks):
    distances, indices = (result.cpu() for result in ops.nearest_background(masks))
    assert torch.equal(ops.distance_transform(masks).cpu(), distances)
    for mask, distance, index in zip(masks.cpu(), distances, indices, strict=True):
        if mask.all():
            assert distance.isposinf().all()
            assert not index.any()
            continue
        expected, (y, x) = ndimage.distance_transform_edt(mask, return_indices=True)
        np.testing.assert_allclose(distance, expected, rtol=2e-7)
        np.testing.assert_array_equal(index, y * mask.shape[1] + x)


@both_kernels
@given(mask_batches())
def test_distances_and_nearest_pixels_match_scipy(kernels, masks):
    with kernels():
        assert_matches_scipy(masks)


@both_kernels
@pytest.mark.parametrize("size", [(1, 1), (1, 50_000), (50_000, 1), (64, 64), (130, 127)])
def test_far_background_in_a_mixed_batch(device, kernels, size):
    masks = torch.ones(4, *size, dtype=torch.bool, device=device)
    masks[0, 0, 0] = masks[1, -1, -1] = masks[1, 0, 0] = masks[2] = False
    with kernels():
        assert_matches_scipy(masks)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.uint8])
def test_numbers_are_read_as_masks_and_lose_no_precision(dtype):
    ramp = torch.arange(3000.0)[None]
    assert torch.equal(ops.distance_transform((ramp > 0).to(dtype)), ramp)


def test_empty_and_refused_input():
    assert ops.nearest_background(torch.zeros(2, 0, 5)).index.shape == (2, 0, 5)
    with pytest.raises(ValueError, match="NaN"):
        ops.distance_transform(torch.full((2, 2), torch.nan))
    with pytest.raises(ValueError, match="sides must be at most"):
        ops.distance_transform(torch.tensor(True).expand(1, 10**6))


@both_kernels
@pytest.mark.parametrize("keep_index", [False, True])
def test_opcheck(device, kernels, keep_index):
    masks = (noise(2, 9, 7) > 40).to(device).mT
    with kernels():
        torch.library.opcheck(torch.ops.gesturetorch.distance_transform, (masks, keep_index))
