import math

import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import box_iou, nms

from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.ops.stacks import Stack
from gesturetorch.recognition import find_palms
from gesturetorch.recognition.algebra import evenly
from gesturetorch.recognition.discovery import most_consistent, skin_blobs, surest
from gesturetorch.recognition.photos import group_photos
from gesturetorch.recognition.windows import (
    around,
    mirrored,
    moves_between,
    overlap,
    strongest,
    zoomed,
)


def photos_of(images, boxes=None):
    ((photos, _),) = group_photos([Stack(images, boxes)])
    return photos


def test_crops_show_their_windows(device):
    generator = torch.Generator().manual_seed(0)
    images = torch.randint(256, (1, 3, 256, 256), generator=generator, dtype=torch.uint8).to(device)
    photos = photos_of(images, torch.tensor([[40, 90, 72, 122]], device=device))
    window = around(photos.boxes, 1.0)
    turned = window + torch.tensor([0, 0, 0, 0, math.pi / 2], device=device)
    crops = photos.crops(torch.stack([window, mirrored(window), turned], 1), 32)[0]
    patch = images[0, :, 90:122, 40:72] / 255
    expected = torch.stack([patch, patch.flip(2), patch.rot90(1, (1, 2))])
    torch.testing.assert_close(crops, expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("size", [16, 32, 64])
def test_large_windows_do_not_alias_or_leave_the_photo(size):
    images = torch.zeros(1, 3, 512, 512, dtype=torch.uint8)
    images[..., 1::2] = 200
    photos = photos_of(images)
    crop = photos.crops(zoomed(around(photos.frames[:, None]), 1.3), size)
    assert (crop * 255 - 100).abs().max() < 10


@pytest.mark.parametrize("window", [(0.45, 0.55, 0.4, 0.4, 0), (0.5, 0.45, -0.5, 0.32, 0.6)])
def test_the_move_to_a_goal_is_where_the_crop_shows_it(window):
    images = torch.zeros(1, 3, 128, 128, dtype=torch.uint8)
    images[..., 60:68, 72:80] = 255
    window, goal = torch.tensor([[window]]), torch.tensor([76 / 128, 0.5, 0.2, 0.2, 0])
    crop = photos_of(images).crops(window, 64)[0, 0, 0]
    centre = (crop > 0.5).nonzero().float().mean(0).flip(0)
    expected = [*((centre + 0.5) / 64 - 0.5).tolist(), math.log(0.5)]
    assert moves_between(window, goal).flatten().tolist() == pytest.approx(expected, abs=0.01)


def test_suppression_agrees_with_torchvision():
    generator = torch.Generator().manual_seed(0)
    corners, sides, scores = torch.rand(40, 4, generator=generator).split([2, 1, 1], 1)
    boxes = torch.cat([corners, corners + 0.3 + sides], 1)
    windows = around(boxes, 1.0)
    torch.testing.assert_close(overlap(windows[:, None], windows), box_iou(boxes, boxes))
    kept = nms(boxes, scores[:, 0], 0.4)
    found, _, _ = strongest(windows[None], scores.T, 40, 0.4)
    assert torch.equal(found[0], F.pad(windows[kept], (0, 0, 0, 40 - len(kept))))


@pytest.mark.parametrize(("turns", "direction"), [(0, (0, -1)), (1, (-1, 0)), (2, (0, 1))])
def test_the_palm_is_found_and_the_forearm_cut_off(device, turns, direction):
    rows, columns = torch.arange(96)[:, None], torch.arange(96)
    palm = (rows - 47.5) ** 2 + (columns - 47.5) ** 2 < 12**2
    fingers = (rows >= 18) & (rows < 45) & (columns >= 38) & (columns < 59) & (columns % 6 > 1)
    arm = (rows > 50) & ((columns - 47.5).abs() < 8)
    mask = (palm | fingers | arm).rot90(turns)
    found = find_palms(torch.stack([mask, torch.zeros_like(mask)]).to(device))
    assert (found.centres[0, 0] - 48).abs().max() < 3
    assert found.radii[:, 0].tolist() == pytest.approx([12, 0], abs=1.5)
    assert found.directions[0, 0].tolist() == pytest.approx(direction, abs=0.25)
    hand = found.hands[0, 0].cpu().rot90(-turns)
    assert hand[fingers].all()
    assert not hand[68:].any()
    assert not found.hands[1].any()


def test_skin_blobs_include_the_hand():
    scenes = synthetic_hands(
        8, size=(160, 200), options=SceneOptions(scale=(0.25, 0.35), face=True)
    )
    photos = photos_of(scenes.images, scenes.boxes)
    best = overlap(skin_blobs(photos), around(photos.boxes)[:, None]).amax(1)
    assert (best > 0.45).sum() >= 7


def test_the_consistent_candidate_beats_one_that_is_in_every_photo():
    generator = torch.Generator().manual_seed(0)
    targets, places = torch.arange(36) % 3, torch.arange(36) % 5 + 1
    rows = torch.randn(36, 6, 1, 64, generator=generator)
    face, *gestures = torch.randn(4, 64, generator=generator)
    rows[:, 0, 0] += 3 * face
    rows[range(36), places, 0] += torch.stack(gestures)[targets]
    assert torch.equal(most_consistent(rows, targets)[0], places)


def test_the_surest_are_taken_from_each_class():
    scores, targets = torch.tensor([9.0, 8, 7, 6, 1, 2]), torch.tensor([0, 0, 0, 0, 1, 1])
    assert surest(scores, targets, 0.5).tolist() == [True, True, False, False, False, True]


def test_a_subset_meets_labels_that_take_turns():
    chosen = evenly(1000, 100)
    assert (chosen.diff() > 0).all()
    assert (chosen % 10).bincount().min() >= 8
    assert evenly(3, 5).tolist() == [0, 1, 2]
