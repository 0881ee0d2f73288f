"""Ray probes outside addresses, so it runs here only in a network namespace with loopback alone.

This file is also the program that runs in there.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

from gesturetorch.data import read_mask, write_image
from gesturetorch.data.synthetic import synthetic_hands
from tests.batch.jobs import ThresholdJob, noise_tasks

# Its own process namespace ends whatever Ray has started when the program ends.
ISOLATED = ["unshare", "-r", "--net", "--pid", "--kill-child", "--mount-proc"]
ISOLATED += ["sh", "-c", 'ip link set lo up && "$@"', "sh"]


def run_isolated(folder, *arguments):
    if importlib.util.find_spec("ray") is None:
        pytest.skip("needs the ray extra")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("cannot enter a loopback-only network namespace with unshare and ip")
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths have a length limit.
        environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "RAY_TMPDIR": short}
        environment["RAY_USAGE_STATS_ENABLED"] = "0"
        return subprocess.run(
            [*ISOLATED, sys.executable, *arguments],
            cwd=folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=1200,
        )


def test_the_command_writes_what_a_local_run_writes(tmp_path):
    for index, image in enumerate(synthetic_hands(5, size=(64, 64)).images):
        write_image(tmp_path / f"in/{index}.jpg", image)
    (tmp_path / "in/bad.jpg").write_text("?")
    written = []
    for name, more in ("local", []), ("ray", ["--ray"]):
        command = f"-m gesturetorch segment in --out {name} --report {name}/r.csv --batch-size 2"
        done = run_isolated(tmp_path, *command.split(), "--workers", "1", *more)
        assert (done.returncode, "5 done, 1 failed" in done.stderr) == (1, True), done.stderr
        written.append({path.name: path.read_bytes() for path in (tmp_path / name).iterdir()})
    assert written[0] == written[1]


def test_lost_workers_get_bounded_retries_and_a_full_disk_gets_none(tmp_path):
    done = run_isolated(tmp_path, __file__)
    assert done.returncode == 0, done.stderr


def survive_faults():
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "there is a way out"
    from gesturetorch.batch.ray_data import connected, run_datasets

    tasks, masks = noise_tasks(Path("in"), 12)
    cpu = torch.device("cpu")
    with connected("local"):
        for out, fault, staged in (Path("whole"), "die", False), (Path("staged"), None, True):
            outcomes = run_datasets(ThresholdJob(out, os.getpid(), fault), tasks, cpu, 1, 4, staged)
            assert [outcome.name for outcome in outcomes] == list(masks)
            assert (out / "joined").exists()
            assert all(torch.equal(read_mask(out / name).mask, masks[name]) for name in masks)
        job = ThresholdJob(Path("fatal"), fatal_name="0005.png")
        outcomes = list(run_datasets(job, tasks, cpu, 1, 4, False))
        assert [o.status for o in outcomes] == ["done"] * 4 + ["failed"] * 4 + ["done"] * 4
        assert outcomes[5].error.startswith("in/0005.png: the Ray worker of its batch died")
        with pytest.raises(OSError, match="No space"):
            list(
                run_datasets(
                    ThresholdJob(Path("full"), os.getpid(), "full"), tasks, cpu, 1, 4, False
                )
            )


if __name__ == "__main__":
    survive_faults()
