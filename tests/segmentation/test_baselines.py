import numpy as np
import pytest
import torch
from scipy import ndimage
from skimage.segmentation import random_walker as skimage_walker

from gesturetorch.evaluation import iou
from gesturetorch.ops.devices import portable_kernels
from gesturetorch.segmentation.baselines import (
    BASELINES,
    boykov_jolly,
    geodesic_star,
    random_walker,
    walker_probabilities,
)

every_method = pytest.mark.parametrize("method", BASELINES.values(), ids=BASELINES)


def scene(seed=0):
    """A noisy bright block on a dark ground, its mask, and a stroke on each."""
    truth = torch.zeros(40, 56, dtype=torch.bool)
    truth[8 + seed : 30, 10:30] = True
    noise = torch.randint(12, (3, 40, 56), generator=torch.Generator().manual_seed(seed))
    image = (truth * torch.tensor([170, 120, 90]).view(3, 1, 1) + 40 + noise).to(torch.uint8)
    seeds = torch.zeros(40, 56, dtype=torch.uint8)
    seeds[15:25, 18:21], seeds[34:37, 5:50] = 1, 2
    return image, truth, seeds


def scenes(device):
    return (torch.stack(part).to(device) for part in zip(*map(scene, range(3)), strict=True))


@every_method
def test_finds_the_object_alone_and_in_a_batch(method, device):
    images, truth, seeds = scenes(device)
    masks = method(images, seeds)
    assert masks.dtype == torch.bool
    assert iou(masks, truth).min() > 0.98
    assert torch.equal(masks[1:2], method(images[1:2] / 255, seeds[1:2]))


@every_method
def test_the_code_of_a_gpu_gives_the_same_masks(method):
    images, _, seeds = scenes("cpu")
    with portable_kernels():
        masks = method(images[:2], seeds[:2])
    assert torch.equal(masks, method(images[:2], seeds[:2]))


@every_method
def test_seeds_of_one_kind(method):
    images, truth, seeds = scenes("cpu")
    seeds[0] *= seeds[0] == 1
    seeds[1] *= seeds[1] == 2
    masks = method(images, seeds)
    assert iou(masks, truth)[[0, 2]].min() > 0.98
    assert not masks[1].any()


@every_method
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (12, 17)])
@pytest.mark.parametrize("levels", [1, 256])
def test_any_seeds_are_obeyed_on_noise_and_on_a_constant_image(method, size, levels):
    generator = torch.Generator().manual_seed(levels)
    images = torch.randint(levels, (4, 3, *size), generator=generator, dtype=torch.uint8)
    seeds = torch.randint(-5, 3, (4, *size), generator=generator).clamp_min(0)
    seeds[:, 0, 0] = torch.tensor([1, 2, 1, 2])
    assert torch.equal(method(images, seeds)[seeds > 0], seeds[seeds > 0] == 1)


@every_method
def test_bad_seeds_are_refused(method):
    image, _, seeds = scene()
    with pytest.raises(ValueError, match="but its image has"):
        method(image[None], seeds.T[None])
    with pytest.raises(ValueError, match="but hold 4"):
        method(image[None], seeds[None] * 2)


def test_boykov_jolly_sees_only_grey():
    image, truth, seeds = scene()
    red, green = torch.tensor([[196, 0, 0], [0, 100, 0]], dtype=torch.uint8).view(2, 3, 1, 1)
    image = torch.where(truth, red, green)
    assert iou(boykov_jolly(image, seeds), truth) < 0.5
    assert iou(geodesic_star(image, seeds), truth) == 1


def test_geodesic_star_leaves_out_a_twin_that_no_stroke_reaches():
    image, truth, seeds = scene()
    image[:, 8:30, 44:54] = image[:, 8:30, 10:20]
    seeds[:, 36:38] = 2
    assert boykov_jolly(image, seeds)[15, 48]
    mask = geodesic_star(image, seeds)
    assert iou(mask, truth) > 0.98
    assert ndimage.label(mask.numpy(), np.ones((3, 3)))[1] == 1


@pytest.mark.parametrize("size", [(2, 3), (7, 16), (16, 15), (33, 64), (65, 31), (3, 130)])
@pytest.mark.parametrize("beta", [10, 2000])
def test_walker_agrees_with_scikit_image(size, beta, device):
    rng = np.random.default_rng(size)
    smooth = ndimage.gaussian_filter(rng.normal(128, 150, (*size, 3)), (2, 2, 0))
    pixels = smooth.clip(0, 255).astype(np.uint8)
    seeds = rng.choice(3, size, p=[0.96, 0.02, 0.02]).astype(np.uint8)
    seeds[0, 0], seeds[-1, -1] = 1, 2
    expected = skimage_walker(pixels, seeds, beta, "bf", channel_axis=-1, return_full_prob=True)
    image = torch.from_numpy(pixels).permute(2, 0, 1).to(device)
    found = walker_probabilities(image, torch.from_numpy(seeds).to(device), beta)
    np.testing.assert_allclose(found.cpu().numpy(), expected[0], atol=1e-4)


def test_walker_with_no_seeds_all_seeds_and_a_huge_beta():
    image, truth, seeds = scene()
    with pytest.raises(ValueError, match="at least one seed"):
        random_walker(image, seeds * 0)
    assert torch.equal(walker_probabilities(image, 2 - truth.byte()), truth.float())
    chances = walker_probabilities(image, seeds, beta=1e30)
    assert ((chances >= 0) & (chances <= 1)).all()
    assert chances[20, 22] > 0.5 > chances[32, 40]


def test_walker_refuses_a_photo_that_would_fill_the_memory():
    seeds = torch.ones((), dtype=torch.uint8).expand(3000, 4000)
    with pytest.raises(ValueError, match=r"at most 4 megapixels.*not 4000×3000"):
        random_walker(seeds.expand(3, -1, -1), seeds)
