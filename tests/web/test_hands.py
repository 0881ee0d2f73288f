"""Find hand, ``--hand``, and keeping or dropping each hand."""

import pytest
import torch

from gesturetorch.data import read_boxes, read_mask, write_boxes, write_image
from gesturetorch.ops import mask_boxes
from gesturetorch.segmentation.hands import segment_hand_instances
from tests.real_photos import load_photos
from tests.web.client import STROKE, read_outputs

SECOND_HAND_BOX = [70, 20, 115, 75]


def get_kept_flags(state):
    return [hand["kept"] for hand in state["hands"]]


def test_photo_opens_with_its_hands_masked_and_unsaved(hand_masks, create_client, store):
    client = create_client(detect_hands=True)
    state = client.open_photo()
    assert [hand["box"] for hand in state["hands"]] == [[15, 25, 50, 70], [75, 30, 105, 65]]
    assert (get_kept_flags(state), state["status"]) == ([True, True], "pending")
    assert torch.equal(client.get_mask(), hand_masks.any(0))
    assert client.open_photo(1)["notice"] == "No hand found."
    assert not read_outputs(store)


def test_each_hand_is_dropped_and_kept_separately(hand_masks, create_client, store):
    client = create_client(detect_hands=True)
    assert get_kept_flags(client.edit_photo("keep", hand_index=0, kept=False)) == [False, True]
    assert torch.equal(read_mask(store.masks / "a.png").mask, hand_masks[1])
    assert get_kept_flags(client.edit_photo("undo")) == [True, True]
    client.edit_photo("redo")
    restarted = create_client(detect_hands=True)
    assert get_kept_flags(restarted.open_photo()) == [False, True]
    restarted.edit_photo("keep", hand_index=0, kept=True)
    assert torch.equal(restarted.get_mask(), hand_masks.any(0))


def test_dropping_a_hand_removes_its_additions_and_keeps_other_edits(hand_masks, create_client):
    client, brush = create_client(detect_hands=True), {"width": 3, "mode": "exact"}
    client.edit_photo("stroke", points=[[90, 40]], foreground=False, **brush)
    expected = client.get_mask() & hand_masks[1]
    client.edit_photo("stroke", points=[[30, 60], [30, 85]], foreground=True, **brush)
    client.edit_photo("keep", hand_index=0, kept=False)
    assert not torch.equal(expected, hand_masks[1])
    assert torch.equal(client.get_mask(), expected)


@pytest.mark.usefixtures("hand_masks")
def test_find_hand_without_a_hand_keeps_the_mask(client, store):
    client.edit_photo("stroke", 1, **STROKE)
    client.edit_photo("accept", 1)
    before = read_outputs(store)
    state = client.edit_photo("hand", 1)
    assert (state["notice"], state["empty"], state["status"]) == (
        "No hand found.",
        False,
        "accepted",
    )
    assert read_outputs(store) == before


@pytest.mark.parametrize("box", [SECOND_HAND_BOX, [30, 20, 115, 75]])
def test_find_hand_gives_the_hand_in_the_box(hand_masks, client, store, box):
    client.edit_photo("box", box=box)
    assert client.edit_photo("hand")["box"] == box
    assert torch.equal(client.get_mask(), hand_masks[1])
    assert read_boxes(store.boxes) == {"a.bmp": tuple(box)}
    client.edit_photo("keep", hand_index=0, kept=True)
    assert torch.equal(client.get_mask(), hand_masks.any(0))


def test_find_hand_gives_all_hands_that_the_box_encloses(hand_masks, client):
    client.edit_photo("box", box=[5, 5, 115, 85])
    client.edit_photo("hand")
    assert torch.equal(client.get_mask(), hand_masks.any(0))


@pytest.mark.usefixtures("hand_masks")
def test_find_hand_ignores_hands_outside_the_box(client):
    client.edit_photo("box", box=[55, 5, 70, 20])
    before = client.get_mask()
    assert client.edit_photo("hand")["notice"] == "No hand found in the box."
    assert torch.equal(client.get_mask(), before)


@pytest.mark.usefixtures("hand_masks")
def test_box_finds_a_hand_that_the_first_pass_misses(client, store):
    expected = torch.zeros(90, 120, dtype=torch.bool)
    expected[50:58, 80:88] = True
    write_image(store.photo_directory / "a.bmp", expected.float().expand(3, -1, -1))
    assert client.edit_photo("hand")["notice"] == "No hand found."
    client.edit_photo("box", box=[77, 47, 91, 61])
    assert get_kept_flags(client.edit_photo("hand")) == [True]
    assert torch.equal(client.get_mask(), expected)


@pytest.mark.usefixtures("hand_masks")
def test_box_inside_a_hand_gives_that_part_of_it(client):
    client.edit_photo("box", box=[20, 30, 35, 45])
    assert len(client.edit_photo("hand")["hands"]) == 2
    assert mask_boxes(client.get_mask()).tolist() == [20, 30, 35, 45]


def test_shipped_detector_gives_the_masks_of_segment_hands(create_client, store):
    left, right = (load_photos()[name][0] for name in ("subhi-00215", "ti1k-00098"))
    height = min(left.shape[1], right.shape[1])
    image = torch.cat([left[:, :height], right[:, :height]], 2)
    write_image(store.photo_directory / "a.bmp", image)
    (expected,) = segment_hand_instances([image])
    client = create_client(detect_hands=True)
    assert len(client.open_photo()["hands"]) == len(expected.masks) >= 2
    assert torch.equal(client.get_mask(), expected.mask)
    client.edit_photo("keep", hand_index=0, kept=False)
    assert torch.equal(client.get_mask(), expected.masks[1:].any(0))
    client.edit_photo("box", box=mask_boxes(expected.masks[0]).tolist())
    client.edit_photo("hand")
    assert torch.equal(client.get_mask(), expected.masks[0])


def test_saved_box_selects_the_initial_hand(hand_masks, create_client, store):
    write_boxes(store.boxes, {"a.bmp": SECOND_HAND_BOX})
    assert torch.equal(create_client(detect_hands=True).get_mask(), hand_masks[1])
