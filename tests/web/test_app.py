"""Routes: access control, validation, patches and caching."""

import mimetypes

import pytest
import torch

from gesturetorch.data import write_image
from tests.web.client import STROKE, read_outputs


def test_edit_returns_only_the_changed_region(client):
    first = client.edit_photo("stroke", **STROKE)
    second = client.edit_photo("accept")
    assert first["mask"]
    assert (second["incremental"], second["mask"], second["seeds"]) == (True, None, None)
    client.open_photo(1)
    third = client.edit_photo("undo")
    assert (third["incremental"], third["mask"]) == (False, first["mask"])


@pytest.mark.parametrize(
    ("action", "body"),
    [
        ("stroke", {}),
        ("stroke", STROKE | {"points": []}),
        ("stroke", STROKE | {"points": "x"}),
        ("stroke", STROKE | {"width": -1}),
        ("stroke", STROKE | {"mode": "spray"}),
        ("box", {"box": [9, 9, 3, 3]}),
        ("keep", {"hand_index": 0, "kept": True}),
    ],
)
def test_invalid_edit_is_refused_and_changes_nothing(client, store, action, body):
    revision = client.open_photo()["revision"]
    response = client.post_edit(action, **body)
    assert (response.status_code, bool(response.json["error"])) == (400, True)
    assert client.open_photo()["revision"] == revision
    assert not read_outputs(store)


@pytest.mark.parametrize(
    ("key", "headers", "status"),
    [
        ("key", {"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ("key", {"Host": "[::1]:9000", "Sec-Fetch-Site": "same-origin"}, 200),
        ("kéy", {}, 403),
        ("key", {"Host": "other.test"}, 403),
        ("key", {"Origin": "http://other.test"}, 403),
        ("key", {"Origin": "http://localhost:9000"}, 403),
        ("key", {"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_the_page_is_answered_on_any_port_of_a_tunnel(client, key, headers, status):
    http, body = client.http, {"revision": client.open_photo()["revision"]}
    assert http.get(f"/{key}/photos/0/full.jpg", headers=headers).status_code == status
    assert http.post(f"/{key}/photos/0/undo", json=body, headers=headers).status_code == status


def test_nothing_outside_the_photo_directory_is_served(client, store, tmp_path):
    for path in ("static/../app.py", "photos/3/full.jpg", "photos/-1", "photos/a.bmp"):
        assert client.http.get(f"/key/{path}").status_code == 404
    photo = store.photo_directory / "a.bmp"
    photo.symlink_to(photo.rename(tmp_path / "moved.bmp"))
    assert "leads out of" in client.http.get("/key/photos/0/full.jpg").json["error"]


def test_cached_image_is_valid_until_the_photo_is_replaced(client, store):
    url = "/key/photos/0/preview.jpg"
    headers = {"If-None-Match": client.http.get(url).headers["ETag"]}
    assert client.http.get(url, headers=headers).status_code == 304
    write_image(store.photo_directory / "a.bmp", torch.zeros(3, 90, 120))
    assert client.http.get(url, headers=headers).status_code == 200


def test_scripts_are_served_as_javascript_whatever_the_system_says(create_client):
    mimetypes.add_type("text/plain", ".js")
    with create_client().http.get("/key/static/main.js") as response:
        assert response.mimetype == "text/javascript"
