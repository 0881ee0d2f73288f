import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch

from gesturetorch.data import write_image
from gesturetorch.ops import connected_components
from gesturetorch.web.store import Store
from tests.web.client import Client, create_workspace
from tests.web.tab import Server, Tab

OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
# A first edit may compile kernels on a loaded machine.
TIMEOUT_MS = 180_000
DESKTOP_VIEWPORT, PHONE_VIEWPORT = {"width": 900, "height": 500}, {"width": 390, "height": 760}


@pytest.fixture
def truth():
    """The mask of the orange block in each photo of ``store``."""
    mask = torch.zeros(90, 120, dtype=torch.bool)
    mask[20:70, 30:80] = True
    return mask


@pytest.fixture
def store(tmp_path, truth):
    """Three photos under ``in``, and no annotations yet under ``out``."""
    orange, blue = torch.tensor([[230, 140, 60], [30, 60, 140]], dtype=torch.uint8).view(2, 3, 1, 1)
    for name in ("a.bmp", "b.png", "sub/<b>c&amp;手.bmp"):
        write_image(tmp_path / "in" / name, torch.where(truth, orange, blue))
    out = tmp_path / "out"
    return Store(tmp_path / "in", out / "masks", out / "seeds", out / "boxes.csv")


@pytest.fixture
def create_client(store):
    """Return a function that starts a server on ``store``, and returns a client of it."""
    return lambda detect_hands=False: Client(create_workspace(store, detect_hands))


@pytest.fixture
def client(create_client):
    return create_client()


@pytest.fixture
def hand_masks(store, monkeypatch):
    """Put two hands in ``a.bmp`` and none in ``b.png``, for a detector of orange regions.

    The detector misses regions that cover under 1% of its input.
    """
    masks = torch.zeros(2, 90, 120, dtype=torch.bool)
    masks[0, 25:70, 15:50] = masks[1, 30:65, 75:105] = True
    orange, blue = torch.tensor([[230, 140, 60], [30, 60, 140]], dtype=torch.uint8).view(2, 3, 1, 1)
    write_image(store.photo_directory / "a.bmp", torch.where(masks.any(0), orange, blue))
    write_image(store.photo_directory / "b.png", blue.expand(3, 90, 120))

    def segment_instances(images):
        labels = connected_components(images[0][0] > 128)
        regions = labels == labels.unique()[:, None, None]
        regions &= labels > 0
        return [SimpleNamespace(masks=regions[regions.float().mean((1, 2)) >= 0.01])]

    monkeypatch.setattr("gesturetorch.web.hands.segment_hand_instances", segment_instances)
    return masks


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    paths = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    if (path := next(paths, None)) is None:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=OFFLINE.split())


@pytest.fixture
def start_server(store):
    servers = []

    def start(detect_hands=False):
        servers.append(Server(store, detect_hands))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def idle_pages():
    """Blank desktop pages for reuse, since creating one costs more than most tests."""
    return []


@pytest.fixture
def open_tab(browser, idle_pages, start_server):
    """Return a function that opens a tab. A script error or a foreign request fails the test."""
    errors = []

    def release_page(page, touch):
        page.context.set_offline(False)
        page.goto("about:blank")
        if touch:
            page.close()
        else:
            idle_pages.append(page)

    def open_page(server=None, touch=False):
        url = (server or start_server()).url
        if idle_pages and not touch:
            page = idle_pages.pop()
        else:
            page = browser.new_page(has_touch=touch, is_mobile=touch)
            page.set_default_timeout(TIMEOUT_MS)
            page.on("dialog", lambda dialog: dialog.accept())
        page.set_viewport_size(PHONE_VIEWPORT if touch else DESKTOP_VIEWPORT)
        cleanup.callback(release_page, page, touch)
        listeners = {
            "pageerror": lambda error: errors.append(error),
            "request": lambda request: request.url.startswith(url) or errors.append(request.url),
        }
        for event, listener in listeners.items():
            page.on(event, listener)
            cleanup.callback(page.remove_listener, event, listener)
        return Tab(page, url)

    with ExitStack() as cleanup:
        yield open_page
    assert not errors
