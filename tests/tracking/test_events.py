import pytest
from hypothesis import given
from hypothesis import strategies as st

import gesturetorch as gt
from gesturetorch.tracking import EventFilter, PostureReader, Reading
from gesturetorch.tracking.reader import locate
from tests.videos import STORY, clip, plug_in_camera, posture_model, write_video


def events_of(frames, **options):
    """A character a tenth of a second: a label, ``?`` for an unsure hand, or ``.`` for none."""
    postures, events = EventFilter(**options), []
    for tick, mark in enumerate(frames):
        hand = Reading(0, (0, 0, 1, 1), "steady", None if mark == "?" else mark, 1.0)
        events += postures.update([] if mark == "." else [hand], tick / 10)
    return [(e.label, e.kind, round(e.time * 10)) for e in events + postures.close()]


def test_a_posture_begins_after_the_hold_time_and_outlives_a_flicker():
    assert events_of("aa..aaaaa?baaa......") == [("a", "begin", 7), ("a", "end", 17)]


def test_the_cooldown_holds_back_the_same_posture_but_not_another():
    again = events_of("aaaa....aaaaaaaaaaaa", cooldown=1)
    assert [e[2] for e in again if e[1] == "begin"] == [3, 17]
    assert events_of("aaaabbbbb", cooldown=1)[1:3] == [("a", "end", 7), ("b", "begin", 7)]


@given(st.text("ab?.", max_size=60), st.floats(0, 0.4), st.floats(0, 1))
def test_every_begin_has_its_end(frames, hold, cooldown):
    events = events_of(frames, hold=hold, cooldown=cooldown)
    assert [e[1] for e in events] == ["begin", "end"] * (len(events) // 2)
    assert [e[0] for e in events[::2]] == [e[0] for e in events[1::2]]
    assert [e[2] for e in events] == sorted(e[2] for e in events)


def test_watch_tells_the_story_of_a_file(tmp_path):
    events = list(gt.watch(write_video(tmp_path / "a.mp4", clip(STORY).frames), posture_model()))
    told = [("hand_open", "begin"), ("hand_open", "end"), ("2", "begin"), ("2", "end")]
    assert [(e.label, e.kind) for e in events] == told
    assert [e.time for e in events] == pytest.approx([0.75, 1.6, 1.75, 2.5], abs=0.25)


def test_leaving_the_loop_frees_the_camera(tmp_path, monkeypatch):
    frames = clip([(None, 6), ("hand_open", 20)]).frames
    path = write_video(tmp_path / "a.mp4", [*frames, *[frames[-1]] * 600])
    model, opened = posture_model(), plug_in_camera(monkeypatch, path, rate=30)
    assert next(iter(gt.watch(0, model))).label == "hand_open"
    assert not opened[0].isOpened()


@pytest.mark.parametrize("seed", range(5))
def test_idle_video_gives_no_event(tmp_path, seed):
    frames = clip(None, seed, frames=90, face=True, clutter=0.8, bump_at=40).frames
    assert not list(gt.watch(write_video(tmp_path / "a.mp4", frames), posture_model()))


def test_a_still_face_gets_no_box_though_the_locator_has_never_seen_one():
    frames = clip(None, 5, frames=4, face=True).frames
    assert locate(posture_model(), frames[0]) is not None
    reader = PostureReader(posture_model())
    assert not any(reader.update(frame, n / 30) for n, frame in enumerate(frames))


def test_an_unsure_frame_has_a_score_but_no_label():
    reader = PostureReader(posture_model(), min_score=1.0)
    (hand,) = [reader.update(x, n / 30) for n, x in enumerate(clip("hand_open").frames)][-1]
    assert hand.label is None
    assert 0.6 < hand.score < 1


def test_the_locator_finds_a_fist_that_never_moves():
    frames, reader = clip("hand_closed", 7, sway=0.0).frames, PostureReader(posture_model())
    assert not any(PostureReader().update(frame, 0) for frame in frames[:3])
    (hand,) = [reader.update(frame, n / 30) for n, frame in enumerate(frames)][-1]
    assert hand.label == "hand_closed"


def test_bad_arguments_fail_before_the_camera_opens():
    with pytest.raises(ValueError, match="not trained"):
        gt.watch("unread.mp4", gt.GestureRecognizer())
    with pytest.raises(ValueError, match="hold"):
        gt.watch("unread.mp4", posture_model(), hold=-1)
