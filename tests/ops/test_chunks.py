"""Work that is done in pieces gives what it gives whole."""

import pytest
import torch

from gesturetorch import ops
from gesturetorch.ops import chunks
from tests.rasters import noise


@pytest.mark.parametrize("budget", [1, 2000, 20_000])
@pytest.mark.parametrize(
    "op", [ops.rgb_to_gray, ops.rgb_to_hsv, ops.rgb_to_ycbcr, ops.skin_distance, ops.hu_moments]
)
def test_values_and_gradients_do_not_depend_on_the_pieces(monkeypatch, op, budget):
    images = (noise(5, 3, 11, 13).double() / 255).requires_grad_()

    def results():
        return op(images.detach()), *torch.autograd.grad(op(images).square().sum(), images)

    whole = results()
    monkeypatch.setattr(chunks, "_CACHE_BYTES_PER_THREAD", budget)
    torch.testing.assert_close(results(), whole)
