"""A test client that uses the server's routes as one browser tab does."""

import base64
import io

import numpy as np
import torch
from PIL import Image

from gesturetorch.web.app import create_app
from gesturetorch.web.selection import select_photos
from gesturetorch.web.store import Store
from gesturetorch.web.workspace import Workspace

STROKE = {"points": [[50, 30], [50, 60]], "foreground": True, "width": 5}
BOX = [25, 15, 85, 75]


def create_workspace(store, detect_hands=False):
    """Create the workspace of a new server, which shares only the files with ``store``."""
    store = Store(store.photo_directory, store.masks, store.seeds, store.boxes)
    return Workspace(store, select_photos(store), detect_hands)


def read_outputs(store):
    paths = store.masks.parent.rglob("*")
    return {p: p.read_bytes() for p in paths if p.is_file() and p.suffix != ".lock"}


def decode_labels(state, name="mask"):
    """Decode the mask or the seeds of a non-incremental state."""
    assert not state["incremental"]
    labels = torch.zeros(state["height"], state["width"], dtype=torch.uint8)
    if patch := state[name]:
        pixels = torch.from_numpy(np.array(Image.open(io.BytesIO(base64.b64decode(patch["png"])))))
        labels[patch["y"] :, patch["x"] :][: pixels.shape[0], : pixels.shape[1]] = pixels
    return labels.bool() if name == "mask" else labels


class Client:
    def __init__(self, workspace):
        self.workspace, self.revisions = workspace, {}
        self.http = create_app(workspace, "key").test_client()

    def open_photo(self, index=0):
        state = self.http.get(f"/key/photos/{index}").json
        self.revisions[index] = state.get("revision")
        return state

    def post_edit(self, action, index=0, **body):
        if index not in self.revisions:
            self.open_photo(index)
        body = {"revision": self.revisions[index]} | body
        return self.http.post(f"/key/photos/{index}/{action}", json=body)

    def edit_photo(self, action, index=0, **body):
        response = self.post_edit(action, index, **body)
        assert response.status_code == 200, response.json
        self.revisions[index] = response.json["revision"]
        return response.json

    def get_mask(self, index=0):
        return decode_labels(self.open_photo(index))

    def get_statuses(self):
        return self.http.get("/key/photos").json["statuses"]
