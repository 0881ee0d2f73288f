"""Model files are reproducible, and `load` refuses damage, invalid metadata and wrong modules."""

import json
import pickle
from copy import deepcopy

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

from gesturetorch import GestureRecognizer
from gesturetorch.recognition.storage import VERSION
from tests.recognition.stored_files import EXPECTED, STORED, load_stored_model, read_stack

STORED_NAMES = [*EXPECTED["photos"], *EXPECTED["clips"]]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def no_inference(monkeypatch):
    """Inference may compile kernels or never end, so damage must be found before it starts."""
    monkeypatch.setattr(GestureRecognizer, "forward", lambda *_: pytest.fail("the model was run"))


def read_file(path):
    with safe_open(path, "pt") as file:
        return {name: t.clone() for name, t in load_file(path).items()}, file.metadata()


def get_data_offset(content):
    return 8 + int.from_bytes(content[:8], "little")


def assert_refused(path, message):
    with pytest.raises(ValueError, match=message) as caught:
        load_stored_model(path.stem, path.parent)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("name", ["refiner", "two-hands", "custom-features"])
def test_saving_a_model_five_times_gives_identical_bytes(name, tmp_path):
    path, model, contents = tmp_path / f"{name}.safetensors", load_stored_model(name), set()
    for _ in range(5):
        model.save(path)
        contents.add(path.read_bytes())
        model = load_stored_model(name, tmp_path)
    assert len(contents) == 1


def test_saved_file_is_standard_safetensors(path):
    model = load_stored_model("svm-kernel")
    model.labels = ["手", 'a "b"']
    model.save(path)
    tensors, metadata = read_file(path)
    assert json.loads(metadata["labels"]) == GestureRecognizer.load(path).labels == model.labels
    assert all(torch.equal(model.state_dict()[name], t) for name, t in tensors.items())


def test_checksum_covers_every_tensor_and_field(path, request):
    load_stored_model("one-hand").save(path)
    request.getfixturevalue("no_inference")
    content, (tensors, metadata) = path.read_bytes(), read_file(path)
    middle = len(content) // 2
    path.write_bytes(content[:middle] + bytes(len(content) - middle))
    assert_refused(path, "damaged model: its checksum")
    for entry in json.loads(content[8 : get_data_offset(content)]).values():
        start, end = entry.get("data_offsets", (0, 0))
        if end > start:
            damaged = bytearray(content)
            damaged[get_data_offset(content) + (start + end) // 2] ^= 1
            path.write_bytes(damaged)
            assert_refused(path, "checksum")
    without_checksum = {name: value for name, value in metadata.items() if name != "checksum"}
    for changed in (
        without_checksum,
        metadata | {"labels": '["5", "2"]'},
        metadata | {"format_version": "2"},
        metadata | {"plan": metadata["plan"].replace("false", "true")},
    ):
        save_file(tensors, path, changed)
        assert_refused(path, "checksum")


def test_truncated_foreign_newer_and_missing_files_are_refused(path):
    load_stored_model("svm-kernel").save(path)
    content, (tensors, metadata) = path.read_bytes(), read_file(path)
    for damaged in (content[:-9], content[:50], b"", pickle.dumps({"a": 1})):
        path.write_bytes(damaged)
        assert_refused(path, "truncated, or is not")
    save_file(tensors, path, metadata | {"format": "pt"})
    assert_refused(path, "not a gesturetorch model")
    save_file(tensors, path, metadata | {"format_version": str(VERSION + 1)})
    assert_refused(path, "newer")
    with pytest.raises(FileNotFoundError):
        GestureRecognizer.load(path.with_name("missing"))


def test_tensors_that_do_not_fit_together_are_refused(path):
    tensors, metadata = read_file(STORED / "svm-kernel.safetensors")
    landmarks = {"pipeline.head.landmarks": torch.ones(2, 3)}
    for changed, fields in (
        (tensors | landmarks, {}),
        (landmarks, {}),
        (tensors, {"labels": '["a"]'}),
    ):
        save_file(changed, path, metadata | fields)
        assert_refused(path, "damaged")


@pytest.mark.usefixtures("no_inference")
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("plan", {"palms": 1_000_000}, "plan.palms"),
        ("plan", {"palms": 1.5}, "plan.palms"),
        ("plan", {"detections": -1}, "plan.detections"),
        ("plan", {"proposals": 10**9}, "plan.proposals"),
        ("plan", {"sides": [0]}, "plan.sides"),
        ("plan", {"sides": [1e-5]}, "plan.sides"),
        ("plan", {"sides": []}, "plan.sides"),
        ("plan", {"sides": [0.5] * 1000}, "plan.sides"),
        ("plan", {"sides": "1"}, "plan.sides"),
        ("plan", {"margin": float("nan")}, "plan.margin"),
        ("plan", {"mirror": "no"}, "plan.mirror"),
        ("plan", {"depth": 1}, "plan.depth is unknown"),
        ("plan", "{}", "plan.by_skin is missing"),
        ("plan", "[]", "plan must be"),
        ("labels", '"ab"', "labels must be"),
        ("labels", '["a", "a"]', "labels must be"),
        ("labels", '{"a": 1}', "labels must be"),
        ("labels", '["a", null]', "labels must be"),
        ("labels", "[]", "labels must be"),
        ("options", {"crop_size": 100_000}, "crop_size"),
        ("options", {"features": "sift"}, "features must be"),
        ("options", {"preset": "paper"}, "options.preset is unknown"),
        ("options", "{", "field options"),
    ],
)
def test_invalid_metadata_is_refused_by_field_name(path, field, value, message):
    tensors, metadata = read_file(STORED / "svm-kernel.safetensors")
    text = json.dumps(json.loads(metadata[field]) | value) if isinstance(value, dict) else value
    save_file(tensors, path, metadata | {field: text})
    assert_refused(path, f"damaged model: .*{message}")


def test_save_refuses_labels_that_load_would_refuse(path):
    model = load_stored_model("svm-kernel")
    model.labels = ["a", "a"]
    with pytest.raises(ValueError, match="labels must be"):
        model.save(path)
    assert not path.exists()


def test_untrained_state_dict_loads():
    model = GestureRecognizer(crop_size=16)
    model.load_state_dict(GestureRecognizer(crop_size=16).state_dict())
    assert model.labels == []


@pytest.mark.usefixtures("no_inference")
@pytest.mark.parametrize("name", STORED_NAMES)
@pytest.mark.parametrize("fill", [0x00, 0xFF])
def test_legacy_file_with_an_overwritten_tail_is_refused(name, fill, tmp_path):
    path, content = tmp_path / f"{name}.safetensors", (STORED / f"{name}.safetensors").read_bytes()
    for fraction in (0.9, 0.5, 0.1):
        length = int((len(content) - get_data_offset(content)) * fraction)
        path.write_bytes(content[:-length] + bytes([fill]) * length)
        assert_refused(path, "damaged model: .* holds values that training cannot produce")


@pytest.mark.usefixtures("no_inference")
@pytest.mark.parametrize("name", ["refiner", "sparse-kernel", "two-hands"])
def test_legacy_file_with_a_zeroed_block_is_refused(name, tmp_path):
    path, content = tmp_path / f"{name}.safetensors", (STORED / f"{name}.safetensors").read_bytes()
    length = 1 << 16
    for start in range(get_data_offset(content), len(content) - length, length):
        path.write_bytes(content[:start] + bytes(length) + content[start + length :])
        assert_refused(path, "damaged")


@pytest.mark.parametrize("name", STORED_NAMES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_legacy_file_in_half_precision_is_not_taken_for_damaged(name, dtype, tmp_path):
    tensors, metadata = read_file(STORED / f"{name}.safetensors")
    tensors = {key: t.to(dtype) if t.is_floating_point() else t for key, t in tensors.items()}
    save_file(tensors, tmp_path / f"{name}.safetensors", metadata)
    assert load_stored_model(name, tmp_path).labels == json.loads(metadata["labels"])


def make_extractor(seed, pool=nn.AvgPool2d):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), pool(8), nn.Dropout())


def test_load_accepts_only_the_feature_module_of_training(path):
    images, labels = read_stack(EXPECTED["photos"]["svm-kernel"]["images"]), ["0", "5"] * 2
    model = GestureRecognizer(features=make_extractor(0), locate="whole", mirror=False)
    model.fit(images, labels).save(path)
    for same in (make_extractor(0), make_extractor(0).double(), make_extractor(0).bfloat16()):
        assert GestureRecognizer.load(path, features=same).predict(images).labels == labels
    deepcopy(model).half().save(path.with_name("half"))
    loaded = GestureRecognizer.load(path.with_name("half"), features=make_extractor(0))
    assert loaded.predict(images).labels == labels
    others = [make_extractor(seed) for seed in range(1, 11)]
    for other in (*others, make_extractor(0, nn.MaxPool2d), nn.AvgPool2d(8)):
        with pytest.raises(ValueError, match=r"features is not the module that .*model\.safe"):
            GestureRecognizer.load(path, features=other)
