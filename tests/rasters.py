"""Seeded images and masks for the tests of the ops."""

from contextlib import nullcontext

import pytest
import torch
from hypothesis import strategies as st

from gesturetorch.ops.devices import portable_kernels

#: Runs a test with ``kernels``, a context for the CPU's own kernels and then for the tensor code.
both_kernels = pytest.mark.parametrize(
    "kernels", [nullcontext, portable_kernels], ids=["default", "tensor"]
)


def noise(*shape, seed=0):
    """Uniform ``uint8`` pixels."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(256, shape, generator=generator, dtype=torch.uint8)


def smooth_floats(*shape):
    """``float64`` pixels inside 0–1 with no ties, for gradient checks."""
    values = torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return (0.1 + 0.8 * values).requires_grad_()


def colour_cube(step=3):
    """A ``(3, H, W)`` image of every colour whose channels are multiples of ``step``."""
    levels = torch.arange(0, 256, step, dtype=torch.uint8)
    return torch.stack(torch.meshgrid(levels, levels, levels, indexing="ij")).flatten(1, 2)


def channels_last(image):
    """A ``(C, H, W)`` tensor as the ``(H, W, C)`` array that OpenCV and scikit-image take."""
    return image.permute(1, 2, 0).contiguous().cpu().numpy()


def spiral(side):
    """One path, a pixel wide, that winds to the centre."""
    mask = torch.zeros(side, side, dtype=torch.bool)
    for near in range(0, side // 2, 2):
        far = side - 1 - near
        mask[near, max(near - 2, 0) : far + 1] = mask[far, near : far + 1] = True
        mask[near : far + 1, far] = mask[near + 2 : far + 1, near] = True
    return mask


@st.composite
def mask_batches(draw, side=40):
    """Two masks of one size, from empty to full."""
    height, width = draw(st.integers(1, side)), draw(st.integers(1, side))
    level = draw(st.sampled_from([100, 128, 150, 20, 230, 253, 0, 256]))
    return noise(2, height, width, seed=draw(st.integers(0, 999))).int() < level
