import re
import subprocess
import sys
from pathlib import Path

import pytest

from gesturetorch.cli import app, progress

PROGRAM = """
import sys
from gesturetorch.cli import main
try:
    main(sys.argv[1:])
finally:
    print(*sys.modules, file=sys.stderr)
"""


def modules_after(folder, line):
    command = [sys.executable, "-c", PROGRAM, *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return set(done.stderr.split())


@pytest.mark.parametrize("line", ["--help", "segment --help"])
def test_help_needs_no_torch(tmp_path, line):
    assert not modules_after(tmp_path, line) & {"torch", "numpy"}


def test_segment_loads_no_slow_library(tmp_path, photos):
    loaded = modules_after(tmp_path, "segment in --out out --overlays over --report r.csv")
    assert "torch" in loaded
    assert not loaded & {"cv2", "torchvision", "matplotlib", "kornia", "torch._dynamo", "ray"}


def test_without_a_terminal_progress_is_plain_lines_with_the_time_left(monkeypatch, capsys):
    clock = iter([0, 0, 1, 2, 11])
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.Meter() as meter:
        meter.update("segmenting", 0, 1000)
        meter.update("segmenting", 500, 1000, skipped=True)
        meter.update("segmenting", 510, 1000)
        meter.update("segmenting", 600, 1000)
    assert capsys.readouterr().err == "segmenting: 600/1,000, 10.0/s, 0:00:40 left\n"


def test_the_manual_lists_every_command():
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text("utf-8")
    listed = re.findall(r"^\| \[?`(\w+)`", manual.split("| Exit status")[0], re.MULTILINE)
    assert listed == [command.callback.__name__ for command in app.registered_commands]
