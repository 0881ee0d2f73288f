"""Two tabs, two servers and repeated requests never apply a stale edit."""

import pytest
import torch

from gesturetorch.data import read_boxes, read_mask, write_mask
from gesturetorch.data.locks import lock_file
from tests.web.client import BOX, STROKE, Client, read_outputs

EDITS = {
    "undo": {},
    "redo": {},
    "hand": {},
    "clear": {},
    "accept": {"allow_empty": True},
    "stroke": STROKE | {"foreground": False},
    "box": {"box": BOX},
}


@pytest.fixture(params=["second tab", "second server"])
def other_client(request, client, create_client):
    return Client(client.workspace) if request.param == "second tab" else create_client()


def test_stale_edits_are_refused_until_the_photo_is_reloaded(client, other_client, store):
    url = f"/key/photos/0/status?revision={other_client.open_photo()['revision']}"
    assert not other_client.http.get(url).json["stale"]
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("accept")
    before = read_outputs(store)
    assert other_client.http.get(url).json["stale"]
    for action, body in EDITS.items():
        assert other_client.post_edit(action, **body).status_code == 409, action
    assert read_outputs(store) == before
    assert torch.equal(other_client.get_mask(), read_mask(store.masks / "a.png").mask)
    assert other_client.edit_photo("clear")["empty"]


def test_edit_without_a_revision_is_refused(client, store):
    assert client.http.post("/key/photos/0/stroke", json=STROKE).status_code == 409
    assert not read_outputs(store)


def test_edits_of_different_photos_do_not_conflict(client, other_client, store):
    other_client.open_photo(1)
    client.edit_photo("box", box=BOX)
    other_client.edit_photo("box", 1, box=BOX)
    client.edit_photo("accept")
    assert read_boxes(store.boxes).keys() == {"a.bmp", "b.png"}


def test_change_during_an_edit_is_not_overwritten(client, create_client, store, monkeypatch):
    other_client, lock_annotation = create_client(), client.workspace.store.lock_annotation

    def edit_elsewhere_and_lock(*arguments):
        other_client.edit_photo("box", box=BOX)
        return lock_annotation(*arguments)

    monkeypatch.setattr(client.workspace.store, "lock_annotation", edit_elsewhere_and_lock)
    assert client.post_edit("box", box=[20, 10, 90, 80]).status_code == 409
    assert read_boxes(store.boxes) == {"a.bmp": tuple(BOX)}
    assert client.open_photo()["box"] == BOX


@pytest.mark.parametrize("locked", ["masks/a.png", "boxes.csv"])
def test_locked_file_is_saved_by_a_retry(client, store, locked):
    with lock_file(store.masks.parent / locked):
        assert "being written" in client.edit_photo("box", box=BOX)["saveErrors"]["0"]
        assert not read_outputs(store)
    assert client.http.post("/key/save").json["saveErrors"] == {}
    assert read_boxes(store.boxes) == {"a.bmp": tuple(BOX)}


def test_retried_save_does_not_replace_newer_work(client, store, truth):
    store.masks.parent.touch()
    client.edit_photo("stroke", **STROKE)
    store.masks.parent.unlink()
    write_mask(store.masks / "a.png", ~truth, {"kind": "mask", "corrected": True})
    assert "changed elsewhere" in client.http.post("/key/save").json["saveErrors"]["0"]
    assert torch.equal(client.get_mask(), ~truth)
    assert client.http.post("/key/save").json["saveErrors"] == {}


def test_repeated_request_is_applied_once(client):
    client.edit_photo("stroke", **STROKE)
    client.edit_photo("box", box=BOX)
    first, second = (client.post_edit("undo", request_id="1").json for _ in range(2))
    assert (second["revision"], second["canUndo"]) == (first["revision"], True)
