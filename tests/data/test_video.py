import struct
import sys
import time

import pytest
import torch

from gesturetorch.data.video import Video, VideoWriter
from tests.videos import numbered_frames, plug_in_camera, write_video


def read(source):
    with Video(source) as video:
        return list(video)


def number_of(image):
    return round(image[0].float().mean().item() / 8)


@pytest.mark.parametrize("name", ["a b 手.mp4", "a.AVI", "a.mkv", "a.mov"])
def test_frames_come_back_in_order_as_rgb_with_their_times(tmp_path, name):
    frames = read(write_video(tmp_path / name, numbered_frames(12), rate=20))
    assert [number_of(f.image) for f in frames] == [f.number for f in frames] == list(range(12))
    assert [f.time for f in frames] == pytest.approx([n / 20 for n in range(12)])
    assert frames[-1].image[2].max() < 10
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_phones_rotation_is_applied(tmp_path):
    frames = torch.zeros(3, 3, 32, 48, dtype=torch.uint8)
    frames[..., :16, :16] = 255
    path = write_video(tmp_path / "a.mp4", frames)
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44  # The track's display matrix, here a quarter turn.
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -(1 << 16), 0)
    path.write_bytes(content)
    assert torch.equal(read(path)[0].image > 128, frames[0].rot90(-1, (1, 2)) > 128)


def test_unreadable_files_are_named(tmp_path, capfd):
    whole = write_video(tmp_path / "whole.avi", numbered_frames(30)).read_bytes()
    for name, content in [("text.mp4", b"hello"), ("empty.mp4", b""), ("cut.avi", whole[:7500])]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=f"{name} is .*damaged"):
            read(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "gone.mp4")
    assert not capfd.readouterr().out


def test_a_missing_camera_and_a_missing_opencv_are_explained(monkeypatch):
    plug_in_camera(monkeypatch, None)
    with pytest.raises(OSError, match="camera 0 cannot be opened"):
        Video(0)
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(OSError, match=r"gesturetorch\[video\]"):
        Video(0)


def test_a_slow_loop_gets_the_cameras_newest_frame(tmp_path, monkeypatch):
    opened = plug_in_camera(monkeypatch, write_video(tmp_path / "a.avi", numbered_frames(30)))
    with Video(0) as video:
        frames = iter(video)
        next(frames)
        while opened[0].isOpened():
            time.sleep(0.01)
        assert number_of(next(frames).image) == 29
        with pytest.raises(OSError, match="unplugged"):
            next(frames)


def test_dropped_frames_are_filled_in_and_a_discarded_video_leaves_nothing(tmp_path):
    with VideoWriter(tmp_path / "a.avi", 10) as kept, VideoWriter(tmp_path / "b.avi", 10) as other:
        for frame, moment in zip(numbered_frames(3), (0, 0.1, 0.4), strict=True):
            kept.write(frame, moment)
            other.write(frame)
        other.discard()
    assert [number_of(f.image) for f in read(tmp_path / "a.avi")] == [0, 1, 2, 2, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["a.avi"]
