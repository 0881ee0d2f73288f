from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.feature import hog
from skimage.measure import label as components
from skimage.transform import resize
from sklearn.svm import LinearSVC

from gesturetorch.data.synthetic import DIGITS, PAPER_GESTURES, SceneOptions, synthetic_hands
from gesturetorch.ops.boxes import box_masks

PLAIN = SceneOptions(clutter=0, noise=0, exposure=1, colour_cast=0)


def skin_colour(**pins):
    hands = synthetic_hands(5, options=replace(PLAIN, **pins))
    return hands.images.movedim(1, -1)[hands.masks].float().mean(0)


@given(st.integers(0, 3), st.integers(1, 70), st.integers(1, 70), st.integers(0, 2**40))
def test_any_count_and_size(count, height, width, seed):
    hands = synthetic_hands(count, ("1", "2"), (height, width), seed, SceneOptions(face=True))
    assert (hands.images.shape, hands.images.dtype) == ((count, 3, height, width), torch.uint8)
    assert (hands.masks.shape, hands.masks.dtype) == ((count, height, width), torch.bool)
    assert hands.boxes.shape == (count, 4)
    assert hands.labels == ["1", "2", "1"][:count]


def test_a_photo_depends_on_its_seed_and_index_alone(monkeypatch):
    state = torch.get_rng_state()
    few = synthetic_hands(3, seed=4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(few.images, synthetic_hands(8, seed=4).images[:3])
    assert not torch.equal(few.images, synthetic_hands(3, seed=5).images)
    assert torch.equal(state, torch.get_rng_state())


def test_masks_are_the_pixels_that_follow_the_skin_tone():
    light, dark = (
        synthetic_hands(15, PAPER_GESTURES + DIGITS, options=replace(PLAIN, skin_tone=tone))
        for tone in (0, 1)
    )
    assert torch.equal(light.masks, dark.masks)
    change = light.images[:, 0].int() - dark.images[:, 0].int()
    assert change[light.masks].min() > 0
    # Only the antialiased rim, which is less than half skin, changes outside the mask.
    rim = torch.max_pool2d(light.masks.float(), 3, 1, 1).bool()
    assert (change[~rim] != 0).sum() < 1e-3 * light.masks.sum()
    assert change[~light.masks].max() < 0.6 * change.max()


def test_the_hand_is_whole_and_its_arm_leaves_the_frame():
    hands = synthetic_hands(45, PAPER_GESTURES + DIGITS, options=SceneOptions(sleeve=False))
    assert (hands.boxes[:, :2] > 0).all()
    assert (hands.boxes[:, 2:] < 128).all()
    assert hands.masks[:, -1].any(1).all()
    assert all(components(mask).max() == 1 for mask in hands.masks.numpy())


def test_a_sleeve_hides_the_arm_and_leaves_the_box():
    bare, sleeved = (
        synthetic_hands(5, "5", options=SceneOptions(sleeve=sleeve, scale=0.4, turn=0))
        for sleeve in (False, True)
    )
    assert torch.equal(bare.boxes, sleeved.boxes)
    assert bare.masks.sum() > 1.2 * sleeved.masks.sum()
    arms = bare.masks & ~box_masks(bare.boxes, (128, 128))
    assert not (arms & (torch.arange(128)[:, None] < bare.boxes[:, 3, None, None])).any()


@pytest.mark.parametrize("scale", [0.3, 0.8])
def test_scale_is_the_open_hands_length(scale):
    boxes = synthetic_hands(5, "5", (100, 200), options=SceneOptions(scale=scale, turn=0)).boxes
    assert (boxes[:, 3] - boxes[:, 1]).tolist() == pytest.approx([100 * scale] * 5, rel=0.1)


@pytest.mark.parametrize(("digit", "raised"), [("1", 1), ("2", 2), ("3", 2), ("6", 3), ("9", 3)])
def test_digits_raise_their_fingers(digit, raised):
    hands = synthetic_hands(4, digit, (200, 200), options=SceneOptions(turn=0, scale=0.8))
    for mask, top in zip(hands.masks, hands.boxes[:, 1], strict=True):
        assert components(mask[: top + 42].numpy()).max() == raised


def test_a_left_hand_is_the_mirror_image():
    right, left = (
        synthetic_hands(1, "3", (256, 256), options=SceneOptions(left=left, turn=0))
        for left in (False, True)
    )
    a, b = (
        resize(hands.masks[0, y0:y1, x0:x1].numpy(), (64, 64))
        for hands in (right, left)
        for x0, y0, x1, y1 in hands.boxes
    )
    assert (a == b[:, ::-1]).mean() > 0.93 > 0.8 > (a == b).mean()


def test_skin_tone_and_light():
    tones = torch.stack([skin_colour(skin_tone=tone) for tone in (0, 0.5, 1)])
    assert (tones.diff(dim=0) < -20).all()
    assert (tones.diff(dim=1) < 0).all()  # red over green over blue
    assert skin_colour(skin_tone=0.5, exposure=0.5) == pytest.approx(tones[1] / 2, abs=0.5)
    warmer = skin_colour(skin_tone=0.5, colour_cast=1) - tones[1]
    assert warmer[0] > 5 > -5 > warmer[2]


def test_scenes_without_a_hand():
    def empty(**pins):
        hands = synthetic_hands(4, options=replace(PLAIN, hand=False, **pins))
        assert hands.labels == [None] * 4
        assert not hands.masks.any()
        assert not hands.boxes.any()
        return hands.images.int()

    def reddish(images):
        return (images[:, 0] > images[:, 1:].amax(1) + 10).float().mean()

    assert reddish(empty()) == 0
    assert 0.05 < reddish(empty(face=True)) < 0.3
    assert reddish(empty(skin_wall=True)) == 1
    assert empty().diff().abs().max() <= 1
    assert (empty(clutter=1).diff().abs() > 10).float().mean() > 0.02


@pytest.mark.parametrize("gestures", [PAPER_GESTURES, DIGITS])
def test_an_outside_classifier_tells_the_gestures_apart(gestures):
    def describe(each, seed):
        hands = synthetic_hands(each * len(gestures), gestures, seed=seed)
        crops = [
            resize(image[0, y0:y1, x0:x1].numpy(), (48, 48))
            for image, (x0, y0, x1, y1) in zip(hands.images, hands.boxes, strict=True)
        ]
        return np.array([hog(crop, cells_per_block=(2, 2)) for crop in crops]), hands.labels

    assert LinearSVC(random_state=0).fit(*describe(25, 0)).score(*describe(8, 1)) >= 0.9


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: synthetic_hands(-1), ValueError, "count"),
        (lambda: synthetic_hands(1, ["wave"]), ValueError, "wave"),
        (lambda: synthetic_hands(1, []), ValueError, "empty"),
        (lambda: synthetic_hands(1, size=64), TypeError, "height, width"),
        (lambda: synthetic_hands(1, size=(0, 4)), ValueError, "height"),
        (lambda: synthetic_hands(1, seed=-1), ValueError, "seed"),
        (lambda: synthetic_hands(1, options={"face": True}), TypeError, "SceneOptions"),
        (lambda: SceneOptions(skin_tone=2), ValueError, "skin_tone"),
        (lambda: SceneOptions(scale=(0.8, 0.4)), ValueError, "low end first"),
        (lambda: SceneOptions(exposure="dim"), TypeError, "exposure"),
    ],
)
def test_bad_arguments_name_their_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
