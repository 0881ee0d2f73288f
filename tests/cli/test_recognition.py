import csv
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

import gesturetorch as gt
from gesturetorch import data
from gesturetorch.batch.predicting import PredictJob, Recognition
from gesturetorch.cli import main
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.evaluation import iou

LABELS = {"hand_open": "=open", "hand_closed": "[b]$fist$ 手", None: "_none"}
BOX = ("x0", "y0", "x1", "y1")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with ``train``, ``test`` and the ``model`` that the command made of ``train``."""
    root = tmp_path_factory.mktemp("trained")
    gestures, size = ["hand_open", "hand_closed"], (96, 96)
    for folder, hands in (
        ("train", synthetic_hands(24, gestures, size)),
        ("train", synthetic_hands(4, gestures, size, 1, SceneOptions(hand=False))),
        ("test", synthetic_hands(6, gestures, size, 2)),
    ):
        for index, (image, label) in enumerate(zip(hands.images, hands.labels, strict=True)):
            data.write_image(root / folder / LABELS[label] / f"{index}.png", image)
    with pytest.raises(SystemExit, match="0"):
        main(["train", str(root / "train"), "--out", str(root / "model"), "--no-mirror"])
    return root


@pytest.fixture
def model(cli, trained):
    """The trained model, with copies of its file and of ``test`` in the current folder."""
    shutil.copytree(trained / "test", "test")
    return gt.GestureRecognizer.load(shutil.copy(trained / "model", "model"))


def test_predict_writes_what_the_library_finds(cli, model, read_table):
    assert model.labels == ["=open", "[b]$fist$ 手"]
    assert model.options.mirror is False
    assert cli("predict model test --out p.csv").status == 0
    assert cli("predict model test --out -").out == Path("p.csv").read_text(encoding="utf-8")
    assert sorted(path.suffix or path.name for path in Path().iterdir()) == [
        ".csv",
        ".receipt",
        "model",
        "test",
    ]

    images, names = data.collate_lists(list(data.ImageFolder("test")))
    found, rows = model.predict(images), read_table("p.csv")
    assert list(rows[0]) == ["file", "label", "score", *BOX]
    assert rows[0]["label"] == "'=open"
    assert data.read_labels("p.csv") == dict(zip(names, found.labels, strict=True))
    assert [list(box) for box in data.read_boxes("p.csv").values()] == found.boxes.tolist()
    assert [float(row["score"]) for row in rows] == pytest.approx(found.scores.tolist(), abs=1e-4)


def test_boxes_keep_the_files_own_pixels_and_a_low_score_gets_no_label(cli, model):
    Image.open("test/=open/0.png").resize((384, 384)).save("large.png")
    (row,) = csv.DictReader(cli("predict model large.png --max-side 96 --min-score 1").out.split())
    found = model.predict(gt.read_image("large.png", 96))
    assert [int(row[c]) for c in BOX] == (4 * found.boxes[0]).tolist()
    assert (found.labels, row["label"]) == (["=open"], "")


def test_more_hands_add_rows(cli, model):
    pair = torch.cat([gt.read_image(f"test/=open/{index}.png") for index in (0, 2)], 2)
    data.write_image("pair.png", pair)
    (hands,) = model.predict(pair, max_hands=2).hands
    rows = list(csv.DictReader(cli("predict model pair.png --max-hands 2").out.splitlines()))
    assert [tuple(int(row[c]) for c in BOX) for row in rows] == [hand.box for hand in hands]
    assert len(rows) == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_coco_has_one_annotation_per_hand_and_ids_in_label_order(cli, model):
    names = "[b]$fist$ 手/1.png", "=open/0.png"
    pair = torch.cat([gt.read_image(f"test/{name}") for name in names], 2)
    data.write_image("pair.png", pair)
    (hands,) = model.predict(pair, max_hands=2).hands
    line = "segment pair.png --out out --model model --max-hands 2"
    assert cli(line).status == cli(line, "--coco", "c.json").status == 0
    first, coco = Path("c.json").read_text(), COCO("c.json")
    assert [coco.cats[index]["name"] for index in (1, 2, 3)] == [*model.labels, "object"]
    entries = list(coco.anns.values())
    assert [model.labels[e["category_id"] - 1] for e in entries] == [hand.label for hand in hands]
    assert [e["score"] for e in entries] == pytest.approx([hand.score for hand in hands], abs=1e-4)
    masks = torch.stack([torch.from_numpy(coco.annToMask(entry)).bool() for entry in entries])
    assert torch.equal(masks.any(0), data.read_mask("out/pair.png").mask)
    assert sorted(masks[..., :96].any((1, 2)).tolist()) == [False, True]
    assert "1 already done" in cli(line, "--coco", "c.json").err
    assert Path("c.json").read_text() == first


def test_an_interrupted_predict_goes_on_where_it_stopped(cli, model, monkeypatch):
    expected, load = cli("predict model test").out, PredictJob.load

    def interrupt_at_the_last(job, task):
        if task.name.endswith("5.png"):
            raise KeyboardInterrupt
        return load(job, task)

    line = "predict model test --out p.csv --batch-size 1 --workers 1"
    with monkeypatch.context() as patch:
        patch.setattr(PredictJob, "load", interrupt_at_the_last)
        assert cli(line).status == 130
    assert not Path("p.csv").exists()
    with Path("test/=open/0.png").open("ab") as file:
        file.write(b"other content, the same pixels")
    assert "2 done, 4 already done" in cli(line).err
    assert Path("p.csv").read_text(encoding="utf-8") == expected


def test_segment_with_a_model_reports_masks_and_labels_in_one_pass(cli, model, read_table):
    assert cli("segment test --out out --model model --report r.csv").status == 0
    predicted = list(csv.DictReader(cli("predict model test").out.splitlines()))
    for row, expected in zip(read_table("r.csv"), predicted, strict=True):
        assert row.items() >= expected.items()
    for image, name in data.ImageFolder("test"):
        assert iou(data.read_mask(f"out/{name}").mask, model.segment(image)) > 0.999


def test_a_corrected_mask_tells_the_model_where_the_hand_is(cli, model, read_table):
    mask = torch.zeros(96, 96, dtype=torch.bool)
    data.write_corrected_mask("out/0.png", mask)
    x0, y0, x1, y1 = model.predict(gt.read_image("test/=open/2.png")).boxes[0].tolist()
    mask[y0 + 1 : y1, x0 + 1 : x1] = True
    data.write_corrected_mask("out/2.png", mask)
    assert cli("segment test/=open --out out --model model --report r.csv").status == 0
    boxes = [[row[c] for c in BOX] for row in read_table("r.csv")[:2]]
    assert boxes == [["", "", "", ""], [*map(str, (x0 + 1, y0 + 1, x1, y1))]]


def test_corrected_region_with_no_known_gesture_is_unlabeled(cli, model, read_table, monkeypatch):
    find = Recognition.find
    monkeypatch.setattr(Recognition, "find", lambda *arguments: [[], *find(*arguments)[1:]])
    image = gt.read_image("test/=open/2.png")
    data.write_image("pair.png", torch.cat([image, torch.zeros_like(image)], 2))
    (hand,) = model.predict(image).hands[0]
    x0, y0, x1, y1 = hand.box
    mask = torch.zeros(96, 192, dtype=torch.bool)
    mask[y0:y1, x0:x1] = mask[:, 98:] = True
    data.write_corrected_mask("out/pair.png", mask)
    assert cli("segment pair.png --out out --model model --report r.csv --coco c.json").status == 0
    (row,) = read_table("r.csv")
    assert (row["label"], row["status"]) == ("'=open", "corrected")
    coco = COCO("c.json")
    categories = [coco.cats[entry["category_id"]]["name"] for entry in coco.anns.values()]
    assert categories == ["object", hand.label]


def test_evaluate_counts_a_mislabelled_photo_as_wrong(cli, model, read_table):
    Path("test/=open/0.png").rename("test/[b]$fist$ 手/0.png")
    run = cli("evaluate model test --out review")
    assert run.status == 0
    assert "Accuracy: 0.833 (5 of 6)" in run.out
    assert "[b]$fist$ 手 taken for =open: 1" in run.out
    assert len(read_table("review/results.csv")) == 6
    assert all(Image.open(f"review/{name}.png").width > 300 for name in ("confusion", "worst"))


def test_train_from_a_table_skips_a_bad_file(cli, photos):
    Path("in/bad.jpg").write_text("?")
    rows = [f"{name};{index % 2}" for index, name in enumerate([*photos, "bad.jpg"])]
    Path("labels.csv").write_text("\n".join(["File;Label", *rows]), encoding="utf-8")
    run = cli("train in --labels labels.csv --out m --preset paper")
    assert (run.status, "bad.jpg is not an image" in run.err) == (1, True)
    assert "Cross-validated accuracy" in run.out
    assert gt.GestureRecognizer.load("m").labels == ["0", "1"]


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("predict cut test --out p.csv", 2, "cut"),
        ("predict gone test --out p.csv", 2, "gone"),
        ("predict model test --out model", 2, "would be overwritten"),
        ("predict model test --out test/take.mp4", 2, "names a video"),
        ("predict model cut --out p.csv", 1, "cut is not an image"),
        ("train test/=open --out p.csv --overwrite", 2, "one subfolder per label"),
        ("evaluate model test --out test/review", 2, "must lie outside"),
    ],
)
def test_a_command_that_fails_leaves_earlier_outputs_alone(cli, model, line, status, message):
    Path("cut").write_bytes(Path("model").read_bytes()[:-100])
    earlier = "file,label,score,x0,y0,x1,y1\nearlier.jpg,,,,,,\n"
    Path("p.csv").write_text(earlier)
    run = cli(line)
    assert (run.status, message in run.err) == (status, True), run.err
    assert Path("p.csv").read_text() == earlier


def test_the_demo_leaves_a_sheet_and_a_model_that_works_on_its_photos(cli):
    assert cli("demo --out d").status == 0
    assert Image.open("d/contact-sheet.png").width > 300
    accuracy = cli("evaluate d/synthetic.safetensors d/synthetic-photos").out.split("Accuracy: ")[1]
    assert float(accuracy.split()[0]) >= 0.8
