import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

import gesturetorch as gt
from gesturetorch import data
from gesturetorch.data.folders import png_name
from gesturetorch.evaluation import iou


def mask_at(path):
    return data.read_mask(path).mask


def snapshot(folder):
    return {
        p: (p.stat().st_mtime_ns, p.read_bytes()) for p in Path(folder).rglob("*") if p.is_file()
    }


def test_every_output_holds_the_librarys_mask(cli, photos, hands, read_table):
    line = "segment in --out out --overlays over --cutouts cut --report r.csv --coco c.json"
    assert cli(line).status == 0
    rows, coco = read_table("r.csv"), json.loads(Path("c.json").read_text())
    assert (
        [row["file"] for row in rows] == [image["file_name"] for image in coco["images"]] == photos
    )
    for name, image, row, entry in zip(
        photos, hands.images, rows, coco["annotations"], strict=True
    ):
        mask = mask_at(Path("out", row["mask"]))
        assert iou(mask, gt.segment_hands(image)) > 0.999
        assert [int(row[c]) for c in ("x0", "y0", "x1", "y1")] == gt.ops.mask_boxes(mask).tolist()
        assert 0 <= float(row["quality"]) <= 1
        assert (row["status"], entry["area"]) == ("ok", mask.sum())
        cutout = torch.tensor(np.array(Image.open(Path("cut", png_name(name))))).permute(2, 0, 1)
        assert torch.equal(cutout, torch.cat([image * mask, mask[None] * 255]).byte())
        core = gt.ops.erode(mask, 3)
        assert torch.equal(gt.read_image(Path("over", png_name(name))) * core, image * core)

    tables, masks = [Path(name).read_text() for name in ("r.csv", "c.json")], snapshot("out")
    assert "4 already done" in cli(line).err
    assert [Path(name).read_text() for name in ("r.csv", "c.json")] == tables
    assert snapshot("out") == masks


def test_boxes_seeds_and_neither_in_one_run(cli, photos, hands):
    seeds = torch.zeros(72, 96, dtype=torch.uint8)
    seeds[:4, :4], seeds[30:40] = 1, 2
    data.write_seeds("in/seeds/b.png", seeds)
    data.write_boxes("boxes.csv", {"a.bmp": (10, 10, 50, 60), "typo.jpg": (1, 1, 2, 2)})
    run = cli("segment in --out out --boxes boxes.csv --seeds in/seeds")
    assert (run.status, "4 done" in run.err, "match no file: typo.jpg" in run.err) == (
        0,
        True,
        True,
    )
    assert iou(mask_at("out/a.png"), gt.grabcut(hands.images[0], boxes=(10, 10, 50, 60))) > 0.999
    assert iou(mask_at("out/b.png"), gt.grabcut(hands.images[1], seeds=seeds)) > 0.999
    assert iou(mask_at("out/sub/d.png"), gt.segment_hands(hands.images[3])) > 0.999


def test_a_turned_and_shrunk_photo_obeys_its_full_size_trimap(cli, hands):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(hands.images[0].permute(1, 2, 0).numpy()).save("a.jpg", exif=exif)
    trimap = np.full((96, 72), 128, np.uint8)
    trimap[5, :9], trimap[41:50, 31:] = 255, 0
    Path("maps").mkdir()
    Image.fromarray(trimap).save("maps/a.png")
    assert cli("segment a.jpg --out out --trimaps maps --max-side 40").status == 0
    mask = mask_at("out/a.png").numpy()
    assert (mask == (trimap == 255))[trimap != 128].all()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_coco_counts_photos_with_exif_orientation(cli, photos):
    exif = Image.Exif()
    exif[274] = 6
    Image.open("in/a.bmp").save("in/turned.jpg", exif=exif)
    Image.open("in/a.bmp").save("in/broken-exif.png", exif=b"Exif\0\0damaged")
    for _ in range(2):
        assert (
            "1 of 6 photos have an EXIF orientation" in cli("segment in --out o --coco c.json").err
        )
    image = COCO("c.json").imgs[6]
    assert gt.read_image(f"in/{image['file_name']}").shape[1:] == (image["height"], image["width"])


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_coco_splits_a_corrected_mask_into_hands(cli, photos):
    masks = torch.zeros(2, 72, 96, dtype=torch.bool)
    masks[0, 10:50, 60:90] = masks[1, 20:50, 5:30] = True
    masks[1, 10:18, 10:14] = True  # A finger that a ring separates from its hand.
    data.write_corrected_mask("out/a.png", masks.any(0), "in/a.bmp")
    assert cli("segment in/a.bmp --out out --coco c.json").status == 0
    coco = COCO("c.json")
    assert [coco.annToMask(entry).tolist() for entry in coco.anns.values()] == masks.tolist()


def test_bad_files_are_named_and_the_rest_are_done(cli, photos, read_table):
    Path("in/cut.png").write_bytes(Path("in/b.png").read_bytes()[:200])
    shutil.copy("in/a.bmp", "in/a.jpg")
    data.write_boxes("boxes.csv", {"b.png": (50, 10, 10, 60)})
    run = cli("segment in gone.jpg --out out --boxes boxes.csv --report r.csv")
    assert run.status == 1
    for message in "cut.png is damaged", "a.jpg would share", "is reversed", "gone.jpg: No such":
        assert message in run.err
    assert len(snapshot("out")) == 3
    assert [row["status"] for row in read_table("r.csv")].count("failed") == 4


def test_only_what_changed_is_redone(cli, photos, hands):
    cli("segment in --out out")
    data.write_image("in/a.bmp", hands.images[1])
    Path("out/b.png").write_bytes(Path("out/b.png").read_bytes()[:-20])
    assert "2 done, 2 already done" in cli("segment in --out out --batch-size 1 --workers 1").err
    assert torch.equal(mask_at("out/a.png"), mask_at("out/b.png"))
    data.write_boxes("boxes.csv", {"a.bmp": (10, 10, 50, 60)})
    assert "1 done, 3 already done" in cli("segment in --out out --boxes boxes.csv").err
    assert "4 done" in cli("segment in --out out --preset paper").err


def test_a_corrected_mask_stays_and_feeds_the_other_outputs(cli, photos, read_table):
    cli("segment in --out out --cutouts cut")
    corrected = torch.eye(72, 96, dtype=torch.bool)
    data.write_corrected_mask("out/a.png", corrected)
    os.utime("in/a.bmp", (0, 0))
    for more in "--max-side 50", "--cutouts cut --report r.csv":
        assert "1 corrected" in cli(f"segment in --out out {more}").err
        assert torch.equal(mask_at("out/a.png"), corrected)
    assert torch.equal(mask_at("cut/a.png"), corrected)
    assert read_table("r.csv")[0]["status"] == "corrected"


@pytest.mark.parametrize(
    ("outputs", "status"),
    [
        ("--out in", 1),
        ("--out in/masks --overlays in/over --cutouts in/cut", 0),
        ("--out in/sub", 1),
    ],
)
def test_no_input_is_overwritten_and_no_output_becomes_an_input(cli, photos, outputs, status):
    shutil.copy("in/b.png", "in/sub/a.png")
    inputs = snapshot("in")
    assert cli(f"segment in {outputs}").status == status
    first = snapshot("in")
    assert inputs.items() < first.items()
    assert cli(f"segment in {outputs}").status == status
    assert snapshot("in") == first


def test_a_full_disk_stops_the_run_and_damages_nothing(cli, photos, monkeypatch):
    cli("segment in --out out --report out/r.csv")
    before = snapshot("out")

    def save_half(image, file, *args, **options):
        file.write(b"\x89PNG")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Image.Image, "save", save_half)
    run = cli("segment in --out out --report out/r.csv --max-side 50")
    assert (run.status, run.err.count("No space left")) == (1, 1)
    assert snapshot("out") == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone --out out", "gone: No such file"),
        ("--out out", "name a file or a folder"),
        ("in --out out --boxes gone.csv", "gone.csv: No such file"),
        ("in --out out --boxes t.csv", "lacks x0"),
        ("in --out out --model t.csv", "t.csv"),
        ("in --out out --device abacus", "'abacus' cannot be used"),
        ("in --out out --overlays out", "two purposes"),
        ("in --out in/sub --seeds in/sub", "two purposes"),
        ("in --out t.csv/out", "Not a directory"),
        ("in --out out --report in/b.png", "names an image"),
        ("in --out out --files t.csv --report t.csv", "would be overwritten"),
        ("in --out out --max-hands 2", "need --model"),
    ],
)
def test_bad_usage_writes_nothing(cli, photos, arguments, message):
    Path("t.csv").write_text("file\n")
    before = snapshot(".")
    run = cli(f"segment {arguments}")
    assert (run.status, message in run.err) == (2, True), run.err
    assert snapshot(".") == before


def test_evaluate_scores_masks_against_true_masks(cli, read_table):
    for name, levels in {
        "true/a.png": [255, 255, 0, 128],
        "ours/a.png": [255, 0, 0, 255],
        "true/b.bmp": [1, 0, 0, 0],
        "ours/b.png": [255, 0, 0, 0],
        "true/c.png": [0, 0, 0, 0],
    }.items():
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.array([levels], np.uint8)).save(name)
    run = cli("evaluate ours true --out review")
    assert "Mean IoU: 0.750 (2 of 3 true masks)" in run.out
    assert (run.status, "c.png has no mask" in run.err) == (1, True)
    assert [row["iou"] for row in read_table("review/results.csv")] == ["0.5", "1.0"]
    assert Image.open("review/worst.png").format == "PNG"
