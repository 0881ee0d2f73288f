"""An output is tied to its image's content, the options and the library's version."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from gesturetorch import data
from gesturetorch.batch import segmenting
from gesturetorch.batch.segmenter import Segmenter
from gesturetorch.data import fingerprints

CORRECTION = torch.eye(72, 96, dtype=torch.bool)


@pytest.fixture
def two_sets(cli, hands):
    data.write_image("a/1.bmp", hands.images[0])
    data.write_image("b/1.bmp", hands.images[1])
    assert cli("segment a --out m --overlays over").status == 0


@pytest.mark.parametrize("outputs", ["--out m", "--out new --overlays over"])
def test_output_of_another_image_needs_overwrite(cli, two_sets, outputs):
    path = Path(outputs.split()[-1], "1.png")
    before = path.read_bytes()
    run = cli(f"segment b {outputs}")
    assert (run.status, f"{path} belongs to another image (a/1.bmp)" in run.err) == (1, True)
    assert path.read_bytes() == before
    assert cli(f"segment b {outputs} --overwrite").status == 0
    assert path.read_bytes() != before


@pytest.mark.parametrize("image_path", ["a/1.bmp", None])
def test_corrected_mask_is_never_replaced_or_reassigned(cli, two_sets, image_path):
    data.write_corrected_mask("m/1.png", CORRECTION, image_path)
    before = Path("m/1.png").read_bytes()
    for line in "b --out m", "b --out m --overwrite", "a --out new --cutouts m --overwrite":
        run = cli(f"segment {line}")
        assert (run.status, "corrected mask" in run.err) == (1, True)
    assert "1 corrected" in cli("segment a --out m --overwrite").err
    assert Path("m/1.png").read_bytes() == before


def test_mask_corrected_during_compute_is_kept(cli, two_sets, monkeypatch):
    segment = Segmenter.segment

    def segment_and_correct(*arguments):
        data.write_corrected_mask("m/1.png", CORRECTION, "a/1.bmp")
        return segment(*arguments)

    monkeypatch.setattr(Segmenter, "segment", segment_and_correct)
    assert "1 corrected" in cli("segment a --out m --max-side 50 --cutouts cut").err
    assert all(torch.equal(data.read_mask(f"{d}/1.png").mask, CORRECTION) for d in ("m", "cut"))


def test_content_decides_and_modification_time_does_not(cli, two_sets):
    os.utime("a/1.bmp", ns=(0, 0))
    assert "1 already done" in cli("segment a --out m").err
    assert Path("a/1.bmp").stat().st_size == Path("b/1.bmp").stat().st_size
    shutil.copy("b/1.bmp", "a/1.bmp")
    os.utime("a/1.bmp", ns=(0, 0))
    assert cli("segment a --out m").err.startswith("1 done")


def test_other_library_version_is_redone(cli, two_sets, monkeypatch):
    job_class = segmenting.SegmentJob
    monkeypatch.setattr(
        segmenting, "SegmentJob", lambda *a, **k: job_class(*a, **k, library_fingerprint="other")
    )
    assert cli("segment a --out m").err.startswith("1 done")


@pytest.mark.parametrize("name", ["ops/cut.py", "detection/weights/hands.safetensors"])
def test_library_fingerprint_covers_source_and_weights(tmp_path, monkeypatch, name):
    monkeypatch.setattr(fingerprints, "__file__", str(tmp_path / "data/fingerprints.py"))
    (tmp_path / name).parent.mkdir(parents=True)
    values = set()
    for content in "1", "2", "1":
        (tmp_path / name).write_text(content)
        values.add(fingerprints.compute_library_fingerprint.__wrapped__())
    assert len(values) == 2


def test_notes_of_earlier_releases_are_understood(cli, photos, read_table):
    data.write_mask("m/a.png", CORRECTION, {"kind": "mask", "corrected": True})
    data.write_mask("m/b.png", CORRECTION, {"kind": "mask", "stamp": "0" * 24, "quality": 2})
    assert "1 corrected and left alone, 3 done" in cli("segment in --out m --report r.csv").err
    assert torch.equal(data.read_mask("m/a.png").mask, CORRECTION)
    assert float(read_table("r.csv")[1]["quality"]) <= 1
