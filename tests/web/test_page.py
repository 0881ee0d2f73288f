"""The page in headless Chromium."""

import pytest
import torch
from PIL import Image

from gesturetorch.data import read_boxes, read_mask, read_seeds, write_mask
from gesturetorch.evaluation import iou
from tests.web.client import read_outputs

STROKE = (50.5, 30), (50.5, 60)
MARKUP_NAME = "sub/<b>c&amp;手.bmp"


def load_seeds(store):
    return read_seeds(store.seeds / "a.png")


def write_automatic_masks(store, mask):
    for name in ("a.png", "b.png", MARKUP_NAME.replace(".bmp", ".png")):
        write_mask(store.masks / name, mask, {"kind": "mask"})


def test_strokes_undo_box_and_restart(open_tab, store, truth):
    tab = open_tab()
    assert not tab.is_dimmed(100, 45)
    tab.drag_mouse(*STROKE)
    assert (tab.is_dimmed(70, 45), tab.is_dimmed(100, 45)) == (False, True)
    assert iou(read_mask(store.masks / "a.png").mask, truth) > 0.95
    assert load_seeds(store)[45].nonzero().float().mean() == 50
    tab.wait_for_text("#status", "Saved")
    assert tab.page.inner_text("#tally") == "0 of 3 done"

    tab.press_keys("b")
    tab.drag_mouse((70, 45))
    assert (load_seeds(store)[45, 70], tab.is_dimmed(70, 45)) == (2, True)
    tab.press_keys("z")
    assert (load_seeds(store)[45, 70], tab.is_dimmed(70, 45)) == (0, False)
    tab.press_keys("Control+Shift+z")
    tab.drag_mouse((40, 45), button="right")
    assert load_seeds(store)[45, [40, 70]].tolist() == [1, 2]

    tab.press_keys("r")
    tab.drag_mouse((85, 75), (-3, 15))
    assert read_boxes(store.boxes) == {"a.bmp": (0, 15, 85, 75)}
    tab.press_keys("Enter")
    tab = open_tab()
    assert (tab.page.title(), tab.page.inner_text("#tally")) == ("b.png", "1 of 3 done")
    tab.press_keys("ArrowLeft")
    assert (tab.is_dimmed(60, 30), tab.is_dimmed(100, 45)) == (False, True)
    tab.click_button("#removeBox")
    assert read_boxes(store.boxes) == {}
    tab.click_button("#nextUnfinished")
    assert tab.page.title() == "b.png"


def test_zoom_pan_and_brush_size_determine_the_painted_pixels(open_tab, store):
    tab = open_tab()
    tab.press_keys("]", "]", "]")
    tab.drag_mouse((60, 45))
    wide_count = load_seeds(store).count_nonzero()
    tab.press_keys("z", "[", "[", "[", "+", "p")
    tab.drag_mouse((60, 45), (75, 45))
    tab.press_keys("f")
    tab.drag_mouse((60, 45))
    painted = load_seeds(store).nonzero().float()
    assert (painted.mean(0) + 0.5).tolist() == pytest.approx([45, 60 - 15 / 1.5], abs=0.6)
    assert len(painted) < wide_count / 4


def test_fine_brush_is_local_and_exact_brush_changes_only_painted_pixels(open_tab, store, truth):
    start = truth.clone()
    start[:, 45:] = False
    write_automatic_masks(store, start)
    tab = open_tab()

    def draw_and_get_added_pixels():
        tab.drag_mouse((56, 45), (65, 45))
        added, painted = read_mask(store.masks / "a.png").mask ^ start, load_seeds(store).bool()
        tab.press_keys("z")
        return added, painted

    assert draw_and_get_added_pixels()[0].sum() > 500
    tab.press_keys("e")
    assert torch.equal(*draw_and_get_added_pixels())
    tab.press_keys("e", *"[[[[[[")
    added, painted = draw_and_get_added_pixels()
    assert painted.sum() < added.sum() == added[41:49, 52:69].sum()


def test_double_click_accepts_one_photo(open_tab, store, truth):
    write_automatic_masks(store, truth)
    tab = open_tab()
    tab.page.dblclick("#accept")
    tab.wait_until_idle()
    assert tab.get_row_statuses() == ["accepted", "pending", "pending"]
    # The second click of a slow double click arrives after the next photo has loaded.
    tab.page.dispatch_event("#accept", "click", {"detail": 2})
    tab.wait_until_idle()
    assert tab.get_row_statuses() == ["accepted", "pending", "pending"]


def test_empty_and_damaged_photos_lead_to_the_finished_state(open_tab, store):
    (store.photo_directory / "b.png").write_text("not an image")
    tab = open_tab()
    tab.press_keys("Enter")
    tab.wait_for_text("#notice", "The mask is empty")
    assert (tab.page.title(), read_outputs(store)) == ("a.bmp", {})
    tab.click_button("#acceptEmpty")
    tab.wait_for_text("#error", "b.png")
    tab.click_button("#skip")
    assert tab.page.is_hidden("#error")
    assert tab.page.text_content("#name") == MARKUP_NAME
    assert tab.page.locator("#rows button").last.text_content() == MARKUP_NAME
    tab.drag_mouse(*STROKE)
    assert tab.page.is_hidden("#complete")
    tab.press_keys("Enter")
    assert tab.get_row_statuses() == ["empty", "skipped", "accepted"]
    summary = f"1 accepted, 1 accepted as empty, 1 skipped. The masks are in {store.masks}"
    assert tab.page.inner_text("#complete") == f"All photos are done: {summary}"


def test_one_click_drops_or_keeps_a_hand(open_tab, start_server, store, hand_masks):
    tab = open_tab(start_server(detect_hands=True))
    assert (tab.is_dimmed(30, 45), tab.is_dimmed(90, 45)) == (False, False)
    tab.click_button("#hands button:first-child")
    assert (tab.is_dimmed(30, 45), tab.is_dimmed(90, 45)) == (True, False)
    assert torch.equal(read_mask(store.masks / "a.png").mask, hand_masks[1])
    tab.click_button("#hands button[aria-pressed=false]")
    assert torch.equal(read_mask(store.masks / "a.png").mask, hand_masks.any(0))
    tab.press_keys("d", "h")
    tab.wait_for_text("#notice", "No hand found")
    assert tab.page.locator("#hands button").count() == 0


def test_stale_tab_is_refused_and_refreshed(open_tab, start_server, store):
    server = start_server()
    first, second = open_tab(server), open_tab(server)
    first.drag_mouse(*STROKE)
    first.press_keys("Enter")
    before = read_outputs(store)
    second.wait_for_text("#status", "Changed elsewhere")
    # The queued Clear was also meant for the outdated photo.
    server.responsive.clear()
    second.page.keyboard.press("z")
    second.page.keyboard.press("c")
    server.responsive.set()
    second.wait_until_idle()
    second.wait_for_text("#notice", "changed in another tab")
    assert read_outputs(store) == before
    assert (second.is_dimmed(70, 45), second.is_dimmed(100, 45)) == (False, True)
    assert second.get_row_statuses()[0] == "accepted"


def test_unsaved_state_survives_a_reload_and_is_retried(open_tab, store):
    tab = open_tab()
    store.masks.parent.touch()
    tab.drag_mouse(*STROKE)
    tab.page.reload()
    tab.wait_until_idle()
    tab.wait_for_text("#status", "Not saved")
    tab.press_keys("Enter")
    tab.click_button("#retry")
    tab.wait_for_text("#save-error", "a.bmp is not saved")
    assert (tab.page.title(), tab.page.inner_text("#tally")) == ("a.bmp", "0 of 3 done")
    store.masks.parent.unlink()
    tab.wait_for_text("#status", "Saved")
    assert tab.page.is_hidden("#save-error")
    assert tab.get_row_statuses()[0] == "accepted"


def test_accept_without_a_connection_stays_and_is_retried(open_tab, store):
    tab = open_tab()
    tab.drag_mouse(*STROKE)
    tab.page.context.set_offline(True)
    tab.page.keyboard.press("Enter")
    tab.wait_for_text("#offline", "your last action is not saved yet")
    assert (tab.page.title(), tab.page.inner_text("#status")) == ("a.bmp", "Not saved")
    assert store.get_status("a.bmp") == "draft"
    tab.page.context.set_offline(False)
    tab.wait_until_idle()
    assert (tab.page.title(), store.get_status("a.bmp")) == ("b.png", "accepted")
    tab.page.wait_for_selector("#offline", state="hidden")


def test_edit_whose_response_is_lost_is_applied_once(open_tab, start_server, store):
    server = start_server()
    tab = open_tab(server)
    server.truncate_count = 1
    tab.drag_mouse(*STROKE)
    assert (server.truncate_count, tab.page.is_hidden("#notice")) == (0, True)
    assert tab.is_dimmed(100, 45)
    tab.press_keys("z")
    assert not read_outputs(store)


def test_hung_or_stopped_server_is_reported_without_an_action(open_tab, start_server):
    server = start_server()
    tab = open_tab(server)
    server.responsive.clear()
    tab.wait_for_text("#offline", "does not respond")
    server.responsive.set()
    tab.page.wait_for_selector("#offline", state="hidden")
    server.stop()
    tab.wait_for_text("#offline", "does not respond")
    assert tab.page.inner_text("#status") == "Offline"


def test_pinch_zooms_and_one_finger_paints(open_tab, store):
    tab = open_tab(touch=True)
    protocol = tab.page.context.new_cdp_session(tab.page)

    def send_touch(event_type, points):
        positions = {index: tab.to_screen(*point) for index, point in points.items()}
        touches = [{"id": index, "x": x, "y": y} for index, (x, y) in positions.items()]
        protocol.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touches})

    zoom = int(tab.page.inner_text("#zoom")[:-1])
    send_touch("touchStart", {0: (48, 45)})
    send_touch("touchMove", {0: (40, 45)})
    send_touch("touchStart", {0: (40, 45), 1: (80, 45)})
    send_touch("touchMove", {0: (20, 45), 1: (100, 45)})
    send_touch("touchEnd", {1: (100, 45)})
    send_touch("touchMove", {0: (20, 60)})
    send_touch("touchEnd", {})
    tab.wait_for_text("#zoom", f"{2 * zoom}%")
    tab.wait_until_idle()
    assert not read_outputs(store)

    send_touch("touchStart", {0: (40, 30)})
    send_touch("touchMove", {0: (40, 60)})
    send_touch("touchEnd", {})
    tab.wait_for_text("#status", "Saved")
    center = load_seeds(store).nonzero().float().mean(0) + 0.5
    assert center.tolist() == pytest.approx([45, 50], abs=0.6)


def test_keyboard_hint_and_links(open_tab):
    tab = open_tab()
    page = tab.page
    assert page.inner_text("#hint span").startswith("Paint a stroke")
    page.dispatch_event("body", "keydown", {"key": "к", "code": "KeyR"})
    assert page.inner_text("#hint span").startswith("Drag a box")
    page.dispatch_event("body", "keydown", {"key": "ъ", "code": "BracketRight"})
    assert page.input_value("#size") == "15"
    page.focus("#size")
    tab.press_keys("ArrowRight")
    assert (page.input_value("#size"), page.title()) == ("16", "a.bmp")
    page.evaluate("location.hash = '#2'")
    tab.wait_for_text("#name", "b.png")
    page.click("#help")
    assert page.is_visible("#keys")
    page.click("#closeHelp")
    assert page.is_hidden("#keys")


def test_controls_and_the_end_of_a_long_name_fit_at_every_width(open_tab, store):
    (store.photo_directory / "a.bmp").rename(store.photo_directory / f"{'a' * 200}-0042.bmp")
    page = open_tab().page
    script = """selector => [...document.querySelectorAll(selector)].filter((element) => {
        const { left, right, bottom } = element.getBoundingClientRect();
        const limit = element.parentElement.getBoundingClientRect().right + 1;
        return left < 0 || right > Math.min(innerWidth, limit) || bottom > innerHeight;
    }).map((element) => element.outerHTML)"""
    selector = "header button, nav button, footer button, #details > *, .file-name span"
    for width in (320, 600, 730, 1280):
        page.set_viewport_size({"width": width, "height": 640})
        assert page.evaluate(script, selector) == []
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("#stage").bounding_box()["height"] > 320


def test_12_megapixel_mask_is_saved_at_full_size(open_tab, store, truth):
    size = 4000, 3000
    Image.open(store.photo_directory / "a.bmp").resize(size, 0).save(
        store.photo_directory / "0.jpg"
    )
    tab = open_tab()
    tab.size = size
    tab.drag_mouse((1700, 1000), (1700, 2000))
    large = torch.nn.functional.interpolate(truth[None, None].byte(), (3000, 4000))[0, 0].bool()
    assert iou(read_mask(store.masks / "0.png", (3000, 4000)).mask, large) > 0.99
    with tab.page.expect_response("**/photos/0/full.jpg"):
        tab.press_keys(*"+++++")
