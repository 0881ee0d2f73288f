"""What a GPU runs in place of the CPU's fast paths gives the same numbers."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gesturetorch.ops.devices import portable_kernels
from gesturetorch.recognition.features import directions, local_contrast
from gesturetorch.recognition.pyramid import Pyramid
from gesturetorch.recognition.resizing import resize

sides = st.integers(1, 90)


@given(old=st.tuples(sides, sides), new=st.tuples(sides, sides))
def test_resizing_gives_the_same_bytes(old, new):
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(0, 256, (2, 3, *old), generator=generator, dtype=torch.uint8)
    expected = resize(images, list(new))
    with portable_kernels():
        assert torch.equal(resize(images, list(new)), expected)


@pytest.mark.parametrize(
    ("size", "bins", "cell"),
    [
        ((64, 64), 16, 4),
        ((40, 40), 12, 4),
        ((12, 260), 12, 4),
        ((3, 800), 9, 1),
        ((8, 4), 6, 2),
        ((2, 2), 12, 2),
        ((1, 1), 4, 1),
        ((9, 7), 12, 4),
    ],
)
def test_directions_agree_with_hog_cells(size, bins, cell):
    pictures = torch.rand(3, 1, *size, generator=torch.Generator().manual_seed(0))
    pictures[0], pictures[1] = 0.3, pictures[1].round()
    found = directions(pictures, bins, cell)
    with portable_kernels():
        torch.testing.assert_close(found, directions(pictures, bins, cell), atol=2e-6, rtol=0)


@pytest.mark.parametrize("shape", [(3, 12, 9, 7), (1, 6, 1, 1), (2, 1, 1, 5)])
def test_local_contrast_agrees(shape):
    cells = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    cells[0, :, 0] = 0
    found = local_contrast(cells, 0.006)
    with portable_kernels():
        torch.testing.assert_close(found, local_contrast(cells, 0.006))


@given(seed=st.integers(0, 1000), size=st.sampled_from([1, 16, 40]))
def test_crops_agree_at_every_level_and_beyond_the_edge(seed, size):
    generator = torch.Generator().manual_seed(seed)
    images = torch.randint(0, 256, (2, 3, 96, 160), generator=generator, dtype=torch.uint8)
    windows = 3 * torch.rand(2, 6, 5, generator=generator) - torch.tensor([1, 1, 1.5, 0, 1.5])
    windows[..., 2:4] *= torch.tensor([0, 0.02, 0.1, 0.3, 1, 3])[:, None]
    extents = torch.tensor([[1.3, 0.77], [1.2, 0.83]])
    found = Pyramid(images).crops(windows, extents, size)
    with portable_kernels():
        expected = Pyramid(images).crops(windows, extents, size)
    torch.testing.assert_close(found, expected, atol=5e-4, rtol=0)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e38, -1e38])
def test_a_wild_window_reads_only_its_own_image(value):
    images = torch.tensor([0, 51, 255], dtype=torch.uint8).view(3, 1, 1, 1).repeat(1, 3, 64, 64)
    windows = torch.full((5, 5), 0.5).fill_diagonal_(value).expand(3, 5, 5)
    crops = Pyramid(images).crops(windows, torch.ones(3, 2), 8)
    torch.testing.assert_close(crops[1], torch.full_like(crops[1], 0.2))
