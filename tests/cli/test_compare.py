import json
from pathlib import Path

import pytest
import torch

from gesturetorch.data import write_image, write_mask, write_seeds
from gesturetorch.evaluation import iou
from gesturetorch.evaluation.trials import METHODS
from gesturetorch.ops import erode
from gesturetorch.segmentation.baselines import boykov_jolly


@pytest.fixture
def strokes(tmp_path, hands):
    """The seeds of a benchmark folder, ``set``, of four hands."""
    seeds = erode(hands.masks, 7).byte()
    seeds[:, :2] = 2 * ~hands.masks[:, :2]
    for name, image, mask, scribble in zip("abcd", hands.images, hands.masks, seeds, strict=True):
        write_image(tmp_path / f"set/images/{name}.bmp", image)
        write_mask(tmp_path / f"set/masks/{name}.png", mask)
        write_seeds(tmp_path / f"set/scribbles/{name}.png", scribble)
    return seeds


def test_every_method_is_scored_on_each_half(cli, strokes, hands, read_table):
    run = cli("compare set --out out --dots 2 --workers 1")
    assert run.status == 0
    assert "all 4 photos" in run.out
    assert Path("out/comparison.png").stat().st_size > 10_000
    rows = {(row["photos"], row["method"]): row for row in read_table("out/table.csv")}
    assert set(rows) == {(part, m) for part in ("all", "tuning", "held-out") for m in METHODS}
    scores = iou(boykov_jolly(hands.images, strokes), hands.masks)
    for part, share in (("all", scores), ("tuning", scores[::2]), ("held-out", scores[1::2])):
        assert float(rows[part, "boykov_jolly"]["IoU 0"]) == pytest.approx(
            share.mean().item(), abs=1e-3
        )
    for method in METHODS:
        assert float(rows["all", method]["IoU 2"]) > float(rows["all", method]["IoU 0"])
    assert len(read_table("out/curves.csv")) == 3 * len(METHODS) * 3


def test_runs_add_up_and_only_changed_photos_are_redone(cli, strokes, read_table):
    line = "compare set --out out --half tuning --workers 1 --methods"
    assert "1 done" in cli(line, "default", "--dots", 2, "--photos", 1).err
    assert "1 already done, 1 done" in cli(line, "default", "--dots", 2).err
    assert "2 done" in cli(line, "boykov_jolly", "--dots", 1).err
    assert [row["method"] for row in read_table("out/table.csv")] == ["default", "boykov_jolly"]
    write_seeds("set/scribbles/a.png", strokes[0] * (strokes[0] == 1))
    assert "1 already done, 1 done" in cli(line, "default", "--dots", 1).err
    assert [row["method"] for row in read_table("out/table.csv")] == ["default"]


def test_a_perfect_mask_keeps_its_scores_without_more_edits(cli, strokes, hands):
    write_seeds("set/scribbles/a.png", 2 - hands.masks[0].to(torch.uint8))
    cli("compare set --out out --half tuning --dots 2 --workers 1 --methods opencv")
    trial = json.loads(Path("out/trials/opencv/a.bmp.json").read_text())
    assert (trial["iou"], trial["distance"], len(trial["seconds"])) == ([1] * 3, [0] * 3, 1)


def test_a_photo_without_a_mask_is_named_and_the_rest_are_scored(cli, strokes):
    Path("set/masks/c.png").unlink()
    run = cli("compare set --out out --half tuning --dots 0 --workers 1 --methods default")
    assert run.status == 1
    assert "default on c.bmp" in run.err
    assert "1 photo" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("set --methods magic", "not 'magic'"), ("set/images", "it lacks images/, masks/")],
)
def test_bad_usage(cli, strokes, arguments, message):
    run = cli(f"compare --out out {arguments}")
    assert (run.status, message in run.err) == (2, True)
