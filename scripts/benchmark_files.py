"""How `gesturetorch segment` scales with files and cores, and whether it survives kills.

    python scripts/benchmark_files.py

It draws synthetic photos in a temporary folder, and needs Linux and two idle cores.
"""

import argparse
import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import gesturetorch as gt
from gesturetorch.data import read_mask, write_image
from gesturetorch.data.synthetic import synthetic_hands
from gesturetorch.evaluation import iou

DISTINCT, PER_FOLDER, BATCH = 100, 1000, 32


def make_photos(folder: Path, count: int, originals: list[Path]) -> list[Path]:
    paths = [folder / f"{i // PER_FOLDER:03}" / f"{i:06}.jpg" for i in range(count)]
    for index, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(originals[index % len(originals)], path)
    return paths


def start(photos: Path, out: Path, cores: int, *more: str) -> subprocess.Popen:
    """The command, confined to some cores."""
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    command = [sys.executable, "-m", "gesturetorch", "segment", str(photos), "--out", str(out)]
    return subprocess.Popen(
        ["taskset", "-c", chosen, *command, "--device", "cpu", *more],
        env=os.environ | {"OMP_NUM_THREADS": str(cores)},
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def measure(photos: Path, out: Path, cores: int, *more: str) -> tuple[float, float]:
    """The command's seconds, start-up included, and the sum of its processes' peak megabytes."""
    began, process = time.perf_counter(), start(photos, out, cores, *more)
    peaks: dict[str, float] = {}
    while process.returncode is None:
        with suppress(OSError, IndexError):  # A process can end at any moment.
            lists = Path(f"/proc/{process.pid}/task").glob("*/children")
            for pid in (str(process.pid), *(p for path in lists for p in path.read_text().split())):
                status = Path(f"/proc/{pid}/status").read_text()
                peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.25)
    if process.returncode:
        raise SystemExit(f"the command ended with status {process.returncode}")
    return time.perf_counter() - began, sum(peaks.values())


def measure_cpu_seconds(photos: Path, out: Path, *more: str) -> float:
    """Return the user and system time of the command in one process, start-up included."""
    before = os.times()
    measure(photos, out, 1, *more)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def bare_rate(paths: list[Path]) -> float:
    """Photos a second of decoding, segmenting and encoding alone: one thread, nothing written."""
    gt.segment_hands(gt.read_image(paths[0]))
    began = time.perf_counter()
    for first in range(0, len(paths), BATCH):
        for mask in gt.segment_hands([gt.read_image(p) for p in paths[first : first + BATCH]]):
            levels = Image.fromarray(mask.numpy() * np.uint8(255))
            levels.save(io.BytesIO(), "PNG", compress_type=zlib.Z_RLE)
    return len(paths) / (time.perf_counter() - began)


def kill_repeatedly(photos: Path, count: int, out: Path, reference: Path, kills: int) -> None:
    """Kill runs at random points of the job, and hold what they leave against ``reference``."""
    rng = random.Random(0)
    report = out / "report.csv"
    finished: dict[Path, int] = {}
    landed = damaged = redone = 0

    def inspect() -> None:
        nonlocal damaged, redone
        present = {path: path.stat().st_mtime_ns for path in out.rglob("*.png")}
        redone += sum(present.get(path) != written for path, written in finished.items())
        for path in present.keys() - finished.keys():
            try:
                expected = read_mask(reference / path.relative_to(out)).mask
                damaged += iou(read_mask(path).mask, expected).item() < 0.999
            except ValueError:
                damaged += 1
        finished.update(present)

    for target in sorted(rng.sample(range(1, count * 9 // 10), kills)):
        process = start(photos, out, 2, "--report", str(report))
        while process.poll() is None and sum(1 for _ in out.rglob("*.png")) < target:
            time.sleep(0.02)
        time.sleep(rng.uniform(0, 0.1))
        if process.poll() is None:
            os.killpg(process.pid, 9)
            landed += 1
        process.wait()
        inspect()
    measure(photos, out, 2, "--report", str(report))
    inspect()
    rows = sum(line.endswith((",ok,", ",no_hand,")) for line in report.read_text().splitlines())
    print(f"{landed} kills in a job of {count:,} files:")
    print(f"  masks missing {count - len(finished)}, damaged {damaged}, written twice {redone}")
    stray_count = sum(path.suffix != ".receipt" for path in out.rglob(".*"))
    print(f"  report rows missing {count - rows}, stray files {stray_count}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--files", type=int, default=20_000, help="the larger set's size")
    parser.add_argument("--side", type=int, default=100, help="the photos' side in pixels")
    parser.add_argument("--kills", type=int, default=20)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    counts = {"small": arguments.files // 10, "large": arguments.files}
    counts["medium"] = arguments.files // 4

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        originals = [root / f"{index}.jpg" for index in range(DISTINCT)]
        images = synthetic_hands(DISTINCT, size=(arguments.side, arguments.side)).images
        for path, image in zip(originals, images, strict=True):
            write_image(path, image)
        paths = {name: make_photos(root / name, n, originals) for name, n in counts.items()}
        bare = bare_rate(paths["small"][:1000])
        start_up, _ = measure(originals[0], root / "one", 1)
        print(f"Synthetic {arguments.side}×{arguments.side} JPEGs; one photo: {start_up:.1f} s")

        print(f"{'files':>8} {'cores':>5} {'seconds':>8} {'files/s':>8} {'peak MB':>8}")
        runs = []
        for name, cores in ("small", 2), ("large", 2), ("medium", 1):
            seconds, peak = measure(root / name, root / f"{name}-masks", cores)
            count = counts[name]
            print(f"{count:8,} {cores:5} {seconds:8.1f} {count / seconds:8.1f} {peak:8.0f}")
            runs.append((seconds, peak))
        (small, small_peak), (large, large_peak), (single, _) = runs
        growth = (large - start_up) / (small - start_up)
        print(f"Ten times the files: {large / small:.1f}× the time ({growth:.1f}× after start-up)")
        print(f"Peak memory: {large_peak / small_peak - 1:+.1%}")
        share = counts["medium"] / single / bare
        print(f"One core: {share:.0%} of decoding, computing and encoding alone ({bare:.1f}/s)")
        # The one-core job is shorter, so its start-up is taken off, or it would flatter two cores.
        speed_up = counts["large"] / large / (counts["medium"] / (single - start_up))
        print(f"Two cores: {speed_up:.2f}× one")
        first, resumed = (measure_cpu_seconds(root / "large", root / "resumed") for _ in range(2))
        print(f"CPU seconds: first run {first:.1f}, resumed {resumed:.1f} ({resumed / first:.0%})")
        kill_repeatedly(
            root / "small", counts["small"], root / "killed", root / "small-masks", arguments.kills
        )


if __name__ == "__main__":
    main()
