import numpy as np
import PIL.Image
import pytest
import torch

import gesturetorch as gt
from gesturetorch import nn, ops
from gesturetorch.segmentation import large
from gesturetorch.segmentation.baselines import walker_probabilities
from gesturetorch.segmentation.hands import HandOptions
from gesturetorch.segmentation.interactive import METHODS
from gesturetorch.segmentation.options import CutOptions
from gesturetorch.segmentation.window import Window
from tests.scenes import disc_scene, disc_seeds, iou

SIZE = (40, 56)


def obeys(mask, seeds):
    return torch.equal(mask[seeds > 0], seeds[seeds > 0] == 1)


@pytest.mark.parametrize(
    "form",
    [
        lambda image: (image / 255).half(),
        lambda image: (image / 255).bfloat16(),
        lambda image: (image.double() / 255).requires_grad_(),
        lambda image: image.permute(1, 2, 0).contiguous().permute(2, 0, 1),
        lambda image: image.repeat_interleave(2, -1)[..., ::2],
    ],
    ids=["half", "bfloat16", "grad", "channels last", "strided"],
)
def test_types_and_layouts_change_no_mask(form):
    image, _, box = disc_scene(SIZE)
    assert torch.equal(*gt.grabcut([image, form(image)], [box, box]))
    assert torch.equal(gt.segment_hands(form(image)), gt.segment_hands(image))


@pytest.mark.parametrize("op", [ops.mask_boxes, ops.hu_moments, lambda mask: ops.median(mask, 5)])
def test_a_one_bit_mask_from_pillow(op):
    mask = disc_scene(SIZE)[1]
    loaded = torch.from_numpy(np.array(PIL.Image.fromarray(mask.numpy())))
    assert loaded.view(torch.uint8).max() == 255
    assert torch.equal(op(loaded), op(mask))


def test_certain_logits_stand_in_a_large_image():
    image, truth, _ = disc_scene((700, 1000))
    logits = truth * 8.0 - 4
    logits[20, 100:900], logits[300:400, 450] = 7, -7
    mask = gt.refine(image, logits)
    assert mask[20, 100:900].all()
    assert not mask[300:400, 450].any()
    assert iou(mask, truth) > 0.98


def test_the_editor_obeys_thin_strokes_and_a_box_in_a_large_image():
    image, _, box = disc_scene((701, 1001))
    editor = gt.InteractiveSegmenter(image, box=box)
    inside = ops.box_masks(torch.tensor([editor.box]), (701, 1001))[0]
    for y, foreground in ((350, False), (351, True), (700, True), (350, True)):
        mask = editor.add_stroke([(300, y), (990, y)], foreground, width=1)
        assert obeys(mask, editor.seeds)
        assert not (mask & ~inside & (editor.seeds != 1)).any()


@pytest.mark.parametrize("size", [(1, 700_000), (700_000, 1)])
def test_a_large_line_is_not_padded_to_square_tiles(size, monkeypatch):
    spread, areas = Window.spread, []

    def counted(window, maps, rows, columns):
        areas.append(rows.numel() * columns.numel())
        return spread(window, maps, rows, columns)

    monkeypatch.setattr(Window, "spread", counted)
    truth = (torch.arange(700_000) // 100_001 == 3).view(size)
    seeds = torch.zeros(size, dtype=torch.uint8)
    seeds.view(-1)[350_000], seeds.view(-1)[[9, -9]] = 1, 2
    assert large.reduction(size) > 1
    assert torch.equal(gt.grabcut(truth.expand(3, -1, -1).float(), seeds=seeds), truth)
    assert max(areas) < 2 * truth.numel()


def test_the_random_walker_on_thin_images():
    generator = torch.Generator().manual_seed(0)
    image = torch.rand(1, 3, 3, 300, generator=generator)
    seeds = torch.zeros(1, 3, 300, dtype=torch.uint8)
    seeds[0, 0, 5], seeds[0, 2, 280] = 1, 2
    upright = walker_probabilities(image.mT, seeds.mT, beta=50)
    torch.testing.assert_close(upright.mT, walker_probabilities(image, seeds, beta=50))
    with pytest.raises(ValueError, match="4096"):
        walker_probabilities(torch.zeros(1, 3, 1, 2_000_000), torch.ones(1, 1, 2_000_000).byte())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [(1, 1), (1, 9), (9, 1)])
def test_every_editor_takes_a_tiny_image_and_a_box_around_all_of_it(method, size):
    editor = gt.InteractiveSegmenter(torch.zeros(3, *size), method)
    assert editor.set_box((0, 0, 99, 99)).shape == size
    assert editor.add_dot(0, 0, width=1)[0, 0]


def test_the_editor_keeps_its_own_image():
    image, truth, box = disc_scene(SIZE)
    editor = gt.InteractiveSegmenter(image)
    image.zero_()
    assert iou(editor.set_box(box), truth) > 0.99


def test_a_cropped_out_box_with_a_bare_seed_map():
    seeds = disc_seeds(SIZE)
    assert torch.equal(
        nn.GrabCut()(disc_scene(SIZE)[0][None], [(0, 0, 0, 0)], seeds)[0], seeds == 1
    )


@pytest.mark.parametrize("value", [0, 1e5])
def test_extreme_options_overflow_no_seed(value):
    names = "smoothness", "pixel_smoothness", "prior", "colour_limit", "contrast"
    options, seeds = CutOptions(**dict.fromkeys(names, value)), disc_seeds(SIZE)
    assert obeys(gt.grabcut(disc_scene(SIZE)[0], seeds=seeds, preset=options), seeds)


@pytest.mark.parametrize(
    ("kind", "option"),
    [
        (CutOptions, {"side": 100_000}),
        (CutOptions, {"bits": 5.0}),
        (CutOptions, {"random_seed": 1.5}),
        (HandOptions, {"cut": "paper"}),
        (HandOptions, {"least_quality": float("nan")}),
        (HandOptions, {"least_quality": 20}),
    ],
)
def test_bad_options_are_named_at_once(kind, option):
    with pytest.raises((TypeError, ValueError), match=next(iter(option))):
        kind(**option)


def test_box_masks_names_a_wrong_shape():
    with pytest.raises(ValueError, match=r"\(B, 4\)"):
        ops.box_masks(torch.tensor([0, 0, 1, 1]), (3, 3))
