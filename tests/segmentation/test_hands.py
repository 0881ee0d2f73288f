from itertools import product

import pytest
import torch

import gesturetorch as gt
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.evaluation.overlap import iou
from gesturetorch.segmentation.hands import HandOptions, segment_hand_instances
from gesturetorch.segmentation.quality import mask_quality
from tests.real_photos import KNOWN_FAILURE, load_photos


def scenes(count=10, size=(128, 128), **options):
    return synthetic_hands(count, size=size, seed=77, options=SceneOptions(**options))


# The lightest skin burns out to the white of the wall before double exposure.
@pytest.mark.parametrize(
    ("tone", "exposure"), [(0.15, 0.5), (0.15, 1.0), (0.15, 1.4), *product([0.4, 0.9], [0.5, 1, 2])]
)
def test_every_skin_tone_at_half_and_double_exposure(device, tone, exposure):
    hands = scenes(skin_tone=tone, exposure=exposure)
    masks = gt.segment_hands(hands.images.to(device), include_forearm=True)
    assert iou(masks.cpu(), hands.masks).median() > 0.85


def test_the_hand_and_not_a_skin_coloured_wall():
    hands = scenes(skin_wall=True, clutter=0)
    assert iou(gt.segment_hands(hands.images, include_forearm=True), hands.masks).median() > 0.7


def test_paper_preset_keeps_its_seeds():
    hands = scenes(4, skin_tone=0.3, clutter=0)
    masks = gt.segment_hands(hands.images, preset="paper")
    skin = gt.ops.skin_ellipse(hands.images, luma=(80, 256))
    assert (masks >= skin)[:, 1:-1, 1:-1].all()
    assert not masks[:, [0, -1]].any()
    assert not masks[:, :, [0, -1]].any()
    assert iou(masks, hands.masks).median() > 0.85


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_photo_with_no_skin_is_empty_and_leaves_the_others_alone(preset):
    images = scenes(4, skin_tone=0.3).images
    alone = [gt.segment_hands(image, preset) for image in images]
    images[1] = torch.tensor([30, 90, 160]).view(3, 1, 1)
    masks = gt.segment_hands(images, preset)
    assert not masks[1].any()
    assert all(masks[i].any() and torch.equal(masks[i], alone[i]) for i in (0, 2, 3))


def test_scenes_without_a_hand_are_empty():
    assert not gt.segment_hands(scenes(20, hand=False).images).any()


def test_default_masks_hold_the_hand_without_forearm_or_face():
    hands = scenes(size=(144, 192), face=True, sleeve=False, scale=(0.4, 0.55))
    expected = hands.masks & gt.ops.box_masks(hands.boxes, (144, 192))
    ious = iou(gt.segment_hands(hands.images), expected)
    assert ious.median() > 0.9
    # The box of a bent hand holds a part of its forearm, which the mask rightly leaves out.
    assert ious.min() > 0.7


def test_forearms_extend_the_hands_and_leave_out_the_face():
    hands = scenes(size=(144, 192), face=True, sleeve=False, scale=(0.4, 0.55))
    masks = gt.segment_hands(hands.images, include_forearm=True)
    assert (masks >= gt.segment_hands(hands.images)).all()
    assert iou(masks, hands.masks).median() > 0.9
    assert (masks & ~gt.ops.dilate(hands.masks, 9)).sum() < 0.01 * hands.masks.sum()


# Two of these masks have over 15% of their area outside the box.
@pytest.mark.parametrize("min_inside", [0.7, pytest.param(0.85, marks=KNOWN_FAILURE)])
def test_real_masks_hold_the_keypoints_and_stay_in_the_published_boxes(min_inside):
    photos = [pair for name, pair in load_photos().items() if not name.startswith("openimages")]
    masks = gt.segment_hands([image for image, _ in photos])
    for mask, (_, record) in zip(masks, photos, strict=True):
        (hand,) = record["hands"]
        inside = gt.ops.box_masks(torch.tensor([hand["box"]]), mask.shape)[0]
        assert (mask & inside).sum() > min_inside * mask.sum(), record["file"]
        if "keypoints" in hand:
            xs, ys = torch.tensor(hand["keypoints"]).long().T
            assert gt.ops.dilate(mask, 7)[ys, xs].sum() >= 18, record["file"]


@pytest.mark.parametrize("include_forearm", [False, True])
def test_instances_partition_the_mask(include_forearm):
    image = torch.cat(list(scenes(3, sleeve=False).images), 2)
    (found,) = segment_hand_instances(image, include_forearm=include_forearm)
    assert torch.equal(found.mask, gt.segment_hands(image, include_forearm=include_forearm))
    assert torch.equal(found.masks.sum(0), found.mask.long())
    columns = gt.ops.mask_boxes(found.masks)[:, ::2].sum(1) // 256
    assert columns.tolist() == (found.detections.boxes[:, ::2].sum(1) // 256).tolist()
    assert sorted(columns.tolist()) == [0, 1, 2]


def test_least_quality_is_the_threshold_of_the_best_detection():
    image = scenes(1).images[0]
    assert not gt.segment_hands(image, HandOptions(least_quality=1)).any()
    assert torch.equal(
        gt.segment_hands(image, HandOptions(least_quality=0)), gt.segment_hands(image)
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("size", [(0, 4), (1, 1), (1, 50), (50, 1), (2, 3)])
def test_tiny_images(preset, size):
    mask = gt.segment_hands(torch.zeros(3, *size), preset)
    assert mask.shape == size
    assert not mask.any()


@pytest.mark.parametrize("arrange", [list, torch.clone, lambda images: images[0]])
def test_masks_can_be_changed_and_used_under_autograd(arrange):
    mask = gt.segment_hands(arrange(synthetic_hands(2).images))[0]
    mask[0] = True
    weights = torch.ones(mask.shape, requires_grad=True)
    weights.where(mask, 0).sum().backward()
    assert torch.equal(weights.grad.bool(), mask)


def test_a_large_photo():
    hands = scenes(1, size=(1200, 1600), skin_tone=0.4, clutter=0)
    assert iou(gt.segment_hands(hands.images, include_forearm=True), hands.masks) > 0.97


def test_quality_is_low_for_a_mask_that_takes_in_a_face():
    hands = scenes(size=(144, 192), face=True, scale=(0.4, 0.55))
    plain = scenes(size=(144, 192), face=False, hand=False, scale=(0.4, 0.55)).images
    with_face = hands.masks | ((hands.images.int() - plain).abs().amax(1) > 30)
    assert mask_quality(hands.images, with_face).max() < 0.6
    assert mask_quality(hands.images, hands.masks).min() > 0.7


def test_quality_ranks_spoilt_masks_below_true_ones():
    hands = scenes()
    good = mask_quality(hands.images, hands.masks)
    for spoilt in (~hands.masks, hands.masks.roll(40, 2), gt.ops.dilate(hands.masks, 31)):
        assert (mask_quality(hands.images, spoilt) < good).all()
    assert mask_quality(hands.images[0], torch.zeros_like(hands.masks[0])).tolist() == [0]
    listed = mask_quality(list(hands.images[:3]), list(hands.masks[:3]))
    torch.testing.assert_close(listed, good[:3])
    assert mask_quality([], []).shape == (0,)
