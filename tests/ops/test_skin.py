import math

import cv2
import numpy as np
import pytest
import torch
from skimage.color import rgb2ycbcr

from gesturetorch import ops
from tests.rasters import both_kernels, channels_last, colour_cube, noise, smooth_floats


def ellipse_by_the_paper(image):
    """Luma and the left side of Eq. 27, through scikit-image's own YCbCr."""
    y, cb, cr = np.moveaxis(rgb2ycbcr(channels_last(image)), -1, 0)
    cos, sin, cb, cr = math.cos(2.53), math.sin(2.53), cb - 109.38, cr - 152.02
    major, minor = cos * cb + sin * cr - 1.6, -sin * cb + cos * cr - 2.41
    return y, (major / 26.39) ** 2 + (minor / 14.03) ** 2


def box_by_the_paper(h, s, v, width, start, intensity):
    hue = (h <= width) | ((start <= h) & (h <= start + width))
    return hue & (intensity <= s) & (s <= 3 * intensity) & (2 * intensity <= v)


def test_distance_and_score_follow_the_equation(device):
    image = colour_cube(5)
    _, radius = ellipse_by_the_paper(image)
    distance = ops.skin_distance(image.to(device)).cpu()
    np.testing.assert_allclose(distance, radius, rtol=2e-3, atol=2e-3)
    score = ops.skin_score(image.to(device), sharpness=2).cpu()
    np.testing.assert_allclose(score, 1 / (1 + np.exp(2 * (radius - 1))), atol=2e-3)


@pytest.mark.parametrize("luma", [None, (0, 80), (80, math.inf)])
def test_ellipse_follows_the_equation(device, luma):
    image = colour_cube()
    y, radius = ellipse_by_the_paper(image)
    low, high = luma or (0, 256)
    expected = (radius < 1) & (low <= y) & (y < high)
    clear = (abs(radius - 1) > 2e-3) & (abs(y - 80) > 0.01)
    assert expected.sum() > 1000
    assert (ops.skin_ellipse(image.to(device), luma).cpu().numpy() == expected)[clear].all()


@pytest.mark.parametrize(
    "thresholds",
    [(12.5, 167.5, 51), (10, 165, 50), (15, 170, 52), (40, 139, 1), (0, 180, 127), (30, 70, 20.5)],
)
@both_kernels
def test_hsv_rule_is_exact_on_rounded_hsv(device, kernels, thresholds):
    image = colour_cube()
    h, s, v = ops.rgb_to_hsv(image.double() / 255).numpy() * np.reshape([180, 255, 255], (3, 1, 1))
    h, s, v = (np.floor(x + 0.5 + 1e-9) for x in (h, s, v))
    expected = box_by_the_paper(h % 180, s, v, *thresholds)
    assert expected.any()
    with kernels():
        np.testing.assert_array_equal(ops.skin_hsv(image.to(device), *thresholds).cpu(), expected)


def test_hsv_rule_agrees_with_opencv():
    image = noise(3, 500, 500)
    hsv = cv2.split(cv2.cvtColor(channels_last(image), cv2.COLOR_RGB2HSV))
    expected = box_by_the_paper(*hsv, 12.5, 167.5, 51)
    assert (ops.skin_hsv(image).numpy() != expected).mean() < 5e-4 < expected.mean() / 50


@pytest.mark.parametrize("rule", [ops.skin_ellipse, ops.skin_hsv])
def test_a_mask_does_not_depend_on_type_layout_or_batch(rule):
    images = noise(2, 2, 3, 300, 200)
    masks = rule(images)
    assert masks.dtype == torch.bool
    assert torch.equal(images, noise(2, 2, 3, 300, 200))
    for same in (images / 255, (images / 255).half(), images.mT.contiguous().mT):
        assert torch.equal(rule(same), masks)
    assert torch.equal(rule(images[1, 0]), masks[1, 0])
    assert rule(images[:0]).shape == (0, 2, 300, 200)
    assert rule(images[..., :0]).shape == (2, 2, 300, 0)


def test_gradients():
    assert torch.autograd.gradcheck(ops.skin_distance, smooth_floats(3, 3, 4))
    assert torch.autograd.gradcheck(lambda x: ops.skin_score(x, 0.5), smooth_floats(3, 3, 4))


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (ops.skin_ellipse, {"luma": 80}, TypeError),
        (ops.skin_ellipse, {"luma": (80, 0)}, ValueError),
        (ops.skin_hsv, {"hue_width": 90}, ValueError),
        (ops.skin_hsv, {"intensity": 0.2}, ValueError),
        (ops.skin_score, {"sharpness": math.nan}, ValueError),
    ],
)
def test_a_bad_option_is_named(function, options, error):
    with pytest.raises(error, match=next(iter(options))):
        function(noise(3, 2, 2), **options)
