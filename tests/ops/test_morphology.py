import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from torch.utils._python_dispatch import TorchDispatchMode

from gesturetorch import ops
from gesturetorch.ops.devices import portable_kernels
from tests.rasters import mask_batches, noise

FILTERS = [ops.dilate, ops.erode, ops.closing, ops.opening, ops.median]
windows = st.tuples(st.integers(1, 20), st.integers(1, 20))


@given(mask_batches(), windows)
def test_dilate_and_erode_match_opencv(masks, window):
    kernel = np.ones(window, np.uint8)
    for ours, theirs in ((ops.dilate, cv2.dilate), (ops.erode, cv2.erode)):
        expected = [theirs(mask, kernel) for mask in masks.byte().numpy()]
        np.testing.assert_array_equal(ours(masks, window), expected)


@pytest.mark.parametrize("window", [(1, 1), (2, 5), (7, 7), (40, 3), (900, 700)])
def test_the_back_ends_agree_on_a_map_of_several_bands(window):
    maps = noise(2, 420, 333)
    for function in FILTERS[:4]:
        with portable_kernels():
            expected = function(maps, window)
        assert torch.equal(function(maps, window), expected)


@pytest.mark.parametrize("size", [1, 3, 7, 17])
def test_bytes_and_masks_match_opencv(device, size):
    kernel = np.ones((size, size), np.uint8)
    for maps in (noise(37, 45), noise(37, 45) > 128):
        array = maps.byte().numpy()
        expected = {
            ops.closing: cv2.morphologyEx(array, cv2.MORPH_CLOSE, kernel),
            ops.opening: cv2.morphologyEx(array, cv2.MORPH_OPEN, kernel),
            ops.median: cv2.medianBlur(array, size),
        }
        for function, wanted in expected.items():
            result = function(maps.to(device), size)
            assert result.dtype == maps.dtype
            np.testing.assert_array_equal(result.cpu(), wanted)


@pytest.mark.parametrize("window", [(2, 2), (1, 4), (5, 2), (16, 16)])
def test_an_even_median_is_the_lower_one(window):
    for maps in (noise(3, 9, 11), noise(3, 9, 11) > 128):
        padded = np.pad(maps, [(0, 0), *((k // 2, (k - 1) // 2) for k in window)], "edge")
        ranked = np.sort(sliding_window_view(padded, window, (1, 2)).reshape(3, 9, 11, -1))
        expected = ranked[..., (ranked.shape[-1] - 1) // 2]
        np.testing.assert_array_equal(ops.median(maps, window), expected)


@given(mask_batches(), windows)
def test_closing_only_adds_and_opening_only_removes(masks, window):
    closed, opened = ops.closing(masks, window), ops.opening(masks, window)
    assert (closed >= masks).all()
    assert (opened <= masks).all()
    assert torch.equal(ops.closing(closed, window), closed)
    assert torch.equal(ops.opening(opened, window), opened)


def test_an_even_window_grows_a_pixel_down_and_right():
    mask = torch.zeros(4, 4, dtype=torch.bool)
    mask[1, 1] = True
    assert ops.dilate(mask, 2).nonzero().tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]


@pytest.mark.parametrize("function", FILTERS)
def test_edges_and_degenerate_input(function):
    full = torch.ones(2, 3, 5, 4, dtype=torch.bool)
    assert function(full, 31).all()
    assert not function(~full, 31).any()
    assert function(full[:0], 3).shape == (0, 3, 5, 4)
    assert function(full[0, 0, :1, :1], 4).tolist() == [[True]]
    function(full, 1).zero_()
    assert full.all()


@pytest.mark.parametrize("function", FILTERS)
def test_memory_layout_changes_nothing(function):
    for maps in (noise(9, 8, 4), noise(9, 8, 4) > 99):
        turned = maps.permute(2, 1, 0)
        assert torch.equal(function(turned, 3), function(turned.contiguous(), 3))


def test_a_window_far_larger_than_the_image_is_cheap():
    assert ops.dilate(torch.eye(3).bool(), 10**9).all()


@pytest.mark.parametrize("function", FILTERS)
def test_a_large_window_makes_no_tensor_larger_than_the_batch(function):
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            result = op(*args, **(kwargs or {}))
            sizes.append(getattr(result, "nbytes", 0))
            return result

    masks = noise(64, 256, 256) > 128
    with Sizes():
        function(masks, 31)
    assert max(sizes) == masks.nbytes


def test_bad_arguments_are_named():
    masks = noise(4, 4) > 128
    with pytest.raises(TypeError, match="bool or uint8"):
        ops.dilate(masks.float(), 3)
    with pytest.raises(TypeError, match="size must be an integer"):
        ops.erode(masks, 2.5)
    for size in (0, (3, -1), (3, 3, 3), 5000):
        with pytest.raises(ValueError, match="size must"):
            ops.median(masks, size)
