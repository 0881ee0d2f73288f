import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gesturetorch as gt
from gesturetorch.data.synthetic import synthetic_hands
from gesturetorch.segmentation.options import CutOptions
from tests.scenes import disc_scene, disc_seeds, iou

presets = pytest.mark.parametrize("preset", ["default", "paper"])


@presets
@pytest.mark.parametrize(
    ("boxed", "foreground", "background"),
    [(1, 0, 0), (0, 1, 1), (0, 1, 0), (0, 0, 1), (1, 1, 1), (1, 0, 1)],
)
def test_finds_the_object_from_any_hints(device, preset, boxed, foreground, background):
    image, truth, box = disc_scene()
    seeds = disc_seeds(foreground=foreground, background=background)
    mask = gt.grabcut(image.to(device), box if boxed else None, seeds, preset=preset)
    assert (mask.dtype, mask.device.type) == (torch.bool, device.type)
    assert iou(mask.cpu(), truth) > 0.99


def test_a_ring_does_not_keep_the_background_at_its_centre():
    image, disc, box = disc_scene()
    hole = gt.ops.erode(disc, 17)
    image = torch.where(disc & ~hole, image, image[:, :1, :1])
    assert iou(gt.grabcut(image, box), disc & ~hole) > 0.99


def test_paper_preset_agrees_with_opencv():
    hands = synthetic_hands(6, seed=3)
    boxes = (gt.ops.mask_boxes(hands.masks) + torch.tensor([-6, -6, 6, 6])).clamp(0, 128)
    masks = gt.grabcut(hands.images, boxes, preset="paper")
    cv2.setRNGSeed(0)
    overlaps = []
    for image, (x0, y0, x1, y1), mask in zip(hands.images, boxes.tolist(), masks, strict=True):
        pixels = np.ascontiguousarray(image.permute(1, 2, 0))
        rectangle = (x0, y0, x1 - x0, y1 - y0)
        labels = cv2.grabCut(pixels, None, rectangle, None, None, 8, cv2.GC_INIT_WITH_RECT)[0]
        overlaps.append(iou(mask, torch.from_numpy(labels % 2 == 1)))
    assert np.median(overlaps) > 0.95


@presets
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([(1, 1), (1, 30), (30, 2), (23, 31), (140, 9)]),
    density=st.sampled_from([0.002, 0.05, 1.0]),
    boxed=st.booleans(),
)
def test_seeds_and_boxes_are_obeyed(preset, seed, size, density, boxed):
    generator = torch.Generator().manual_seed(seed)
    image = torch.rand(3, *size, generator=generator)
    seeds = torch.randint(1, 3, size, generator=generator)
    seeds *= torch.rand(size, generator=generator) < density
    box = (0, 0, (size[1] + 1) // 2, (size[0] + 1) // 2)
    mask = gt.grabcut(image, box if boxed else None, seeds, preset=preset)
    assert mask[seeds == 1].all()
    assert not mask[seeds == 2].any()
    if boxed:
        outside = ~gt.ops.box_masks(torch.tensor([box]), size)[0]
        assert torch.equal(mask[outside], seeds[outside] == 1)


@pytest.mark.parametrize("size", [(300, 400), (1100, 1503)])
def test_single_pixel_seeds_survive_resampling(size):
    image, truth, box = disc_scene(size)
    seeds = torch.zeros(size, dtype=torch.uint8)
    seeds[1, 1] = seeds[-1, -1] = seeds[size[0] // 2, size[1] // 2 + 1] = 1
    seeds[1, 2] = seeds[size[0] // 2, size[1] // 2] = 2
    mask = gt.grabcut(image, box, seeds)
    assert torch.equal(mask[seeds > 0], seeds[seeds > 0] == 1)
    assert iou(mask, truth) > 0.99


@pytest.mark.parametrize("size", [(1201, 1603), (150, 9000)])
def test_large_images_are_cut_on_their_own_pixels(size):
    image, truth, box = disc_scene(size)
    assert iou(gt.grabcut(image, box), truth) > 0.9995


def test_small_objects_in_large_images_keep_their_pixels():
    small, truth, box = disc_scene((30, 40))
    images = small[:, :1, :1].expand(3, -1, 2000, 3000).clone()
    truths, boxes = torch.zeros(3, 2000, 3000, dtype=torch.bool), [None] * 3
    for index, (x, y) in {0: (2960, 0), 2: (1001, 1203)}.items():
        images[index, :, y : y + 30, x : x + 40] = small
        truths[index, y : y + 30, x : x + 40] = truth
        boxes[index] = torch.tensor(box) + torch.tensor([x, y, x, y])
    images[1], truths[1], boxes[1] = disc_scene((2000, 3000))
    masks = gt.grabcut(images, boxes)
    assert min(map(iou, masks, truths)) > 0.99

    editor = gt.InteractiveSegmenter(images[2], box=boxes[2])
    assert torch.equal(editor.mask, masks[2])
    assert not editor.add_dot(1019, 1218, foreground=False, width=3)[1218, 1019]
    assert editor.add_dot(20, 20)[20, 20]
    assert editor.set_box(None)[20, 20]


@presets
def test_constant_and_grey_images(preset):
    image, truth, box = disc_scene()
    grey = image[:1].expand(3, -1, -1)
    assert iou(gt.grabcut(grey, box, preset=preset), truth) > 0.99
    seeds = disc_seeds()
    mask = gt.grabcut(torch.full_like(image, 77), box, seeds, preset=preset)
    assert mask[seeds == 1].all()
    assert mask.float().mean() < 0.6


@presets
def test_alone_in_a_batch_and_as_floats(preset):
    sizes = [(90, 120), (70, 50), (90, 120), (100, 110), (64, 64)]
    images = [synthetic_hands(1, size=size, seed=i).images[0] for i, size in enumerate(sizes)]
    images[4] = torch.zeros_like(images[4])
    boxes = [(20, 5, 100, 90), None, None, (10, 10, 90, 100), (5, 5, 9, 9)]
    seeds = [None, disc_seeds(sizes[1]), None, disc_seeds(sizes[3]), None]
    together = gt.grabcut(images, boxes, seeds, preset=preset)
    for image, box, seed_map, mask in zip(images, boxes, seeds, together, strict=True):
        assert torch.equal(gt.grabcut(image / 255, [box], seed_map, preset=preset), mask)


def test_empty_input():
    assert gt.grabcut([], boxes=[]) == []
    assert gt.grabcut(torch.zeros(0, 3, 5, 5), torch.zeros(0, 4)).shape == (0, 5, 5)
    assert gt.grabcut(torch.zeros(3, 0, 5), seeds=torch.zeros(0, 5).byte()).shape == (0, 5)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"boxes": None}, ValueError, "boxes, seeds or both"),
        ({"boxes": (9, 2, 3, 8)}, ValueError, r"box \(9, 2, 3, 8\) is reversed"),
        ({"boxes": (3, 2, 3, 8)}, ValueError, "is empty"),
        ({"boxes": (30, 2, 40, 8)}, ValueError, "outside the 20×10 image"),
        ({"seeds": torch.full((10, 20), 255)}, ValueError, "hold 255"),
        ({"seeds": torch.zeros(10, 20)}, TypeError, "uint8"),
        ({"seeds": torch.zeros(20, 10).byte()}, ValueError, r"\(20, 10\)"),
        ({"images": torch.full((3, 10, 20), 200.0)}, ValueError, "0–1"),
        ({"images": torch.zeros(10, 20, 3)}, ValueError, "movedim"),
        ({"images": np.zeros((10, 20, 3))}, TypeError, "from_numpy"),
        ({"preset": "fast"}, ValueError, "'default', 'paper'"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        gt.grabcut(**{"images": torch.zeros(3, 10, 20), "boxes": (2, 2, 8, 8), **arguments})


@pytest.mark.parametrize("option", [{"rounds": 0}, {"bits": 8}, {"smoothness": -1}, {"shading": 2}])
def test_bad_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        CutOptions(**option)
