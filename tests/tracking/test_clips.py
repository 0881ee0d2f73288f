from copy import deepcopy

import pytest
import torch

import gesturetorch as gt
from gesturetorch.recognition.clip_training import ClipTraining
from gesturetorch.recognition.postures import PostureHead
from gesturetorch.tracking import PostureReader, predict_clip, train_on_clips
from gesturetorch.tracking.clips import sample_clip
from tests.videos import POSTURES, clip, posture_model


def pair(other, seed):
    """An open hand beside another."""
    return clip("5", seed, 8, second_hand=other, sway=0.3, clutter=0.0, sleeve=False).frames


def training_on(clips, targets, hands=1):
    model = gt.GestureRecognizer()
    samples = [sample_clip(model, frames, hands) for frames in clips]
    views = [sample.views for sample in samples]
    return ClipTraining(PostureHead(model.options), views, torch.tensor(targets), 2), samples


def test_training_finds_the_frames_that_show_the_label():
    scripts = [[("hand_closed", 12), (label, 9), ("hand_closed", 9)] for label in "2525"]
    training, samples = training_on([clip(s, n).frames for n, s in enumerate(scripts)], [0, 1] * 2)
    for sample, telling in zip(samples, training.telling, strict=True):
        numbers = [sample.frames[place][0] for place in telling]
        assert len(numbers) >= 4
        assert all(12 <= number <= 22 for number in numbers)


def test_postures_that_are_mirror_images_stay_apart():
    right = [clip("wrist_flexion", seed, frames=8).frames for seed in range(3)]
    training, _ = training_on(right + [frames.flip(-1) for frames in right], [0] * 3 + [1] * 3)
    assert training.fit() == [0] * 3 + [1] * 3


def test_the_second_hand_can_decide_the_label():
    clips = [pair(other, seed) for seed, other in enumerate("131313")]
    training, samples = training_on(clips, [0, 1] * 3, hands=2)
    assert min(sample.two_hand_share for sample in samples) > 0.5
    assert training.fit([sample.fingers for sample in samples]) == [0, 1] * 3


def test_two_hands_in_clips_without_a_label_leave_a_model_one_handed():
    clips = [clip(label, 3, frames=4).frames for label in "25"] + [pair("1", 0), pair("3", 1)]
    model = train_on_clips(clips, ["2", "5", None, None])
    assert model.postures.hands == 1
    assert not model.postures.counts_fingers


def test_a_two_handed_model_keeps_its_counts_and_names_live_frames(tmp_path):
    clips = [pair(other, seed) for seed, other in enumerate("1313")]
    train_on_clips(clips, [6, 8, 6, 8]).save(tmp_path / "m.safetensors")
    model, frames = gt.GestureRecognizer.load(tmp_path / "m.safetensors"), pair("3", 5)
    assert model.postures.counts_fingers
    assert predict_clip(model, frames).label == 8
    reader = PostureReader(model)
    readings = [reader.update(frame, number / 10) for number, frame in enumerate(frames)]
    assert readings[-1][0].label == 8


@pytest.mark.parametrize("pen", [False, True])
@pytest.mark.parametrize("label", POSTURES)
def test_a_new_clip_is_named_by_its_posture_and_not_by_its_rest(label, pen):
    made = clip([("hand_closed", 12), (label, 8)], seed=5, pen=pen)
    assert predict_clip(posture_model(), made.frames).label == label


def test_a_clip_without_a_hand_has_no_posture():
    assert predict_clip(posture_model(), clip(None, clutter=0.0).frames) is None
    assert predict_clip(posture_model(), torch.zeros(0, 3, 8, 8)) is None


@pytest.mark.parametrize("seed", range(6))
def test_a_face_alone_is_not_taken_for_a_fist(seed):
    assert predict_clip(posture_model(), clip(None, seed, face=True).frames) is None


def test_a_fist_that_never_moves_is_still_named():
    frames = clip("hand_closed", 7, frames=8, sway=0.0).frames
    assert predict_clip(posture_model(), frames).label == "hand_closed"


def test_one_posture_and_an_empty_room_are_enough():
    clips = [clip(label, seed, 8).frames for seed, label in enumerate(["5", "5", None])]
    model = train_on_clips(clips, ["stop", "stop", None])
    assert predict_clip(model, clip("5", 9, 8).frames).label == "stop"
    assert predict_clip(model, clips[2]) is None


def test_a_model_in_half_precision_names_clips():
    assert predict_clip(deepcopy(posture_model()).half(), clip("2", 5, 8).frames).label == "2"


def test_the_saved_model_names_clips_and_photos_as_before(tmp_path):
    frames, model = clip("2", 9).frames, posture_model()
    model.save(tmp_path / "m.safetensors")
    loaded = gt.GestureRecognizer.load(tmp_path / "m.safetensors")
    assert predict_clip(loaded, frames) == predict_clip(model, frames)
    assert loaded.predict(frames[0]).labels == ["2"]
    assert predict_clip(loaded, frames, min_score=1.0).label is None


def test_a_model_without_clip_training_names_clips_by_their_stills():
    model = deepcopy(posture_model())
    model.postures = PostureHead(model.options)
    assert predict_clip(model, clip("hand_open", 9, frames=6).frames).label == "hand_open"


def test_a_long_clip_is_sampled_evenly_in_flat_memory():
    frames = clip("5", frames=1).frames.expand(200, -1, -1, -1)
    numbers = [frame[0] for frame in sample_clip(gt.GestureRecognizer(), frames, 1).frames]
    assert numbers == list(range(0, 200, 8))


def test_a_label_whose_clips_show_no_hand_is_refused():
    clips = [clip("5", frames=3).frames, torch.zeros(3, 3, 24, 32)]
    with pytest.raises(ValueError, match="no hand was found in any clip of 'dark'"):
        train_on_clips(clips, ["open", "dark"])
    with pytest.raises(ValueError, match="1 labels for 2 clips"):
        train_on_clips(clips, ["open"])
