"""Commands that meet what earlier commands wrote."""

import shutil
from pathlib import Path

import pytest
import torch

from gesturetorch import data
from gesturetorch.data.labelled import check_classes, find_examples
from gesturetorch.data.notes import read_note


@pytest.mark.parametrize(
    "outputs", ["--out over", "--out new --overlays out", "--out out --cutouts over"]
)
def test_one_kind_of_picture_is_never_taken_for_another(cli, photos, outputs):
    cli("segment in --out out --overlays over")
    before = {path: path.read_bytes() for path in Path().rglob("*.png")}
    run = cli(f"segment in {outputs}")
    assert (run.status, run.err.count("would overwrite")) == (1, 4)
    assert {path: path.read_bytes() for path in Path().rglob("*.png")} == before


def test_a_copied_output_folder_resumes_and_keeps_its_corrections(cli, photos):
    cli("segment in --out out")
    data.write_corrected_mask("out/a.png", torch.eye(72, 96, dtype=torch.bool))
    shutil.copytree("out", "copy", copy_function=shutil.copyfile)
    Path("in").rename("moved")
    assert "1 corrected and left alone, 3 already done" in cli("segment moved --out copy").err


def test_outputs_among_the_photos_are_neither_photos_nor_classes(cli, hands):
    names = ["a/0.bmp", "a/1.bmp", "b/2.bmp", "b/3.bmp"]
    for name, image in zip(names, hands.images, strict=True):
        data.write_image(f"in/{name}", image)
    cli("segment in --out in/masks --cutouts in/cut")
    examples = find_examples("in")
    assert [example.name for example in examples] == data.ImageFolder("in").names == names
    check_classes("in", examples, from_subfolders=True)
    assert cli("segment in --out in/masks").err.startswith("4 already done")
    assert data.LabelledFolder("in/cut").classes == ["a", "b"]


def test_masks_beside_their_photos_can_be_reviewed(cli, hands):
    data.write_image("in/a.bmp", hands.images[0])
    cli("segment in --out in")
    cli("segment in --out out")
    assert cli("evaluate out out --images in --out review").status == 0


def test_a_report_serves_as_the_list_of_files_and_their_boxes(cli, photos, read_table):
    Path("in/b.png").rename("in/=e\u0301, b.png")
    cli("segment in --out out --report r.csv")
    header, *rows = Path("r.csv").read_text("utf-8").splitlines()
    Path("some.csv").write_text("\r\n".join([header, *rows[:3], ",,,"]), "utf-8-sig")
    run = cli("segment in --out again --files some.csv --boxes some.csv --report r2.csv")
    assert (run.status, "warning" in run.err) == (0, False), run.err
    assert [r["file"] for r in read_table("r2.csv")] == [r["file"] for r in read_table("r.csv")[:3]]


def test_a_mask_edited_under_its_old_note_is_not_replaced(cli, photos):
    cli("segment in --out out")
    edited = torch.eye(72, 96, dtype=torch.bool)
    data.write_mask("out/a.png", edited, read_note(Path("out/a.png")))
    run = cli("segment in --out out --include-forearm")
    assert (run.status, run.err.count("was edited")) == (1, 1)
    assert torch.equal(data.read_mask("out/a.png").mask, edited)
    assert cli("segment in --out out --include-forearm --overwrite").status == 0
