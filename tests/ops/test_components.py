import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.profiler import profile

from gesturetorch import ops
from gesturetorch.ops.devices import portable_kernels
from tests.rasters import both_kernels, mask_batches, noise, spiral


def scipy_labels(masks, connectivity=8):
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    return np.stack([ndimage.label(mask, structure)[0] for mask in masks.numpy()])


@both_kernels
@given(mask_batches(), st.sampled_from([4, 8]))
def test_labels_match_scipy(kernels, masks, connectivity):
    with kernels():
        labels = ops.connected_components(masks, connectivity)
    assert labels.dtype == torch.int32
    np.testing.assert_array_equal(labels, scipy_labels(masks, connectivity))


@both_kernels
@pytest.mark.parametrize("connectivity", [4, 8])
def test_hard_shapes(device, kernels, connectivity):
    places = torch.arange(101)
    checkerboard = (places[:, None] + places) % 2 == 0
    comb = (places % 2 == 0) | (places[:, None] == 100)
    mazes = noise(2, 101, 101) < torch.tensor([104, 152])[:, None, None]
    masks = torch.stack([spiral(101), spiral(101).T, checkerboard, comb, *mazes])
    with kernels():
        labels = ops.connected_components(masks.to(device), connectivity)
    np.testing.assert_array_equal(labels.cpu(), scipy_labels(masks, connectivity))


@both_kernels
def test_small_and_empty_masks(kernels):
    with kernels():
        corner = torch.tensor([[True, False], [False, False]])
        assert ops.connected_components(corner).tolist() == [[1, 0], [0, 0]]
        for line in (torch.ones(1, 300), torch.ones(300, 1)):
            assert (ops.connected_components(line.bool()) == 1).all()
        for shape in ((0, 4, 4), (2, 0, 4), (2, 3, 4, 0)):
            empty = torch.zeros(shape, dtype=torch.bool)
            assert ops.component_areas(ops.connected_components(empty)).shape == shape
            assert ops.largest_component(empty).shape == ops.fill_holes(empty).shape == shape


def test_tensor_code_waits_a_few_times_whatever_the_batch():
    def waits(masks):
        with portable_kernels(), profile() as trace:
            ops.component_areas(ops.connected_components(masks))
        return sum(event.name == "aten::item" for event in trace.events())

    assert scipy_labels(spiral(201)[None]).max() == 1
    assert 1 <= waits(spiral(201)) == waits(spiral(201).expand(16, -1, -1)) <= 4


@both_kernels
@given(mask_batches())
def test_areas_largest_and_holes_match_scipy(kernels, masks):
    with kernels():
        areas = ops.component_areas(ops.connected_components(masks))
        largest, filled = ops.largest_component(masks), ops.fill_holes(masks)
    for i, labels in enumerate(scipy_labels(masks)):
        counts = np.bincount(labels[labels > 0], minlength=2)
        np.testing.assert_array_equal(areas[i], counts[labels])
        np.testing.assert_array_equal(largest[i], labels == counts[1:].argmax() + 1)
        np.testing.assert_array_equal(filled[i], ndimage.binary_fill_holes(masks[i]))


@both_kernels
def test_opcheck(device, kernels):
    masks = (noise(2, 9, 7) > 128).to(device).mT
    with kernels():
        torch.library.opcheck(torch.ops.gesturetorch.connected_components, (masks, True))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="must be bool"):
        ops.connected_components(noise(4, 4))
    with pytest.raises(ValueError, match="connectivity must be one of 4, 8"):
        ops.largest_component(noise(4, 4) > 0, connectivity=2)
    with pytest.raises(ValueError, match="2³¹ pixels"):
        ops.connected_components(torch.tensor(True).expand(50_000, 50_000))
    with pytest.raises(TypeError, match="from connected_components"):
        ops.component_areas(noise(4, 4) > 0)
    with pytest.raises(ValueError, match="labels must lie"):
        ops.component_areas(torch.tensor([[-1, 1]]))
