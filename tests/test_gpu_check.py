"""scripts/gpu_check.py runs, and can fail."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

from gesturetorch.ops.devices import uses_cpu_kernels

SCRIPTS = Path(__file__).parents[1] / "scripts"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    return import_module("gpu_check")


def test_quick_run_passes(device):
    command = [sys.executable, SCRIPTS / "gpu_check.py", "--device", device.type, "--quick"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    for expected in ("min_cut", "segment_hands", "cv2.grabCut", "0 of 2 batches differ"):
        assert expected in run.stdout
    assert run.stdout.count("not measured") == 4


@pytest.mark.parametrize("comparison", ["equal", "close", "overlapping"])
def test_a_difference_between_devices_fails(script, comparison, capsys):
    def differs(maps):
        maps = maps.clone()
        maps[0, 0, 0] = uses_cpu_kernels(maps.device)
        return maps

    maps = torch.ones(1, 9, 9, dtype=torch.float32 if comparison == "close" else torch.bool)
    case = script.Case("op", differs, (maps,), getattr(import_module("gpu_cases"), comparison))
    assert not script.passes("op", lambda: script.agrees(case, torch.device("cpu")))
    assert "FAILED" in capsys.readouterr().out


def test_an_error_fails_its_check_and_is_shown(script, capsys):
    assert not script.passes("op", lambda: 1 / 0)
    assert "ZeroDivisionError" in capsys.readouterr().out


def test_verdicts_compare_rates_with_targets(script):
    rates = {"min_cut": 3000, "detect_hands": 10000, "segment_hands": 4999, "grabcut": 1000}
    rates = {(name, script.VGA, 256): value for name, value in rates.items()}
    lines = script.verdicts(rates | {("cv2.grabCut", script.VGA, 1): 25})
    assert [line.split()[0] for line in lines] == ["met", "met", "MISSED", "MISSED"]
    assert lines[3].endswith("40 against 50")
