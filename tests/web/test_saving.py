"""What is written to disk, when a photo is finished, and how earlier files open."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

from gesturetorch.cli import main
from gesturetorch.data import (
    read_boxes,
    read_mask,
    read_seeds,
    write_boxes,
    write_image,
    write_mask,
    write_seeds,
)
from gesturetorch.data.masks import belongs_to_image, is_corrected
from gesturetorch.evaluation import iou
from gesturetorch.web.store import Store
from tests.web.client import BOX, STROKE, Client, create_workspace, decode_labels, read_outputs

AUTOMATIC_NOTE = {"kind": "mask", "stamp": "automatic"}
RELEASED_FILES = Path(__file__).parents[1] / "data" / "stored"


def run_segment(store, output_directory, *options):
    arguments = [store.photo_directory, "--workers", 1, "--out", output_directory, *options]
    with pytest.raises(SystemExit, match="0"):
        main(["segment", *map(str, arguments)])


def test_draft_is_saved_and_survives_a_restart(client, create_client, store, truth):
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("box", box=BOX)
    assert iou(read_mask(store.masks / "a.png").mask, truth) > 0.95
    assert read_seeds(store.seeds / "a.png")[45, 50] == 1
    assert store.boxes.read_text() == "file,x0,y0,x1,y1\na.bmp,25,15,85,75\n"
    before, after = client.open_photo(), create_client().open_photo()
    assert all(after[key] == before[key] for key in ("mask", "seeds", "box", "status"))


@pytest.mark.parametrize(
    ("action", "body"), [("stroke", STROKE), ("box", {"box": BOX}), ("clear", {}), ("hand", {})]
)
@pytest.mark.usefixtures("hand_masks")
def test_only_accept_finishes_a_photo(client, create_client, action, body):
    assert client.edit_photo(action, **body)["status"] == "draft"
    assert create_client().get_statuses() == ["draft", "pending", "pending"]
    client.edit_photo("stroke", points=[[30, 40]], foreground=True, width=5)
    assert client.edit_photo("accept")["status"] == "accepted"
    assert create_client().get_statuses() == ["accepted", "pending", "pending"]
    assert client.edit_photo(action, **body)["status"] == "draft"
    assert client.edit_photo("undo")["status"] == "accepted"


def test_empty_mask_is_accepted_only_on_request(client, create_client, store):
    assert "The mask is empty" in client.edit_photo("accept")["notice"]
    assert not read_outputs(store)
    client.edit_photo("clear")
    assert not is_corrected(store.masks / "a.png")
    client.edit_photo("accept", allow_empty=True)
    assert is_corrected(store.masks / "a.png")
    assert create_client().get_statuses()[0] == "empty"


def test_accept_marks_an_automatic_mask_without_changing_it(client, store, truth):
    write_mask(store.masks / "a.png", truth.roll(9, 1), AUTOMATIC_NOTE)
    client.edit_photo("accept")
    assert is_corrected(store.masks / "a.png")
    assert torch.equal(read_mask(store.masks / "a.png").mask, truth.roll(9, 1))


def test_skip_survives_a_restart_and_ends_with_an_edit(client, create_client, store):
    (store.photo_directory / "b.png").write_text("not an image")
    for index in (0, 1):
        assert client.http.post(f"/key/photos/{index}/skip").json == {"status": "skipped"}
    assert create_client().get_statuses() == ["skipped", "skipped", "pending"]
    assert not list(store.masks.rglob("*.png"))
    assert client.edit_photo("stroke", **STROKE)["status"] == "draft"


def test_segment_keeps_a_draft_and_reads_its_strokes(client, store, tmp_path):
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("box", box=[40, 15, 85, 75])
    draft = (store.masks / "a.png").read_bytes()
    run_segment(store, store.masks, "--preset", "paper")
    assert (store.masks / "a.png").read_bytes() == draft
    run_segment(store, tmp_path / "again", "--seeds", store.seeds, "--boxes", store.boxes)
    mask = read_mask(tmp_path / "again/a.png").mask
    assert mask[45, 50]
    assert not mask[:, :40].any()


def test_viewing_writes_nothing_and_undoing_all_edits_restores_the_files(client, store, truth):
    write_mask(store.masks / "a.png", truth.roll(9, 1), AUTOMATIC_NOTE)
    before = read_outputs(store)
    assert not client.open_photo()["empty"]
    client.edit_photo("undo", 1)
    assert read_outputs(store) == before
    client.edit_photo("stroke", **STROKE)
    assert client.edit_photo("clear")["empty"]
    assert not (store.seeds / "a.png").exists()
    assert [client.edit_photo("undo")["status"] for _ in range(2)] == ["draft", "pending"]
    assert read_outputs(store) == before
    assert [client.edit_photo("redo")["empty"] for _ in range(2)] == [False, True]


def test_failed_save_is_reported_until_a_retry_succeeds(client, store, monkeypatch):
    monkeypatch.setattr("gesturetorch.web.workspace._MAX_OPEN_DOCUMENTS", 1)
    store.masks.parent.touch()
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("accept")
    for index in (1, 2, 0):
        state = client.open_photo(index)
        assert "a.bmp is not saved" in state["saveErrors"]["0"]
    assert (state["empty"], state["status"]) == (False, "pending")
    assert client.http.post("/key/save").json["saveErrors"] == state["saveErrors"]
    store.masks.parent.unlink()
    assert client.http.post("/key/save").json["saveErrors"] == {}
    assert client.get_statuses()[0] == "accepted"


def test_partial_save_is_completed_by_a_retry(client, store, monkeypatch):
    def fail_write(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("gesturetorch.web.store.write_mask", fail_write)
        assert "No space left" in client.edit_photo("stroke", **STROKE)["saveErrors"]["0"]
    assert client.http.post("/key/save").json["saveErrors"] == {}
    assert torch.equal(read_mask(store.masks / "a.png").mask, client.get_mask())


def test_foreign_files_are_backed_up_before_they_change(client, store, truth):
    store.masks.mkdir(parents=True)
    Image.fromarray(truth.numpy()).save(store.masks / "a.png")
    cutout = torch.arange(120, dtype=torch.uint8).expand(3, 90, 120)
    write_image(store.masks / "b.png", cutout, truth, {"kind": "cut-out"})
    store.boxes.write_text("file,x0,y0,x1,y1,remark\nb.png,1.5,2,30,40,blurred\n")
    before = read_outputs(store)
    client.edit_photo("box", box=BOX)
    client.edit_photo("box", box=[20, 15, 85, 75])
    client.edit_photo("accept", 1)
    backups = {p.with_suffix(""): c for p, c in read_outputs(store).items() if p.suffix == ".orig"}
    assert backups == before
    assert read_boxes(store.boxes) == {"b.png": (1.5, 2, 30, 40), "a.bmp": (20, 15, 85, 75)}


@pytest.mark.parametrize("note", [AUTOMATIC_NOTE, {"kind": "mask", "corrected": True}])
def test_wrong_sized_mask_is_reported_and_backed_up(client, store, truth, note):
    write_mask(store.masks / "a.png", truth.T, note)
    content = (store.masks / "a.png").read_bytes()
    (store.masks / "a.png.orig").write_text("an earlier backup")
    state = client.open_photo()
    assert (state["empty"], "is 90×120 pixels" in state["notice"]) == (True, True)
    assert state["status"] == "pending"
    client.edit_photo("stroke", **STROKE)
    assert iou(read_mask(store.masks / "a.png").mask, truth) > 0.95
    assert (store.masks / "a.png.orig").read_text() == "an earlier backup"
    assert (store.masks / "a.png.2.orig").read_bytes() == content


def test_accepted_mask_is_never_given_to_another_photo(client, store):
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("accept")
    before, photo = read_outputs(store), store.photo_directory / "a.bmp"
    assert belongs_to_image(store.masks / "a.png", photo)
    write_image(photo, torch.zeros(3, 90, 120))
    assert not belongs_to_image(store.masks / "a.png", photo)
    assert client.post_edit("accept").status_code == 409
    state = client.open_photo()
    assert (state["empty"], state["seeds"], state["status"]) == (True, None, "pending")
    assert "different photo" in state["notice"]
    client.edit_photo("accept", allow_empty=True)
    assert all(p.with_name(f"{p.name}.orig").read_bytes() == c for p, c in before.items())


def test_corrected_mask_of_another_directory_is_never_replaced(client, store, tmp_path):
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("accept")
    before = read_outputs(store)
    write_image(tmp_path / "other/a.bmp", torch.zeros(3, 90, 120))
    other = Client(
        create_workspace(Store(tmp_path / "other", store.masks, store.seeds, store.boxes))
    )
    assert other.get_statuses() == ["pending"]
    error = other.post_edit("accept", allow_empty=True).json["error"]
    assert f"the corrected mask of {store.photo_directory / 'a.bmp'}" in error
    assert read_outputs(store) == before


def test_segment_replaces_a_blank_draft(client, store):
    client.edit_photo("clear")
    run_segment(store, store.masks, "--preset", "paper")
    assert client.get_statuses()[0] == "pending"


def test_old_strokes_and_box_are_not_applied_to_a_new_mask(client, store, truth):
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("box", box=BOX)
    new_mask = truth.roll(35, 1)
    write_mask(store.masks / "a.png", new_mask, AUTOMATIC_NOTE)
    state = client.open_photo()
    assert torch.equal(decode_labels(state), new_mask)
    assert (state["seeds"], state["box"], state["canUndo"]) == (None, BOX, False)
    client.edit_photo("accept")
    assert torch.equal(read_mask(store.masks / "a.png").mask, new_mask)
    assert read_boxes(store.boxes) == {"a.bmp": tuple(BOX)}
    assert read_seeds(store.seeds / "a.png.orig")[45, 50] == 1
    client.edit_photo("box", box=None)
    assert (read_boxes(store.boxes), torch.equal(client.get_mask(), new_mask)) == ({}, True)


def test_seeds_without_a_mask_give_the_initial_mask(client, store, truth):
    seeds = torch.zeros(90, 120, dtype=torch.uint8)
    seeds[30:60, 50] = 1
    write_seeds(store.seeds / "a.png", seeds)
    assert iou(client.get_mask(), truth) > 0.95


def test_box_outside_the_photo_does_not_block_it(client, store):
    write_boxes(store.boxes, {"a.bmp": (500, 500, 600, 600)})
    assert "outside the photo" in client.open_photo()["notice"]
    assert not client.edit_photo("stroke", **STROKE)["empty"]


def test_box_row_may_hold_an_absolute_path(client, store):
    write_boxes(store.boxes, {str(store.photo_directory / "a.bmp"): BOX})
    assert client.open_photo()["box"] == BOX
    client.edit_photo("box", box=None)
    assert read_boxes(store.boxes) == {}


@pytest.mark.skipif(sys.platform != "linux", reason="needs file names that are not UTF-8")
def test_box_on_a_photo_whose_name_is_not_utf8(create_client, store):
    name = os.fsdecode(b"caf\xe9.jpg")
    shutil.copy(store.photo_directory / "a.bmp", store.photo_directory / name)
    client = create_client()
    assert client.http.get("/key/photos").json["names"][2] == r"caf\xe9.jpg"
    for index in (2, 0):
        assert not client.edit_photo("box", index, box=BOX)["saveErrors"]
    assert create_client().open_photo(2)["box"] == BOX
    assert read_boxes(store.boxes).keys() == {name, "a.bmp"}


def test_photo_that_would_share_a_mask_is_listed_with_the_reason(create_client, store):
    shutil.copy(store.photo_directory / "a.bmp", store.photo_directory / "a.jpg")
    client = create_client()
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("accept")
    assert "a.jpg and a.bmp would share the mask a.png" in client.open_photo(1)["error"]
    assert client.get_statuses()[:2] == ["accepted", "pending"]
    assert client.http.post("/key/photos/1/skip").json == {"status": "skipped"}


def test_annotations_of_the_released_version_open_unchanged(tmp_path):
    root = shutil.copytree(RELEASED_FILES, tmp_path / "released")
    store = Store(root / "photos", root / "masks", root / "seeds", root / "boxes.csv")
    before, client = read_outputs(store), Client(create_workspace(store))
    assert client.get_statuses() == ["pending", "accepted"]
    assert torch.equal(client.get_mask(0), read_mask(root / "masks/automatic.png").mask)
    state = client.open_photo(1)
    assert torch.equal(decode_labels(state), read_mask(root / "masks/corrected.png").mask)
    assert torch.equal(decode_labels(state, "seeds"), read_seeds(root / "seeds/corrected.png"))
    assert (state["box"], state["notice"]) == ([18, 8, 57.5, 52], None)
    client.edit_photo("accept", 1)
    assert read_outputs(store) == before


def test_empty_corrected_mask_of_the_released_version_is_marked(client, store, truth):
    write_mask(store.masks / "a.png", truth & False, {"kind": "mask", "corrected": True})
    assert client.get_statuses()[0] == "empty"
