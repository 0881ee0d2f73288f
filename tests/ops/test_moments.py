import cv2
import numpy as np
import pytest
import torch

from gesturetorch import ops
from tests.rasters import noise, smooth_floats


def hook():
    mask = torch.zeros(40, 50, dtype=torch.bool)
    mask[5:30, 8:14] = mask[24:30, 8:35] = mask[18:30, 31:35] = True
    return mask


def test_matches_opencv(device):
    masks = torch.stack([hook(), noise(40, 50) > 128])
    shaded = noise(2, 40, 50) * masks
    for images, masses in ((masks, masks), (shaded, shaded / 255), (shaded / 255, shaded / 255)):
        expected = [cv2.HuMoments(cv2.moments(x))[:, 0] for x in masses.double().numpy()]
        result = ops.hu_moments(images.to(device))
        assert result.dtype == torch.float32
        np.testing.assert_allclose(result.cpu(), expected, rtol=1e-4)


def test_invariance():
    moments = ops.hu_moments(hook())
    far = torch.nn.functional.pad(hook(), (3000, 0, 500, 0))
    larger = hook().repeat_interleave(3, 0).repeat_interleave(3, 1)
    np.testing.assert_allclose(ops.hu_moments(far), moments, rtol=1e-6)
    np.testing.assert_allclose(ops.hu_moments(hook().rot90()), moments, rtol=1e-6)
    np.testing.assert_allclose(ops.hu_moments(larger), moments, rtol=5e-3)
    mirrored = moments * torch.tensor([1, 1, 1, 1, 1, 1, -1])
    np.testing.assert_allclose(ops.hu_moments(hook().flip(1)), mirrored, rtol=1e-6)


@pytest.mark.parametrize("shape", [(2, 3, 5, 5), (0, 5, 5), (2, 0, 5), (1, 1)])
def test_empty_input_gives_zeros(shape):
    assert torch.equal(ops.hu_moments(torch.zeros(shape)), torch.zeros(*shape[:-2], 7))


@pytest.mark.parametrize("level", [1e-30, 1e-4, 4e-4, 1e-2])
def test_faint_far_pixels_stay_finite(level):
    image = torch.zeros(1000, 1000)
    image[0, 0] = image[0, -1] = image[-1, 0] = level
    moments = ops.hu_moments(image.requires_grad_())
    moments.sum().backward()
    assert moments.isfinite().all()
    assert image.grad.isfinite().all()


def test_gradients():
    assert torch.autograd.gradcheck(ops.hu_moments, smooth_floats(2, 5, 4), atol=1e-9)


def test_an_unscaled_image_is_refused():
    with pytest.raises(ValueError, match="0–1"):
        ops.hu_moments(hook() * 255.0)
