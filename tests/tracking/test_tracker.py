import pytest
import torch
import torch.nn.functional as F
from torchvision.ops import box_iou

import gesturetorch as gt
from gesturetorch.ops.devices import portable_kernels
from tests.videos import clip


def follow(frames, **options):
    tracker = gt.HandTracker(**options)
    return [tracker.update(frame) for frame in frames]


def overlaps(tracks, truth):
    return box_iou(torch.stack([t.boxes[0, 0].cpu() for t in tracks]), truth).diag().nan_to_num()


@pytest.mark.parametrize(
    "scene",
    [
        {"face": True},
        {"sleeve": False},
        {"skin_tone": 1.0, "exposure": 0.5},
        {"skin_tone": 0.0, "colour_cast": 1.0},
        {"skin_wall": True},
        {"clutter": 1.0, "bump_at": 18},
        {"pen": True},
        {"sway": 0.0},
    ],
    ids=str,
)
def test_a_hand_that_comes_in_is_boxed_without_its_arm(scene, device):
    made = clip([(None, 6), ("hand_open", 24)], seed=3, **scene)
    tracks = follow(made.frames.to(device))
    assert not any(t.hands for t in tracks[:6])
    assert overlaps(tracks, made.boxes)[12:].mean() > 0.62
    assert tracks[-1].hands[0].box.device.type == device.type


def test_the_box_keeps_up_with_a_moving_hand_in_every_frame():
    made = clip([(None, 6), ("hand_open", 30)], seed=3, sway=1.0)
    scores = overlaps(follow(made.frames), made.boxes)[14:]
    assert scores.min() > 0.6
    assert abs(scores[::2].mean() - scores[1::2].mean()) < 0.04


def test_a_hand_leaves_and_returns():
    made = clip([("2", 15), (None, 12), ("hand_closed", 18)], face=True)
    tracks = follow(made.frames)
    assert not any(t.hands for t in tracks[17:27])
    assert overlaps(tracks, made.boxes)[-8:].mean() > 0.6


def test_a_fist_that_stops_is_kept_and_becomes_steady():
    made = clip([(None, 5), ("hand_closed", 10)], face=True)
    tracks = follow([*made.frames, *[made.frames[-1]] * 150])
    assert "active" in {hand.state for t in tracks[:12] for hand in t.hands}
    assert tracks[-1].hands[0].state == "steady"
    assert overlaps(tracks[-1:], made.boxes[-1:]) > 0.6


def test_an_open_hand_is_found_in_the_first_frame():
    made = clip("hand_open", frames=1, clutter=0.0)
    assert overlaps(follow(made.frames), made.boxes) > 0.6


@pytest.mark.parametrize("seed", range(4))
def test_a_face_and_a_bumped_camera_are_no_hand(seed):
    made = clip(None, seed, frames=40, face=True, clutter=0.8, bump_at=20)
    assert not any(t.hands for t in follow(made.frames))


def test_two_hands_keep_their_numbers():
    made = clip("5", frames=30, second_hand="2", sway=0.4, clutter=0.0)
    owners = set()
    for number, tracks in list(enumerate(follow(made.frames, max_hands=2)))[16:]:
        truth = torch.stack([made.boxes[number], made.second_boxes[number]])
        best = box_iou(torch.stack([hand.box for hand in tracks.hands]), truth).max(1)
        assert best.values.min() > 0.5
        owners.add(tuple(best.indices.tolist()))
    assert owners in ({(0, 1)}, {(1, 0)})


def test_a_still_fist_is_followed_once_it_is_pointed_at():
    made = clip("hand_closed", frames=30, sway=0.0, face=True)
    tracker = gt.HandTracker()
    assert not any(tracker.update(frame).hands for frame in made.frames[:20])
    tracker.point_at(made.boxes[19])
    assert (
        overlaps([tracker.update(frame) for frame in made.frames[20:]], made.boxes[20:])[-1] > 0.6
    )


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_batch_of_streams_equals_each_alone(preset, device):
    streams = torch.stack([clip(label, n, 12).frames for n, label in enumerate(["2", None, "5"])])
    together = follow(streams.transpose(0, 1).to(device), preset=preset)
    assert together[-1].present.any()
    for index, stream in enumerate(streams):
        for both, alone in zip(together, follow(stream, preset=preset), strict=True):
            assert (both.boxes[index].cpu() - alone.boxes[0]).abs().max() <= 2 * both.boxes.is_cuda
            assert len(both.hands_of(index)) == len(alone.hands)
    with pytest.raises(ValueError, match="hands_of"):
        _ = together[0].hands


def test_floats_autocast_and_the_gpu_kernels_change_nothing():
    frames = clip("5", frames=6).frames
    with portable_kernels(), torch.autocast("cpu"):
        other = follow(frames / 255)[-1]
    assert other.present.all()
    assert torch.equal(other.molds, follow(frames)[-1].molds)


def test_boxes_are_in_the_pixels_of_a_large_frame_and_a_new_size_starts_afresh():
    made, tracker = clip("5", frames=6, clutter=0.0), gt.HandTracker()
    tracker.update(made.frames[0, :, :50])
    tracks = [tracker.update(frame) for frame in F.interpolate(made.frames, scale_factor=6)]
    assert overlaps(tracks, made.boxes * 6)[-1] > 0.6


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("shape", [(3, 0, 5), (3, 1, 1), (3, 2, 300), (0, 3, 8, 8)])
def test_tiny_and_empty_frames_show_no_hand(preset, shape):
    assert not follow([torch.zeros(shape)] * 3, preset=preset)[-1].present.any()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="movedim"):
        gt.HandTracker().update(torch.zeros(48, 64, 3))
    with pytest.raises(TypeError, match="from_numpy"):
        gt.HandTracker().update(torch.zeros(48, 64, 3).numpy())
    with pytest.raises(ValueError, match="0–1"):
        gt.HandTracker().update(torch.full((3, 8, 8), 200.0))
    with pytest.raises(ValueError, match="preset"):
        gt.HandTracker("fast")
    with pytest.raises(ValueError, match="update first"):
        gt.HandTracker().point_at([0, 0, 5, 5])


def blocks(*boxes):
    """A blue 160×120 frame with rectangles in a colour that Eq. 1 accepts."""
    frame = torch.tensor([40, 60, 160], dtype=torch.uint8)[:, None, None].repeat(1, 120, 160)
    for x0, y0, x1, y1 in boxes:
        frame[:, y0:y1, x0:x1] = torch.tensor([210, 150, 130], dtype=torch.uint8)[:, None, None]
    return frame


def test_paper_with_little_skin_takes_the_largest_region():
    (hand,) = follow([blocks((10, 10, 20, 20), (80, 40, 110, 90))], preset="paper")[0].hands
    assert hand.box.tolist() == [80, 40, 110, 90]
    assert hand.mold.shape == (64, 64)
    assert hand.mold.float().mean() > 0.95


def test_paper_with_much_skin_takes_what_moves_and_keeps_it_when_it_stops():
    door = (0, 0, 50, 120)
    frames = [blocks(door, (x, 40, x + 24, 80)) for x in (90, 90, 96, 102, 102, 102)]
    tracks = follow(frames, preset="paper")
    assert not tracks[1].hands
    assert [t.hands[0].box.tolist() for t in tracks[3:]] == [[102, 40, 126, 80]] * 3


@pytest.mark.parametrize(("rows", "state"), [(8, "steady"), (12, "active")])
def test_equation_2_counts_changed_pixels_over_the_earlier_skin(rows, state):
    # A notch of 20 columns changes 13% or 20% of the 1,200 pixels, and T_S is 15%.
    whole = blocks((60, 40, 90, 80))
    notched = blocks((60, 40, 70, 80), (60, 40 + rows, 90, 80))
    assert follow([whole, notched], preset="paper")[1].hands[0].state == state
