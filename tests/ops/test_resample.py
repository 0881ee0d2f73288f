import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops as vision

from gesturetorch.ops.boxes import box_iou
from gesturetorch.ops.devices import portable_kernels
from gesturetorch.ops.resample import PackedImages
from tests.rasters import both_kernels, noise


def crop_box(images, index, box, size, fill=0):
    device = images.pixels.device
    indices, boxes = torch.tensor([index], device=device), torch.tensor([box], device=device)
    return images.crop_and_resize(indices, boxes, size, fill)[0].cpu()


@both_kernels
def test_integer_boxes_copy_pixels_and_fill_the_outside(device, kernels):
    batches = [noise(2, 3, 9, 14), noise(1, 3, 0, 5), noise(1, 3, 20, 7)]
    images = PackedImages.pack([batch.to(device) for batch in batches])
    with kernels():
        assert torch.equal(crop_box(images, 1, (3, 2, 11, 9), (7, 8)), batches[0][1, :, 2:, 3:11])
        padded = F.pad(batches[2][0], (2, 3, 1, 4), value=77)
        assert torch.equal(crop_box(images, 3, (-2, -1, 10, 24), (25, 12), 77), padded)


@both_kernels
@pytest.mark.parametrize("size", [(48, 64), (24, 32), (6, 8)])
def test_matches_bilinear_interpolation(kernels, size):
    image = noise(1, 3, 12, 16)
    with kernels():
        result = crop_box(PackedImages.pack([image]), 0, (0, 0, 16, 12), size)
    assert (result - F.interpolate(image.float(), size, mode="bilinear")[0]).abs().max() <= 0.5


def test_reduction_keeps_a_linear_ramp():
    image = torch.arange(240).byte().expand(1, 3, 8, 240)
    result = crop_box(PackedImages.pack([image]), 0, (0, 0, 240, 8), (1, 32))[0, 0]
    assert (result - (7.5 * torch.arange(32) + 3.25)).abs().max() <= 0.7


@given(st.lists(st.floats(-30, 30), min_size=2, max_size=2), st.floats(0.1, 90), st.integers(1, 9))
def test_back_ends_agree_exactly(corner, side, size):
    arguments = PackedImages.pack([noise(2, 3, 17, 23)]), 1, (*corner, *(x + side for x in corner))
    expected = crop_box(*arguments, (size, 5), 114)
    with portable_kernels():
        assert torch.equal(crop_box(*arguments, (size, 5), 114), expected)


def test_box_iou_matches_torchvision():
    first, second = (noise(2, count, 2, 2).float().cumsum(2).flatten(2) for count in (5, 7))
    expected = torch.stack([vision.box_iou(*pair) for pair in zip(first, second, strict=True)])
    torch.testing.assert_close(box_iou(first, second), expected)
