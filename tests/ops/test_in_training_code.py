"""What every op owes to autograd, autocast, the compiler and data loaders."""

import os
from functools import partial

import pytest
import torch
from torch.utils.data import DataLoader

from gesturetorch import ops
from tests.rasters import noise

DIFFERENTIABLE = {
    "ycbcr": ops.rgb_to_ycbcr,
    "hsv": ops.rgb_to_hsv,
    "gray": ops.rgb_to_gray,
    "skin_score": ops.skin_score,
    "hog": ops.hog,
    "smooth_hog": partial(ops.hog, interpolate=True, floor=0.01),
    "hu": ops.hu_moments,
}
each_differentiable = pytest.mark.parametrize("op", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)


def mask_chain(images):
    masks = ops.median(ops.closing(ops.skin_ellipse(images) | ops.skin_hsv(images), 2), 3)
    return ops.distance_transform(ops.fill_holes(ops.largest_component(masks)))


def value_and_gradient(op, images):
    value = op(images.requires_grad_())
    return value, torch.autograd.grad(value.sum(), images)[0]


@each_differentiable
@pytest.mark.parametrize("level", [0.0, 0.5, 1.0])
def test_gradients_are_finite_on_flat_images(device, op, level):
    results = value_and_gradient(op, torch.full((2, 3, 16, 16), level, device=device))
    assert all(result.isfinite().all() for result in results)


@each_differentiable
def test_compiles_as_one_graph(op):
    torch.compiler.reset()
    compiled = torch.compile(op, fullgraph=True, backend="aot_eager")
    images = noise(2, 3, 16, 24) / 255
    torch.testing.assert_close(value_and_gradient(compiled, images), value_and_gradient(op, images))


def test_the_mask_ops_compile_as_one_graph():
    images = noise(2, 3, 32, 32)
    compiled = torch.compile(mask_chain, fullgraph=True, backend="aot_eager")
    assert mask_chain(images).any()
    assert torch.equal(compiled(images), mask_chain(images))


@pytest.mark.parametrize("op", [*DIFFERENTIABLE.values(), mask_chain])
def test_autocast_and_inference_mode_change_nothing(device, op):
    images = noise(2, 3, 32, 32).to(device) / 255
    with torch.autocast(device.type), torch.inference_mode():
        result = op(images)
    torch.testing.assert_close(result, op(images), rtol=0, atol=1e-6)
    assert op(images.half()).dtype == torch.float32


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.usefixtures("two_threads")
def test_forked_workers_agree_with_their_parent():
    batches = list(noise(2, 4, 3, 32, 32))
    expected = [mask_chain(batch) for batch in batches]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = DataLoader(batches, batch_size=None, collate_fn=mask_chain, **options)
    torch.testing.assert_close(list(loader), expected)
