import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import cv2
import pytest
import torch

from gesturetorch.cli.window import annotated
from gesturetorch.data.video import Video
from gesturetorch.tracking import PostureReader, Reading
from tests.videos import STORY, clip, plug_in_camera, posture_model, write_video


@pytest.fixture
def story(tmp_path):
    return write_video(tmp_path / "story.mp4", clip(STORY).frames)


@pytest.fixture
def model(tmp_path):
    posture_model().save(tmp_path / "m.safetensors")


def frames_in(path):
    with Video(path) as video:
        return [frame.image for frame in video]


def test_track_writes_a_row_a_frame_a_video_and_events(cli, story, model, read_table):
    run = cli("track story.mp4 --model m.safetensors --out t.csv --render r.mp4 --events")
    assert run.status == 0
    rows = read_table("t.csv")
    assert ",".join(rows[0]) == "frame,time,hand,x0,y0,x1,y1,state,label,score"
    assert [int(row["frame"]) for row in rows] == list(range(90))
    assert list(rows[3].values()) == ["3", "0.1", *[""] * 8]
    assert (rows[30]["hand"], rows[30]["label"], rows[60]["label"]) == ("0", "hand_open", "2")
    events = [json.loads(line) for line in run.out.splitlines()]
    assert [e["label"] for e in events if e["kind"] == "begin"] == ["hand_open", "2"]
    rendered, source = frames_in("r.mp4"), frames_in(story)
    changes = [(rendered[n].float() - source[n]).abs().mean() for n in (3, 30)]
    assert len(rendered) == 90
    assert changes[1] > 3 * changes[0]


def test_track_prints_the_table_and_adds_rows_for_more_hands(cli, tmp_path):
    write_video(tmp_path / "two.mp4", clip("5", frames=12, second_hand="5", sway=0.4).frames)
    lines = cli("track two.mp4 --max-hands 2").out.splitlines()
    assert [line.split(",")[2] for line in lines if line.startswith("11,")] == ["0", "1"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("track gone.mp4 --out t.csv", "gone.mp4: No such file"),
        ("track 1 --out t.csv", "camera 1 cannot be opened"),
        ("track story.mp4 --events", "needs a --model"),
        ("track story.mp4 --render story.mp4", "would be overwritten"),
        ("track story.mp4 --render r.txt --out t.csv", "must end in one of .mp4"),
        ("track story.mp4 --out r.mp4", "use --render"),
        ("record ../up --out .", "cannot be the name of a folder"),
        ("record one --out clips", "camera 0 cannot be opened"),
    ],
)
def test_faults_are_named_and_write_nothing(cli, story, monkeypatch, line, words):
    plug_in_camera(monkeypatch, None)
    run = cli(line)
    assert (run.status, words in run.err) == (2, True)
    assert list(story.parent.iterdir()) == [story]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_missing_display_is_explained(cli, story, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    run = cli("track story.mp4 --show")
    assert (run.status, "--no-show" in run.err) == (2, True)


def test_ctrl_c_leaves_a_valid_table_and_video(cli, story, monkeypatch, read_table):
    update = PostureReader.update

    def interrupted(reader, image, time):
        if round(time * 30) == 20:
            signal.raise_signal(signal.SIGINT)
        return update(reader, image, time)

    monkeypatch.setattr(PostureReader, "update", interrupted)
    assert cli("track story.mp4 --out t.csv --render r.mp4").status == 1
    assert len(read_table("t.csv")) == len(frames_in("r.mp4")) == 21


def test_an_unplugged_camera_keeps_what_it_gave(cli, story, monkeypatch, read_table):
    plug_in_camera(monkeypatch, story)
    run = cli("track 0 --no-show --out t.csv")
    assert (run.status, "unplugged" in run.err) == (1, True)
    assert any(row["x0"] for row in read_table("t.csv"))


def test_record_saves_unmirrored_takes_and_refuses_one_without_a_hand(cli, story, tmp_path):
    (tmp_path / "clips/open").mkdir(parents=True)
    (tmp_path / "clips/open/take-001.mp4").write_bytes(b"earlier")
    run = cli("record open --out clips --camera story.mp4 --seconds 0.5 --countdown 0.45")
    assert (run.status, "take 3 of 3: no hand" in run.err) == (1, True)
    takes = sorted((tmp_path / "clips/open").iterdir())
    assert [take.name for take in takes] == ["take-001.mp4", "take-002.mp4", "take-003.mp4"]
    assert takes[0].read_bytes() == b"earlier"
    frames = frames_in(takes[1])
    assert len(frames) == 15
    assert (frames[0].float() - frames_in(story)[15]).abs().mean() < 4


def test_the_mirrored_preview_moves_the_box_with_the_picture():
    image = torch.zeros(3, 100, 200, dtype=torch.uint8)
    image[2, 40:70, 30:50] = 255
    hand = Reading(0, (30, 40, 50, 70), "steady", None, None)
    canvas = annotated(image, [hand], torch.ones(1, 64, 64, dtype=torch.bool), "", mirror=True)
    assert canvas[55, 160].tolist() == [0, 0, 255]
    assert canvas[55, :, 1].nonzero()[0].tolist() == [150, 169]
    assert canvas[-20:, :20].min() == 255


@pytest.fixture
def display():
    if not (shutil.which("Xvfb") and "GUI:" in cv2.getBuildInformation()):
        pytest.skip("needs Xvfb")
    if cv2.getBuildInformation().split("GUI:")[1].split()[0] == "NONE":
        pytest.skip("needs an OpenCV with windows")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


def test_the_window_shows_the_tracked_box(story, display, tmp_path):
    program = """
import sys
from PIL import ImageGrab
from gesturetorch.cli import main, window
show, calls = window.Window.show, iter(range(40))
def photographed(self, canvas, seconds):
    if next(calls) < 39:
        return show(self, canvas, seconds)
    for _ in range(200):  # The server may take a while to paint.
        show(self, canvas, 0.05)
        screen = ImageGrab.grab()
        if {(60, 220, 90), (255, 190, 40)} & {c for _, c in screen.getcolors(1 << 24)}:
            break
    screen.save("screen.png")
    return False
window.Window.show = photographed
main(sys.argv[1:])
"""
    command = [sys.executable, "-c", program, "track", "story.mp4", "--show", "--out", "t.csv"]
    environment = os.environ | {"DISPLAY": display}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "stopped after 40 frames" in done.stderr
    screen = cv2.imread(str(tmp_path / "screen.png"))[..., ::-1]
    assert sum((screen == c).all(2).sum() for c in ((60, 220, 90), (255, 190, 40))) > 150


def test_the_paper_preset_trains_predicts_and_evaluates_on_clips(cli, tmp_path, read_table):
    for seed, label in enumerate(["hand_open", "1"] * 3):
        frames = clip(label, seed, frames=8, colour_cast=0.0, exposure=1.0, sleeve=True).frames
        write_video(tmp_path / ("test" if seed > 3 else "train") / label / f"{seed}.mp4", frames)
    (tmp_path / "train/1/broken.mp4").write_bytes(b"no video")
    run = cli("train train --out m.safetensors --preset paper")
    assert (run.status, "broken.mp4" in run.err, "(4 of 4)" in run.out) == (1, True, True)
    assert cli("predict m.safetensors test --out p.csv --workers 0").status == 0
    named = {row["file"]: row["label"] for row in read_table("p.csv")}
    assert named == {"1/5.mp4": "1", "hand_open/4.mp4": "hand_open"}
    assert "(2 of 2)" in cli("evaluate m.safetensors test --out review --workers 0").out
    assert (tmp_path / "review/worst.png").exists()


def test_the_slides_example_presses_one_key_for_each_held_posture(
    story, model, monkeypatch, capsys
):
    line = "slides m.safetensors story.mp4 --next hand_open --previous 2 --dry-run"
    monkeypatch.chdir(story.parent)
    monkeypatch.setattr(sys, "argv", line.split())
    runpy.run_path(str(Path(__file__).parents[2] / "examples/slides.py"), run_name="__main__")
    assert capsys.readouterr().out.split() == ["page_down", "page_up"]
