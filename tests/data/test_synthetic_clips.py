import pytest
import torch

from gesturetorch.data.synthetic import ClipOptions, SceneOptions, synthetic_clip


def clip(gesture="5", frames=12, seed=0, **pins):
    return synthetic_clip(gesture, frames, seed=seed, options=ClipOptions(**{"noise": 0} | pins))


@pytest.mark.parametrize(("frames", "size"), [(0, (8, 8)), (2, (1, 1)), (3, (90, 40))])
def test_any_length_and_size(frames, size):
    made = synthetic_clip("2", frames, size)
    assert (made.frames.shape, made.frames.dtype) == ((frames, 3, *size), torch.uint8)
    assert made.masks.shape == (frames, *size)
    assert made.boxes.shape == made.second_boxes.shape == (frames, 4)
    assert made.labels == ["2"] * frames


def test_a_frame_depends_on_the_seed_but_not_on_length_or_threads(monkeypatch):
    short = synthetic_clip("2", 4).frames
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(short, synthetic_clip("2", 9).frames[:4])
    assert not torch.equal(short, synthetic_clip("2", 4, seed=1).frames)


def test_without_sway_only_the_noise_moves():
    assert not clip(sway=0).frames.diff(dim=0).any()
    noisy = clip(sway=0, noise=0.02, exposure=0.7)
    assert not noisy.masks.diff(dim=0).any()
    assert noisy.frames.float().std(0).mean() == pytest.approx(0.02 * 255, rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_sway_is_smooth_and_stays_in_view(seed):
    boxes = clip(frames=50, seed=seed).boxes
    assert boxes[:, 0].max() - boxes[:, 0].min() > 12
    assert boxes.diff(dim=0).abs().max() <= 7
    assert (boxes[:, :2] > 0).all()
    assert (boxes[:, 2:] < torch.tensor([160, 120])).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_script_enters_changes_leaves_and_returns(seed):
    script = [(None, 3), ("5", 8), ("hand_closed", 10), (None, 3), ("5", 6)]
    made = clip(script, seed=seed, sway=0)
    assert made.labels == [label for label, count in script for _ in range(count)]
    present = [label is not None for label in made.labels]
    assert made.boxes.any(1).tolist() == made.masks.any((1, 2)).tolist() == present
    tops = made.boxes[:, 1]
    assert (tops[3:8].diff() < 0).all()
    assert tops[10] < tops[11] < tops[13] == tops[16]
    assert (tops[16:21].diff() > 0).all()
    assert torch.equal(made.frames[0], made.frames[22])
    assert torch.equal(made.frames[8], made.frames[-1])


def test_a_face_moves_and_is_no_hand():
    idle = clip(None, face=True)
    assert idle.labels == [None] * 12
    assert not idle.masks.any()
    assert 0.005 < (idle.frames[0] != idle.frames[6]).float().mean() < 0.4


def test_a_pen_hides_some_palm_and_changes_nothing_else():
    plain, pen = clip(), clip(pen=True)
    assert torch.equal(plain.boxes, pen.boxes)
    assert not (pen.masks & ~plain.masks).any()
    hidden = 1 - pen.masks.sum((1, 2)) / plain.masks.sum((1, 2))
    assert ((hidden > 0.02) & (hidden < 0.15)).all()


def test_a_bump_moves_wall_and_hand_together_for_good():
    made = clip(sway=0, bump_at=5, clutter=1)
    assert made.frames.diff(dim=0).any((1, 2, 3)).nonzero().flatten().tolist() == [4]
    dx, dy = (made.boxes[5] - made.boxes[4])[:2].tolist()
    assert (abs(dx), abs(dy)) == (7, 3)
    realigned = made.frames[4].roll((dy, dx), (1, 2)).int() - made.frames[5]
    assert realigned[:, 7:-7, 7:-7].abs().max() <= 8  # the vignette stays with the camera


def test_a_second_hand_stays_when_the_first_leaves():
    made = clip([("5", 8), (None, 2)], second_hand="2", sway=0)
    assert made.boxes[0, 2] <= made.second_boxes[0, 0]
    assert (made.second_boxes == made.second_boxes[0]).all()
    assert made.masks[-1].any()
    assert not made.boxes[-1].any()
    assert not clip().second_boxes.any()


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: clip("wave"), ValueError, "wave"),
        (lambda: clip(["hand_open"]), TypeError, "pairs"),
        (lambda: clip([("5", -1)]), ValueError, "frames"),
        (lambda: clip(second_hand=True), ValueError, "second_hand"),
        (lambda: clip(bump_at=-1), ValueError, "bump_at"),
        (lambda: clip(sway=-1), ValueError, "sway"),
        (lambda: synthetic_clip("5", options=SceneOptions()), TypeError, "ClipOptions"),
    ],
)
def test_bad_arguments_name_their_cause(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
