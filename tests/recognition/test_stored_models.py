"""Model files of formats 1 and 2 give the outputs that commit 66617bb gave for them."""

import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

from gesturetorch import GestureRecognizer
from gesturetorch.tracking import predict_clip
from tests.recognition.stored_files import EXPECTED, STORED, load_stored_model, read_stack

each_photo_model = pytest.mark.parametrize("name", EXPECTED["photos"])
each_clip_model = pytest.mark.parametrize("name", EXPECTED["clips"])


def assert_matches(actual, expected):
    """The tolerance covers the rounding differences between BLAS kernels."""
    torch.testing.assert_close(actual, torch.tensor(expected), atol=1e-3, rtol=1e-3)


def assert_prediction_matches(model, images, boxes, expected):
    prediction = model.predict(images, boxes)
    assert prediction.labels == expected["labels"]
    assert prediction.boxes.tolist() == expected["boxes"]
    assert_matches(prediction.scores, expected["scores"])
    assert_matches(prediction.probabilities.log(), expected["log_probabilities"])


def assert_margins_match(model, record):
    views = read_stack(record["views"])[:, 0].reshape(record["views_shape"])
    fingers = None if record["fingers"] is None else torch.tensor(record["fingers"])
    assert_matches(model.postures(views, fingers), record["margins"])


@each_photo_model
def test_photo_model_classifies_given_boxes(name):
    record = EXPECTED["photos"][name]
    images, boxes = read_stack(record["images"]), record["given_boxes"]
    assert_prediction_matches(load_stored_model(name), images, boxes, record["with_boxes"])


@each_photo_model
def test_photo_model_locates_and_classifies_hands(name):
    record = EXPECTED["photos"][name]
    images = read_stack(record["images"])
    assert_prediction_matches(load_stored_model(name), images, None, record["without_boxes"])


@each_clip_model
def test_clip_model_classifies_stored_views(name):
    """The views are stored, so this test does not depend on the tracker."""
    for record in EXPECTED["clips"][name]:
        assert_margins_match(load_stored_model(name), record)


@each_clip_model
def test_clip_model_tracks_and_classifies_frames(name):
    for record in EXPECTED["clips"][name]:
        hand = predict_clip(load_stored_model(name), read_stack(record["frames"]))
        assert hand.label == record["hand"]["label"]
        # Scores saturate near 1, so the tolerance is relative to their complement.
        assert 1 - hand.score == pytest.approx(1 - record["hand"]["score"], rel=0.01)
        assert list(hand.box) == record["hand"]["box"]


@each_photo_model
def test_resaved_photo_model_keeps_its_outputs(name, tmp_path):
    load_stored_model(name).save(tmp_path / f"{name}.safetensors")
    model, record = load_stored_model(name, tmp_path), EXPECTED["photos"][name]
    assert_prediction_matches(model, read_stack(record["images"]), None, record["without_boxes"])


@each_clip_model
def test_resaved_clip_model_keeps_its_outputs(name, tmp_path):
    load_stored_model(name).save(tmp_path / f"{name}.safetensors")
    for record in EXPECTED["clips"][name]:
        assert_margins_match(load_stored_model(name, tmp_path), record)


@pytest.mark.parametrize(("name", "kernel"), [("photos-format-1", False), ("refiner", True)])
def test_old_state_dict_loads_inside_another_module(name, kernel):
    path, record = STORED / f"{name}.safetensors", EXPECTED["photos"][name]
    with safe_open(path, "pt") as file:
        extra_state = {key: json.loads(file.metadata()[key]) for key in ("labels", "plan")}
    extra_state = torch.tensor(list(json.dumps(extra_state).encode()), dtype=torch.uint8)
    state = load_file(path) | {"_extra_state": extra_state}
    network = torch.nn.Sequential(GestureRecognizer(crop_size=16, kernel=kernel))
    network.load_state_dict({f"0.{key}": tensor for key, tensor in state.items()})
    log_probabilities = network(read_stack(record["images"]))
    assert_matches(log_probabilities, record["without_boxes"]["log_probabilities"])
