from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gesturetorch as gt
from gesturetorch.data import read_mask
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.segmentation.interactive import METHODS
from gesturetorch.segmentation.strokes import draw_stroke
from tests.real_photos import load_photos
from tests.scenes import disc_scene, disc_seeds, iou


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_object(method):
    image, truth, _ = disc_scene()
    editor = gt.InteractiveSegmenter(image, method)
    assert not editor.mask.any()
    seeds = disc_seeds()
    seeds[-5, 10:-10] = 2
    assert iou(editor.add_seeds(seeds), truth) > 0.9


def test_strokes_of_one_kind_and_a_box():
    image, truth, box = disc_scene()
    assert iou(gt.InteractiveSegmenter(image).add_dot(54, 45), truth) > 0.99
    stroke = [(5, 5), (115, 5)]
    assert iou(gt.InteractiveSegmenter(image).add_stroke(stroke, foreground=False), truth) > 0.99
    editor = gt.InteractiveSegmenter(image)
    assert iou(editor.set_box(box), truth) > 0.99
    assert editor.box == (14, 9, 96, 81)
    assert not editor.set_box(None).any()


edits = st.one_of(
    st.tuples(st.integers(-5, 85), st.integers(-5, 65), st.booleans(), st.sampled_from([1, 8, 40])),
    st.sampled_from([None, [10, 5, 60, 50], [40, 30, 80, 60]]),
)


@settings(max_examples=25)
@given(st.lists(edits, min_size=1, max_size=6), st.sampled_from([None, "hand"]))
def test_edits_obey_the_seeds_and_undo_and_redo_are_exact(edits, start):
    image = synthetic_hands(1, size=(60, 80)).images[0]
    editor = gt.InteractiveSegmenter(image, start=start)

    def state():
        return editor.mask.tolist(), editor.seeds.tolist(), editor.box

    states = [state()]
    for edit in edits:
        mask = editor.add_dot(*edit) if isinstance(edit, tuple) else editor.set_box(edit)
        seeds = editor.seeds
        assert torch.equal(mask[seeds > 0], seeds[seeds > 0] == 1)
        if editor.box:
            inside = gt.ops.box_masks(torch.tensor([editor.box]), (60, 80))[0]
            assert not (mask & ~inside & (seeds != 1)).any()
        states.append(state())
    for wanted in [*states[-2::-1], states[0]]:
        editor.undo()
        assert state() == wanted
    assert not editor.can_undo
    for wanted in [*states[1:], states[-1]]:
        editor.redo()
        assert state() == wanted
    assert not editor.can_redo


def test_an_undone_edit_leaves_no_trace():
    image = synthetic_hands(1).images[0]
    plain, detoured = gt.InteractiveSegmenter(image), gt.InteractiveSegmenter(image)
    plain.add_dot(64, 70), detoured.add_dot(64, 70)
    detoured.add_dot(10, 10, width=20), detoured.undo()
    assert torch.equal(plain.add_dot(100, 30, False), detoured.add_dot(100, 30, False))
    assert not detoured.can_redo


def test_hand_start_is_the_mask_of_segment_hands():
    image = load_photos()["subhi-00215"][0]
    mask = gt.InteractiveSegmenter(image, start="hand").mask
    assert mask.any()
    assert torch.equal(mask, gt.segment_hands(image))


def test_one_stroke_takes_a_face_out_of_a_skin_mask():
    hands = synthetic_hands(6, size=(180, 240), options=SceneOptions(face=True, clutter=0))
    # Color-based masks of these six images, stacked vertically. Each includes the face.
    starts = read_mask(Path(__file__).with_name("hand-and-face-masks.png")).mask.view(6, 180, 240)
    before, after = [], []
    for image, truth, start in zip(hands.images, hands.masks, starts, strict=True):
        editor = gt.InteractiveSegmenter(image, start=start)
        before.append(iou(editor.mask, truth))
        x0, y0, x1, y1 = gt.ops.mask_boxes(gt.ops.largest_component((editor.mask & ~truth)[None]))[
            0
        ]
        middle = (x0 + x1) / 2
        stroke = [(middle, 0.7 * y0 + 0.3 * y1), (middle, 0.3 * y0 + 0.7 * y1)]
        after.append(iou(editor.add_stroke(stroke, foreground=False), truth))
        parts = gt.ops.component_areas(gt.ops.connected_components(editor.mask))
        assert parts[editor.mask].min() > 30
    # The neck may stay, and need a second stroke.
    assert max(before) < 0.6
    assert min(after) > 0.8
    assert sum(overlap > 0.95 for overlap in after) >= 4


@pytest.mark.parametrize("size", [(90, 120), (901, 1201)])
def test_a_correction_leaves_the_rest_of_a_saved_mask_alone(size):
    image, truth, _ = disc_scene(size)
    y, x = size[0] // 2, size[1] // 2
    saved = truth.clone()
    saved[y - 5 : y + 5, x - 5 : x + 5] = False
    saved[2:5, 100:110] = True
    editor = gt.InteractiveSegmenter(image, start=saved, seeds=disc_seeds(size, foreground=False))
    assert torch.equal(editor.mask, saved)
    assert torch.equal(editor.add_dot(x, y, width=4), saved | truth)


@pytest.mark.parametrize("wrong", ["empty", "corner"])
def test_a_box_replaces_a_useless_start(wrong):
    image, truth, box = disc_scene()
    start = torch.zeros_like(truth)
    start[:9, :9] = wrong == "corner"
    editor = gt.InteractiveSegmenter(image, start=start)
    assert iou(editor.set_box(box), truth) > 0.99
    assert torch.equal(editor.set_box(None), start)
    assert iou(editor.add_dot(54, 45), truth | start) > 0.9


@pytest.mark.parametrize("size", [(90, 120), (901, 1201)])
@pytest.mark.parametrize("foreground", [True, False])
def test_max_distance_limits_the_changed_region(size, foreground):
    image, truth, _ = disc_scene(size)
    y, x = size[0] // 2, size[1] // 2
    start = truth.clone()
    if foreground:
        start[:, x - 15 :] = False
    else:
        y = size[0] // 10
        start[: 2 * y] = True
    points = [(x - 4, y), (x + 4, y)]
    painted, nearby = (draw_stroke(size, points, True, width).bool() for width in (2, 8))
    editor = gt.InteractiveSegmenter(image, start=start)

    def get_changed_pixels(max_distance):
        changed = editor.add_stroke(points, foreground, 2, max_distance) ^ start
        assert torch.equal(editor.seeds.bool(), painted)
        assert torch.equal(editor.undo(), start)
        return changed

    unlimited = get_changed_pixels(None)
    assert (unlimited & ~nearby).any()
    assert torch.equal(get_changed_pixels(3), unlimited & nearby)
    assert torch.equal(get_changed_pixels(0), painted)


def test_exact_stroke_survives_later_edits():
    image, truth, _ = disc_scene()
    editor = gt.InteractiveSegmenter(image)
    before = editor.add_dot(54, 45)
    erased = before & ~editor.add_dot(40, 45, foreground=False, width=3, max_distance=0)
    mask = editor.add_dot(70, 45)
    assert erased.sum() == 9
    assert not (mask & erased).any()
    assert iou(mask, truth) > 0.99


def test_reset_is_one_undoable_edit():
    image, truth, box = disc_scene()
    shifted = truth.roll(9, 1)
    editor = gt.InteractiveSegmenter(image, start=shifted)
    assert not editor.can_undo
    assert torch.equal(editor.reset(truth, disc_seeds(), box), truth)
    assert not editor.reset().any()
    assert (editor.box, bool(editor.seeds.any())) == (None, False)
    assert torch.equal(editor.undo(), truth)
    assert torch.equal(editor.seeds, disc_seeds())
    editor.undo()
    assert torch.equal(editor.set_box(None), shifted)


def test_results_are_the_callers_own():
    editor = gt.InteractiveSegmenter(disc_scene()[0])
    editor.add_dot(54, 45).zero_()
    editor.seeds.zero_()
    assert editor.mask.any()
    assert editor.seeds.any()


def test_brush_geometry():
    seeds = draw_stroke((20, 40), [(10, 10), (30, 10)], foreground=False, width=5)
    assert seeds[:, 20].tolist() == [0] * 8 + [2] * 5 + [0] * 7
    assert seeds[10].nonzero().flatten().tolist() == list(range(8, 33))
    assert draw_stroke((9, 9), [(4.5, 4.5)], True, width=0.1).any()
    assert not draw_stroke((9, 9), [(-1e9, 50), (1e9, 50)], True, width=8).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda image: gt.InteractiveSegmenter(image, "lasso"), "method"),
        (lambda image: gt.InteractiveSegmenter(image, start="face"), "start"),
        (lambda image: gt.InteractiveSegmenter(image[None]), "shape"),
        (lambda image: gt.InteractiveSegmenter(image).add_stroke([]), "points"),
        (lambda image: gt.InteractiveSegmenter(image).add_dot(1, 1, width=0), "width"),
        (lambda image: gt.InteractiveSegmenter(image).add_dot(1, 1, max_distance=-1), "max_dist"),
        (lambda image: gt.InteractiveSegmenter(image).set_box((5, 5, 2, 2)), "reversed"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.zeros(3, 8, 8))
