import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from skimage import feature

from gesturetorch import ops
from gesturetorch.ops.devices import portable_kernels
from tests.rasters import channels_last, noise, smooth_floats


def ramp(degrees, slope=0.01):
    """A 24×24 image whose gradient points at ``degrees`` and is ``2 * slope`` long."""
    places, angle = torch.arange(-12, 12, dtype=torch.float64), math.radians(degrees)
    values = places * math.cos(angle) + places[:, None] * math.sin(angle)
    return (0.5 + slope * values)[None, None]


def inner_cell(images, **options):
    return ops.hog_cells(images, **options)[0, :, 1, 1]


@pytest.mark.parametrize(
    ("shape", "bins", "cell", "block", "norm"),
    [
        ((1, 64, 64), 9, 8, 2, "L2-Hys"),
        ((3, 48, 32), 9, 8, 2, "L2-Hys"),
        ((3, 25, 40), 8, 5, 3, "L2"),
        ((4, 12, 12), 12, 4, 1, "L2-Hys"),
    ],
)
def test_matches_scikit_image(device, shape, bins, cell, block, norm):
    images = noise(3, *shape)
    images[1] //= 64
    images[2] = (images[2] > 128) * 255
    expected = [
        feature.hog(channels_last(x), bins, (cell, cell), (block, block), norm, channel_axis=2)
        for x in images
    ]
    for same in (images, images / 255):
        result = ops.hog(same.to(device), bins, cell, block, norm=norm)
        np.testing.assert_allclose(result.cpu(), expected, atol=1e-5)


@pytest.mark.parametrize("degrees", [0, 45, 90, 178, 180, 225, 358])
def test_no_angle_is_lost(degrees):
    for bins, signed in ((9, False), (8, True)):
        expected = torch.zeros(bins, dtype=torch.float64)
        expected[degrees * bins // (360 if signed else 180) % bins] = 0.02
        torch.testing.assert_close(inner_cell(ramp(degrees), bins=bins, signed=signed), expected)


def test_interpolation_shares_a_vote_across_the_wrap():
    expected = torch.tensor([0.4, 0, 0, 0, 0, 0, 0, 0, 0.6], dtype=torch.float64) * 0.02
    for degrees in (178, -2):
        torch.testing.assert_close(inner_cell(ramp(degrees), interpolate=True), expected)


def test_the_floor_drops_short_gradients_and_keeps_long_ones_whole():
    assert not inner_cell(ramp(30), floor=0.021).any()
    assert torch.equal(inner_cell(ramp(30), floor=0.019), inner_cell(ramp(30)))


def test_leftover_columns_join_the_last_cell():
    image = torch.zeros(1, 1, 16, 199)
    image[..., -1] = 1
    cells = ops.hog_cells(image)
    assert cells.shape == (1, 9, 2, 24)
    assert cells[0, 0, :, -1].tolist() == pytest.approx([1 / 15] * 2)
    assert cells.count_nonzero() == 2
    assert torch.equal(ops.hog_cells(image.mT)[0, 4, -1], cells[0, 0, :, -1])


@pytest.mark.parametrize(
    ("size", "blocks"), [((16, 193), 23), ((5, 5), 1), ((1, 40), 4), ((40, 1), 4), ((9, 17), 1)]
)
def test_odd_and_small_images_get_whole_blocks(size, blocks):
    lengths = ops.hog(noise(2, 3, *size)).view(2, blocks, 36).norm(dim=2)
    torch.testing.assert_close(lengths, torch.ones(2, blocks))


def test_flat_and_empty_input():
    assert ops.hog(noise(0, 3, 64, 64)).shape == (0, 1764)
    for images in (noise(2, 3, 0, 0), noise(2, 3, 1, 1), torch.full((2, 3, 16, 16), 0.3)):
        assert torch.equal(ops.hog(images), torch.zeros(2, 36))


@pytest.mark.parametrize("shape", [(40, 3, 64, 64), (2, 3, 403, 301)])
def test_chunks_bands_and_layout_change_nothing(device, shape):
    images = noise(*shape)
    with portable_kernels():
        whole = ops.hog(images)
    turned = images.to(device, memory_format=torch.channels_last)
    torch.testing.assert_close(ops.hog(turned).cpu(), whole, rtol=0, atol=1e-6)


def test_a_linear_model_slides_over_the_block_map():
    images = noise(1, 3, 64, 80)
    # A flat margin gives the crop the gradients that it has inside the image.
    images[..., 14:42, 22:58] = 0
    images[..., 18:38, 26:54] = noise(3, 20, 28)
    window = ops.hog(images[..., 16:40, 24:56])[0]
    weights = noise(len(window)) / 255
    kernel = weights.view(1, 2, 3, -1).permute(0, 3, 1, 2)
    scores = F.conv2d(ops.hog_blocks(ops.hog_cells(images)), kernel)
    torch.testing.assert_close(scores[0, 0, 2, 3], window @ weights)


def test_unnormalised_blocks_list_cells_in_raster_order():
    cells = noise(1, 8, 3, 3) / 255
    block = ops.hog_blocks(cells, norm="none")[0, :, 1, 0]
    assert torch.equal(block, cells[0, :, 1:, :2].permute(1, 2, 0).flatten())


@pytest.mark.parametrize("options", [{}, {"interpolate": True, "signed": True, "floor": 0.1}])
def test_gradients(options):
    images = smooth_floats(1, 2, 9, 7)
    assert torch.autograd.gradcheck(lambda x: ops.hog(x, 4, 3, **options), images)


@pytest.mark.parametrize(
    "options", [{"bins": 0}, {"cell": 0}, {"block": 0}, {"floor": -1}, {"norm": "L3"}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ops.hog(noise(1, 1, 16, 16), **options)
