import pickle
import weakref
from copy import deepcopy

import pytest
import torch
from torch import nn
from torchvision.ops import box_iou

from gesturetorch import GestureRecognizer
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.ops.devices import portable_kernels
from tests.segmentation.test_batched_path import OpCounter

GESTURES = ("0", "2", "5")
QUICK = {"locate": "whole", "augment": False, "mirror": False}


@pytest.fixture(scope="module")
def training():
    return synthetic_hands(18, GESTURES)


@pytest.fixture(scope="module")
def testing():
    return synthetic_hands(15, GESTURES, seed=1)


@pytest.fixture(scope="module")
def model(training):
    empty = synthetic_hands(4, seed=2, options=SceneOptions(hand=False, face=True))
    images, labels = torch.cat([training.images, empty.images]), training.labels + empty.labels
    return GestureRecognizer().fit(images, labels)


def accuracy(found, truth):
    return sum(a == b for a, b in zip(found, truth, strict=True)) / len(truth)


def test_new_photos_are_named_and_located(model, testing, device):
    found = model.predict(testing.images.to(device))
    assert accuracy(found.labels, testing.labels) > 0.9
    assert box_iou(found.boxes.cpu(), testing.boxes).diagonal().median() > 0.6
    assert found.scores.device.type == device.type
    torch.testing.assert_close(found.probabilities.sum(1).cpu(), torch.ones(15))
    torch.testing.assert_close(found.scores, found.probabilities.amax(1))
    torch.testing.assert_close(model(testing.images[:2]).exp(), found.probabilities[:2].cpu())
    assert accuracy(*model.cross_validation) > 0.8


def test_given_boxes_are_used(model, testing):
    pairs = torch.cat([testing.images[:-1], testing.images[1:]], 3)
    right = testing.boxes[1:] + torch.tensor([128, 0, 128, 0])
    found = model.predict(pairs, right, max_hands=2)
    assert accuracy(found.labels, testing.labels[1:]) > 0.8
    assert torch.equal(found.boxes[found.boxes.any(1)], right[found.boxes.any(1)])
    assert max(map(len, found.hands)) == 1


def test_several_hands(model, testing):
    pairs = torch.cat([testing.images[:6], testing.images[1:7]], 3)
    found = model.predict(pairs, max_hands=3)
    named = [[hand.label for hand in sorted(row, key=lambda h: h.box)] for row in found.hands]
    assert accuracy(named, [testing.labels[i : i + 2] for i in range(6)]) > 0.6
    assert found.labels == model.predict(pairs).labels


def test_no_hand_has_no_label_box_or_mask(model):
    scenes = synthetic_hands(60, seed=3, options=SceneOptions(hand=False)).images
    assert model.predict(scenes).labels.count(None) >= 45  # Some blobs pass for a fist.
    blank = [torch.full((3, *size), 90, dtype=torch.uint8) for size in [(1, 1), (0, 4), (9, 300)]]
    found = model.predict(blank)
    assert (found.labels, found.hands) == ([None] * 3, [[]] * 3)
    assert not found.boxes.any()
    assert not any(mask.any() for mask in model.segment(blank))
    assert model.predict([]).probabilities.shape == (0, 3)


def test_min_score_withholds_labels(model, testing):
    found = model.predict(testing.images[:5])
    least = found.scores.median().item()
    kept = [a if b >= least else None for a, b in zip(found.labels, found.scores, strict=True)]
    assert model.predict(testing.images[:5], min_score=least).labels == kept


def test_masks_leave_the_face_out(model):
    scenes = synthetic_hands(6, GESTURES, (128, 192), 4, SceneOptions(face=True, sleeve=True))
    masks = model.segment(scenes.images)
    overlap = (masks & scenes.masks).sum((1, 2)) / (masks | scenes.masks).sum((1, 2))
    assert overlap.median() > 0.75
    assert torch.equal(model.segment(scenes.images[0]), masks[0])


def test_a_result_does_not_depend_on_its_batch_or_on_autocast(model, testing):
    images = [testing.images[0], testing.images[1, :, :100], testing.images[2] / 255]
    boxes = [None, None, testing.boxes[2]]
    alone = torch.cat([model(image, [box]) for image, box in zip(images, boxes, strict=True)])
    with torch.autocast("cpu", torch.bfloat16), torch.inference_mode():
        together = model.predict(images, boxes).probabilities
    torch.testing.assert_close(together, alone.exp(), atol=1e-5, rtol=0)


def test_sixteen_copies_take_the_same_ops_as_one(model, testing, monkeypatch):
    monkeypatch.setattr("gesturetorch.ops.devices._CPU_BYTES_PER_THREAD", 1 << 32)
    calls = []
    for count in (2, 1, 16):  # The first call fills caches.
        with portable_kernels(), OpCounter() as counter:
            model.predict(testing.images[:1].repeat(count, 1, 1, 1))
        counter.calls["mm"] += counter.calls.pop("bmm", 0)  # A batch of one is a plain product.
        calls.append(counter.calls)
    _, one, many = calls
    assert one == many
    assert not {"nonzero", "_linalg_check_errors", "aminmax"} & set(many)


def test_copies_predict_the_same(model, testing, tmp_path):
    model.save(tmp_path / "m.safetensors")
    restored = GestureRecognizer()
    restored.load_state_dict(model.state_dict())
    expected = model.predict(testing.images[:2])
    loaded = GestureRecognizer.load(tmp_path / "m.safetensors")
    for twin in (loaded, restored, pickle.loads(pickle.dumps(model)), deepcopy(model).double()):
        found = twin.predict(testing.images[:2])
        assert found.labels == expected.labels
        torch.testing.assert_close(found.scores, expected.scores)


def test_two_examples_of_a_label_are_enough_and_training_repeats(training, testing):
    state = torch.get_rng_state()
    labels = torch.tensor([7, 3, 5, 7, 3, 5])
    with torch.inference_mode():
        models = [GestureRecognizer("sparse").fit(training.images[:6], labels) for _ in range(2)]
    assert models[0].labels == [3, 5, 7]
    assert accuracy(models[0].predict(testing.images).labels, [7, 3, 5] * 5) > 0.7
    assert torch.equal(models[0](testing.images[:2]), models[1](testing.images[:2]))
    assert torch.equal(torch.get_rng_state(), state)


def test_boxes_teach_the_detector_to_find_and_frame_small_hands(tmp_path):
    options = SceneOptions(scale=(0.3, 0.36), face=True)
    train, test = (synthetic_hands(n, GESTURES, (128, 160), n, options) for n in (18, 12))
    GestureRecognizer().fit(train.images, train.labels, train.boxes).save(tmp_path / "m")
    model = GestureRecognizer.load(tmp_path / "m")
    found = model.predict(test.images)
    assert accuracy(found.labels, test.labels) > 0.8
    assert box_iou(found.boxes, test.boxes).diagonal().median() > 0.75  # Squares get 0.6.
    with portable_kernels():
        torch.testing.assert_close(model(test.images).exp(), found.probabilities, atol=0.01, rtol=0)
    assert model.double().predict(test.images).labels == found.labels
    assert model.predict(torch.zeros(3, 1, 900)).labels == [None]
    assert accuracy(model.half().predict(test.images).labels, found.labels) > 0.9


@pytest.mark.parametrize("boxed", ["all but one label", "half of each label"])
def test_photos_without_a_box_are_learned_from_too(boxed):
    train, test = (synthetic_hands(n, GESTURES[1:], seed=n) for n in (12, 8))
    given = [n % 2 == 0 if boxed == "all but one label" else n < 6 for n in range(12)]
    boxes = [box if keep else None for box, keep in zip(train.boxes.tolist(), given, strict=True)]
    model = GestureRecognizer().fit(train.images, train.labels, boxes)
    assert accuracy(model.predict(test.images).labels, test.labels) > 0.8


def test_cross_validation_holds_out_a_photos_copies(training):
    labels = [index // 3 % 3 for index in range(18)]  # Unrelated to the gestures.
    model = GestureRecognizer(locate="whole", mirror=True).fit(training.images, labels)
    assert model.predict(training.images).labels == model.cross_validation.true == labels
    assert accuracy(*model.cross_validation) < 0.6


def test_mirror_images_are_one_gesture_only_on_request():
    options = SceneOptions(left=False, clutter=0)
    photos = synthetic_hands(8, ["3"], options=options).images
    sides = ["right"] * 6 + ["left"] * 6
    model = GestureRecognizer(locate="whole", augment=False)
    model.fit(torch.cat([photos[:6], photos[:6].flip(3)]), sides)
    assert model.predict([photos[7], photos[7].flip(2)]).labels == ["right", "left"]
    hands = synthetic_hands(9, GESTURES, options=options)
    model = GestureRecognizer(**QUICK | {"mirror": True}).fit(hands.images, hands.labels)
    torch.testing.assert_close(model(hands.images.flip(3)), model(hands.images), atol=0.1, rtol=0)


def test_the_paper_preset_ignores_the_background():
    options = SceneOptions(skin_tone=(0.1, 0.4), clutter=0, sleeve=True, left=False)
    photos = synthetic_hands(27, GESTURES, options=options)
    model = GestureRecognizer(preset="paper").fit(photos.images[:18], photos.labels[:18])
    stripes = (torch.arange(128) // 4 % 2 * torch.tensor([0, 90, 200])[:, None, None]).byte()
    changed = photos.images[18:].where(photos.masks[18:, None], stripes)
    assert accuracy(model.predict(changed).labels, photos.labels[18:]) > 0.75


def test_a_dataset_is_streamed(training, monkeypatch):
    class Stream(torch.utils.data.Dataset):
        def __len__(self):
            return 36

        def __getitem__(self, index):
            image = training.images[index % 18].clone()
            handed_out.append(weakref.ref(image))
            alive.append(sum(ref() is not None for ref in handed_out))
            return image, training.labels[index % 18], None

    monkeypatch.setattr("gesturetorch.ops.devices._CPU_BYTES_PER_THREAD", 1)
    handed_out, alive, stages = [], [], {}
    model = GestureRecognizer(**QUICK).fit(Stream(), progress=lambda s, *n: stages.update({s: n}))
    assert model.predict(training.images).labels == training.labels
    assert max(alive) <= 3
    assert all(done == total for done, total in stages.values())
    assert stages["Describing"] == (36, 36)


def test_any_module_can_give_the_features(training, tmp_path):
    extractor = nn.Sequential(nn.AvgPool2d(4), nn.BatchNorm2d(3), nn.Dropout())
    model = GestureRecognizer(features=extractor, **QUICK).fit(training.images, training.labels)
    assert model.predict(training.images).labels == training.labels
    assert extractor.training
    assert extractor[1].num_batches_tracked == 0
    model.save(tmp_path / "m.safetensors")
    loaded = GestureRecognizer.load(tmp_path / "m.safetensors", features=extractor)
    assert torch.equal(loaded(training.images), model(training.images))
    with pytest.raises(ValueError, match="pass that as features"):
        GestureRecognizer.load(tmp_path / "m.safetensors")
    with pytest.raises(ValueError, match="features is not the module"):
        GestureRecognizer.load(tmp_path / "m.safetensors", features=nn.AvgPool2d(8))


def test_featureless_photos_still_train():
    images = torch.tensor([0, 255, 0, 255], dtype=torch.uint8).view(4, 1, 1, 1).expand(4, 3, 2, 2)
    assert GestureRecognizer().fit(images, list("abab"))(images).isfinite().all()


@pytest.mark.parametrize(
    ("labels", "error", "message"),
    [
        (["a"] * 4, ValueError, "at least two labels"),
        (["a", "b"], ValueError, "2 labels for 4 images"),
        (["a", 1, "a", 1], TypeError, "mixture"),
        ([0.5, 1, 0.5, 1], TypeError, "label 0 is 0.5"),
        ("abab", TypeError, "list of strings"),
        (None, TypeError, "images and labels"),
    ],
)
def test_bad_labels_are_named(training, labels, error, message):
    with pytest.raises(error, match=message):
        GestureRecognizer().fit(training.images[:4], labels)


def test_bad_arguments_are_named(model, testing):
    with pytest.raises(ValueError, match="not trained"):
        GestureRecognizer().predict(testing.images)
    with pytest.raises(ValueError, match="classifier"):
        GestureRecognizer("forest")
    with pytest.raises(ValueError, match="min_score"):
        model.predict(testing.images, min_score=80)
    with pytest.raises(ValueError, match="max_hands"):
        model.predict(testing.images, max_hands=0)


def test_the_features_are_scaled_to_counter_examples_too(training):
    stripes = (torch.arange(128) // 4 % 2 * 255).byte().expand(6, 3, 128, 128)
    images, labels = torch.cat([training.images[:6], stripes]), ["hand"] * 6 + [None] * 6
    describer = GestureRecognizer(**QUICK).fit(images, labels).pipeline.describer
    expected = describer.extractor(nn.functional.avg_pool2d(images / 255, 2)).mean(0)
    assert torch.cosine_similarity(describer.mean, expected, 0) > 0.98


def test_one_gesture_against_counter_examples(training, testing):
    labels = [label if label == "5" else None for label in training.labels]
    model = GestureRecognizer(features="hog", augment=False).fit(training.images, labels)
    found = model.predict(testing.images)
    wanted = torch.tensor([label == "5" for label in testing.labels])
    assert accuracy(found.labels, ["5" if x else None for x in wanted]) > 0.85
    assert found.scores[wanted].mean() > 0.5 > found.scores[~wanted].mean()
