import cv2
import numpy as np
import pytest
import torch
from skimage import color

from gesturetorch import ops
from tests.rasters import channels_last, colour_cube, noise, smooth_floats

CONVERSIONS = [ops.rgb_to_ycbcr, ops.rgb_to_hsv, ops.rgb_to_gray]


def test_ycbcr_is_studio_swing(device):
    image = colour_cube(15)
    result = channels_last(ops.rgb_to_ycbcr(image.to(device)))
    np.testing.assert_allclose(result, color.rgb2ycbcr(channels_last(image)), atol=0.02)


def test_hsv_matches_scikit_image(device):
    image = colour_cube(15)
    result = channels_last(ops.rgb_to_hsv(image.to(device)))
    np.testing.assert_allclose(result, color.rgb2hsv(channels_last(image)), atol=1e-5)


def test_gray_matches_opencv(device):
    image = colour_cube(15) / 255
    result = ops.rgb_to_gray(image.to(device)).cpu()
    expected = cv2.cvtColor(channels_last(image), cv2.COLOR_RGB2GRAY)
    np.testing.assert_allclose(result, expected[None], atol=1e-6)
    assert result.max() <= 1


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_bytes_and_floats_agree_under_any_leading_dimensions(convert):
    images = noise(2, 4, 3, 5, 6)
    assert torch.equal(convert(images), convert(images / 255))
    torch.testing.assert_close(convert(images)[1, 2], convert(images[1, 2]))
    assert convert(images[:0]).shape[:2] == (0, 4)


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_wrong_input_is_named(convert):
    with pytest.raises(ValueError, match="0–1"):
        convert(noise(3, 4, 4).float())
    with pytest.raises(ValueError, match="movedim"):
        convert(noise(4, 4, 3))
    with pytest.raises(TypeError, match="from_numpy"):
        convert(np.zeros((4, 4, 3), np.uint8))


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_gradients(convert):
    assert torch.autograd.gradcheck(convert, smooth_floats(3, 3, 4))
