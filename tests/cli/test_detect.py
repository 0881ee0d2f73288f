import csv
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

import gesturetorch as gt
from gesturetorch import data
from gesturetorch.batch.detecting import DetectJob
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.detection.weights import load_networks, save_networks
from gesturetorch.segmentation.hands import segment_hand_instances

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

BARE_WALL = SceneOptions(clutter=0, hand=False)
BOX = ("x0", "y0", "x1", "y1")


@pytest.fixture(autouse=True)
def images(cli, hands):
    """Photos with no hand, one hand and two hands, by their names under ``in``."""
    by_name = {
        "blank.png": synthetic_hands(1, size=(72, 96), options=BARE_WALL).images[0],
        "one.png": hands.images[0],
        "sub/two.png": torch.cat([hands.images[1], hands.images[2]], 2),
    }
    for name, image in by_name.items():
        data.write_image(f"in/{name}", image)
    return by_name


@pytest.fixture
def blind_weights():
    """A weights file whose calibration scores every hand near 0."""
    networks = load_networks()
    networks.calibration.copy_(torch.tensor([0, 0, 0, -20]))
    save_networks(networks, Path("blind.safetensors"))


def get_numbers(rows, columns):
    return torch.tensor([[float(row[column]) for column in columns] for row in rows])


def test_every_format_holds_the_library_detections(cli, images, read_table):
    run = cli("detect in --out t.csv --coco c.json --yolo labels")
    assert (run.status, "(1 with no hand)" in run.err) == (0, True), run.err
    blank, *rows = read_table("t.csv")
    assert [value for value in blank.values() if value] == ["blank.png"]
    expected_rows = [("one.png", "0"), ("sub/two.png", "0"), ("sub/two.png", "1")]
    assert [(row["file"], row["hand"]) for row in rows] == expected_rows
    assert Path("labels/blank.txt").read_text() == ""

    coco = COCO("c.json")
    assert [image["file_name"] for image in coco.imgs.values()] == list(images)
    assert coco.cats[1]["keypoints"][8] == "index_tip"
    for image_id, name in (2, "one.png"), (3, "sub/two.png"):
        found = gt.detect_hands(images[name])
        probabilities = torch.stack([found.scores, found.handedness], 1)
        hand_rows, entries = [row for row in rows if row["file"] == name], coco.imgToAnns[image_id]
        corners = torch.tensor([entry["bbox"] for entry in entries]).view(-1, 2, 2).cumsum(1)
        lines = Path("labels", name).with_suffix(".txt").read_text().splitlines()
        label = torch.tensor([[float(cell) for cell in line.split()] for line in lines])
        centers, sides = (
            label[:, 1:].view(-1, 2, 2) * torch.tensor(found.image_size[::-1])
        ).unbind(1)
        assert label[:, 0].tolist() == [0] * len(found)
        for actual, expected in (
            (get_numbers(hand_rows, BOX), found.boxes),
            (corners.flatten(1), found.boxes),
            (torch.cat([centers - sides / 2, centers + sides / 2], 1), found.boxes),
            (get_numbers(hand_rows, list(blank)[8:]), found.keypoints.flatten(1)),
            (
                torch.tensor([e["keypoints"] for e in entries]).view(-1, 21, 3)[..., :2],
                found.keypoints,
            ),
        ):
            torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)
        for source in hand_rows, entries:
            actual = get_numbers(source, ("score", "handedness"))
            torch.testing.assert_close(actual, probabilities, atol=1e-3, rtol=0)


def test_options_limit_the_hands(cli, blind_weights):
    def count_hands(options):
        rows = csv.DictReader(cli(f"detect in/sub {options}").out.splitlines())
        return sum(bool(row["score"]) for row in rows)

    options = "", "--max-hands 1", "--min-score 1", "--weights blind.safetensors"
    assert [count_hands(option) for option in options] == [2, 1, 0, 0]
    run = cli("detect in --weights in/one.png")
    assert (run.status, "in/one.png is not a weights file" in run.err) == (2, True)


def test_max_side_keeps_the_pixels_of_the_file(cli):
    Image.open("in/one.png").resize((384, 288)).save("large.png")
    rows = list(csv.DictReader(cli("detect large.png --max-side 96").out.splitlines()))
    found = gt.detect_hands(gt.read_image("large.png", 96))
    expected = 4 * torch.cat([found.boxes, found.keypoints[:, 0]], 1)
    actual = get_numbers(rows, (*BOX, "wrist_x", "wrist_y"))
    torch.testing.assert_close(actual, expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("output", ["--out t", "--coco t", "--out t --yolo labels"])
def test_interrupted_run_resumes(cli, monkeypatch, output):
    line, load = f"detect in --batch-size 1 --workers 1 {output}", DetectJob.load

    def interrupt_at_last_file(job, task):
        if task.name == "sub/two.png":
            raise KeyboardInterrupt
        return load(job, task)

    with monkeypatch.context() as patch:
        patch.setattr(DetectJob, "load", interrupt_at_last_file)
        assert cli(line).status == 130
    assert not Path("t").exists()
    assert "2 already done, 1 done" in cli(line).err
    assert Path("t").read_text() == cli(f"detect in --batch-size 1 {output.split()[0]} -").out


def test_labels_follow_content_options_and_weights(cli, blind_weights):
    line = "detect in --yolo labels"
    assert cli(line).err.startswith("3 done")
    label = Path("labels/one.txt").read_text()
    Path("labels/one.txt").unlink()
    shutil.copy("in/one.png", "in/blank.png")
    assert cli(line).err.startswith("1 done, 2 already done")
    assert Path("labels/one.txt").read_text() == label
    assert Path("labels/blank.txt").read_text().count("\n") == 1
    assert cli(line, "--max-hands", 1).err.startswith("3 done")
    assert Path("labels/sub/two.txt").read_text().count("\n") == 1
    assert "(3 with no hand)" in cli(line, "--max-hands", 1, "--weights", "blind.safetensors").err


def test_edited_label_and_label_of_another_image_are_kept(cli):
    assert cli("detect in --yolo labels").status == 0
    Path("labels/blank.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    before = {path: path.read_text() for path in Path("labels").rglob("*.txt")}
    Path("other").mkdir()
    shutil.copy("in/sub/two.png", "other/one.png")
    for directory, message in ("in", "not an unmodified label"), ("other", "another image"):
        run = cli(f"detect {directory} --yolo labels")
        assert (run.status, message in run.err) == (1, True)
    assert {path: path.read_text() for path in before} == before


@pytest.mark.parametrize("include_forearm", [False, True])
def test_segment_reports_no_hand_and_annotates_each_hand(cli, images, read_table, include_forearm):
    line = (
        "segment in --out out --report r.csv --coco c.json" + " --include-forearm" * include_forearm
    )
    for summary in "3 done", "3 already done":
        run = cli(line)
        assert (run.status, run.err.startswith(summary)) == (0, True), run.err
        rows, coco = read_table("r.csv"), COCO("c.json")
        assert [row["status"] for row in rows] == ["no_hand", "ok", "ok"]
        assert [len(coco.imgToAnns[image_id]) for image_id in (1, 2, 3)] == [0, 1, 2]
        found = segment_hand_instances(list(images.values()), include_forearm=include_forearm)
        qualities = [hands.quality.item() for hands in found]
        assert [float(row["quality"]) for row in rows] == pytest.approx(qualities, abs=1e-3)
        entries = coco.imgToAnns[3]
        assert [coco.annToMask(entry).tolist() for entry in entries] == found[2].masks.tolist()
        scores = found[2].detections.scores.tolist()
        assert [entry["score"] for entry in entries] == pytest.approx(scores, abs=1e-3)


def test_segment_is_redone_for_other_weights_or_the_forearm(cli, blind_weights):
    line = "segment in/one.png --out out"
    areas = []
    for options in [], ["--include-forearm"], ["--weights", "blind.safetensors"]:
        assert cli(line, *options).err.startswith("1 done")
        areas.append(data.read_mask("out/one.png").mask.sum())
    assert areas[1] > areas[0] > areas[2] == 0
    assert cli(line, "--include-forearm", "--preset", "paper").status == 2
