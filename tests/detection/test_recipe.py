"""scripts/training, on a few synthetic images."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

import gesturetorch as gt
from gesturetorch.detection.weights import load_networks

RECIPE = Path(__file__).parents[2] / "scripts" / "training"


@pytest.fixture
def run_script(monkeypatch):
    monkeypatch.syspath_prepend(RECIPE)
    # The recipe's process-wide settings must not reach other tests.
    monkeypatch.setattr(torch, "set_flush_denormal", lambda mode: None)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with torch.random.fork_rng([]), torch.backends.cudnn.flags(enabled=True):
            import_module(name).main()

    return run


@pytest.fixture
def directory(run_script, tmp_path):
    (tmp_path / "annotations.jsonl").touch()
    run_script("render_synthetic", tmp_path, "--count", 6)
    return tmp_path


def test_augmented_labels_follow_their_images(directory):
    """The shipped crop network is the oracle for the masks, keypoints and handedness of crops."""
    sampling = import_module("sampling")
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        data = sampling.HandDataset(directory, torch.device("cpu"), {})
        batch = sampling.sample_crops(data, sampling.Negatives(data), 28)
    output = gt.HandDetector().networks.crop(batch.images[: len(batch.masks)])
    assert gt.evaluation.iou(output.mask_logits > 0, batch.masks[:, ::2, ::2] > 0.5).median() > 0.8
    assert (output.keypoints - batch.keypoints).norm(dim=2).median() < 0.05
    assert ((output.handedness_logits > 0) == batch.handedness.bool()).float().mean() > 0.7


def test_fine_tuning_resumes_and_its_weights_load(run_script, directory, monkeypatch, capsys):
    output_directory = directory / "run"
    # Each reading of the clock adds a second, so the step count does not depend on the machine.
    monkeypatch.setattr(import_module("train"), "monotonic", iter(range(1000)).__next__)
    for seconds in (2, 3):
        options = ("--out", output_directory, "--minutes", seconds / 60, "--batch-size", 2)
        run_script("train", directory, *options)
        assert capsys.readouterr().out.startswith(f"{seconds} s, step {seconds}:")
    path = output_directory / "hands.safetensors"
    before, after = (load_networks(x).crop.mask_head.bias for x in (None, path))
    assert 0 < (after - before).abs().max() < 0.01

    annotations = directory / "annotations.jsonl"
    annotations.write_text(annotations.read_text().replace('"train"', '"validation"'))
    run_script("calibrate", directory, path)
    assert "recall 1.000" in capsys.readouterr().out
    assert not torch.equal(load_networks(path).calibration, load_networks().calibration)
