"""Check gesturetorch on a GPU: agreement with the CPU, races, and speed beside cv2.grabCut.

    python scripts/gpu_check.py [--photos DIRECTORY]
    python scripts/gpu_check.py --device cpu --quick    # only shows that this script runs

It needs OpenCV. Without --photos it times synthetic photos. The exit status is 1 if a check fails.
"""

import argparse
import faulthandler
import os
import platform
import sys
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from gpu_cases import Case, cases, first_graph, loose_boxes
from torch import Tensor

import gesturetorch as gt
from gesturetorch.data.synthetic import synthetic_hands
from gesturetorch.ops.devices import portable_kernels

VGA = (480, 640)
# No timing starts after the first limit. At the second, a hung run prints its stack and ends.
LAST_START_SECONDS, LIMIT_SECONDS = 380, 470

Rates = dict[tuple[str, tuple[int, int], int], float]


@dataclass(frozen=True)
class Plan:
    check_size: tuple[int, int]
    sizes: tuple[tuple[int, int], ...]
    batches: tuple[int, ...]
    photos: int
    repeats: int
    seconds_per_timing: float


# The size that has targets goes first, so that a slow machine still reaches a verdict.
FULL = Plan((243, 322), (VGA, (240, 320), (1080, 1920)), (1, 16, 256), 16, 50, 1.0)
QUICK = Plan((40, 52), ((40, 52),), (1, 2), 2, 2, 0.0)


def passes(name: str, check: Callable[[], tuple[bool, str]]) -> bool:
    """Print a check's outcome. An error fails that check alone, so one run shows every fault."""
    try:
        passed, detail = check()
    except Exception:
        passed, detail = False, "\n" + traceback.format_exc()
    print(f"  {'ok' if passed else 'FAILED':8}{name:40}{detail}", flush=True)
    return passed


def agrees(case: Case, device: torch.device) -> tuple[bool, str]:
    expected = case.run(*case.inputs)
    # On the CPU this selects the code that a GPU runs, so there is still something to compare.
    with portable_kernels():
        result = (case.on_device or case.run)(*(x.to(device) for x in case.inputs))
    if result.device.type != device.type:
        return False, f"the result is on {result.device}"
    return case.compare(result.cpu(), expected)


def repeats_exactly(graph: list[Tensor], device: torch.device, repeats: int) -> tuple[bool, str]:
    """Cut the same graphs in new orders, which gives their tiles to other programs.

    The flow is compared too. A race that leaves the mask right would almost always change it.
    """
    mask = gt.ops.min_cut(*graph)
    graph, mask = [x.to(device) for x in graph], mask.to(device)
    flow, generator, wrong = gt.ops.max_flow(*graph).flow, torch.Generator().manual_seed(0), 0
    for repeat in range(repeats):
        order = torch.randint(len(mask), (1 + repeat,), generator=generator).to(device)
        cut = gt.ops.max_flow(*(x[order] for x in graph))
        wrong += not (torch.equal(cut.mask, mask[order]) and torch.equal(cut.flow, flow[order]))
    return not wrong, f"{wrong} of {repeats} batches differ"


def rate(work: Callable[[], object], count: int, device: torch.device, seconds: float) -> float:
    """Images a second: the median of the calls that fit in ``seconds``, after one to warm up."""
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        start = perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(perf_counter() - start)
    return count / median(times[1:])


def opencv_rate(images: Tensor, boxes: Tensor, cores: int) -> float:
    """Images a second of cv2.grabCut at 5 iterations, with one image on every core at once."""
    pixels = images.flip(1).permute(0, 2, 3, 1).contiguous().numpy()

    def seconds(index: int) -> float:
        image, (x0, y0, x1, y1) = pixels[index % len(pixels)], boxes[index % len(pixels)].tolist()
        mask, box = np.zeros(image.shape[:2], np.uint8), (x0, y0, x1 - x0, y1 - y0)
        start = perf_counter()
        cv2.grabCut(image, mask, box, None, None, 5, cv2.GC_INIT_WITH_RECT)
        return perf_counter() - start

    # The mean, not the slowest: in a long job no core waits for another.
    with ThreadPoolExecutor(cores) as pool:
        return cores / float(np.mean(list(pool.map(seconds, range(cores)))))


def load_photos(
    directory: Path | None, count: int, size: tuple[int, int], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return images of ``size`` and boxes: the files in ``directory``, or synthetic photos."""
    if directory is None:
        hands = synthetic_hands(count, size=size)
        return hands.images.to(device), loose_boxes(hands.masks).to(device)
    photos = (gt.read_image(path)[None] for path in sorted(directory.rglob("*.jpg"))[:count])
    images = torch.cat([F.interpolate(x, size, mode="bilinear", antialias=True) for x in photos])
    images = images.contiguous().to(device)
    return images, loose_boxes(gt.segment_hands(images).cpu()).to(device)


def time_size(
    size: tuple[int, int],
    plan: Plan,
    device: torch.device,
    deadline: float,
    rates: Rates,
    directory: Path | None,
) -> tuple[bool, str]:
    """Print one size's rows of the table, and add them to ``rates``."""
    if perf_counter() > deadline:
        return False, "out of time"
    images, boxes = load_photos(directory, plan.photos, size, device)
    graphs = map(first_graph, images.split(1), boxes.split(1))
    jobs = {
        "min_cut": (gt.ops.min_cut, [torch.cat(parts) for parts in zip(*graphs, strict=True)]),
        "grabcut": (gt.grabcut, (images, boxes)),
        "detect_hands": (gt.detect_hands, (images,)),
        "segment_hands": (gt.segment_hands, (images,)),
    }
    print(f"  {f'{size[1]}x{size[0]}':24}" + "".join(f"{f'batch {n}':>14}" for n in plan.batches))
    for name, (function, inputs) in jobs.items():
        row = f"  {name:24}"
        for batch in plan.batches:
            if perf_counter() > deadline:
                print(row)
                return False, "out of time"
            try:
                order = torch.arange(batch, device=device) % len(images)
                work = partial(function, *(x[order] for x in inputs))
                rates[name, size, batch] = rate(work, batch, device, plan.seconds_per_timing)
                row += f"{rates[name, size, batch]:14,.1f}"
            except torch.OutOfMemoryError:
                row += f"{'no memory':>14}"
        print(row, flush=True)
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    rates["cv2.grabCut", size, 1] = peer = opencv_rate(images.cpu(), boxes.cpu(), cores)
    print(f"  {f'cv2.grabCut, {cores} cores':24}{peer:14,.1f}")
    return True, ""


def verdicts(rates: Rates) -> list[str]:
    """A line for each target, all of which are at 640×480 in batches of 256."""
    names = ("min_cut", "detect_hands", "segment_hands", "grabcut")
    cuts, detections, hands, boxed = (rates.get((name, VGA, 256)) for name in names)
    peer = rates.get(("cv2.grabCut", VGA, 1))
    targets = (
        ("exact cuts a second", cuts, 3000),
        ("detect_hands images a second", detections, 10000),
        ("segment_hands images a second", hands, 5000),
        ("grabcut over cv2.grabCut on all cores", boxed and peer and boxed / peer, 50),
    )
    return [
        f"{'-':8}{name:40}not measured"
        if value is None
        else f"{'met' if value >= target else 'MISSED':8}{name:40}{value:,.0f} against {target:,}"
        for name, value, target in targets
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or cpu")
    parser.add_argument("--quick", action="store_true", help="tiny images, and no useful timings")
    parser.add_argument("--photos", type=Path, help="time the first JPEG files of this directory")
    arguments = parser.parse_args()
    device, plan = torch.device(arguments.device), QUICK if arguments.quick else FULL
    if device.type == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no CUDA device; --device cpu --quick runs without one")
    if device.type != "cuda" and not arguments.quick:
        parser.error("without a GPU, add --quick")
    start = perf_counter()
    faulthandler.dump_traceback_later(LIMIT_SECONDS, exit=True)
    cv2.setNumThreads(1)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    print(f"{device} ({name}), torch {torch.__version__}, OpenCV {cv2.__version__}")

    print("\nAgreement with the CPU")
    hands = synthetic_hands(min(plan.photos, 4), size=plan.check_size)
    results = [passes(x.name, partial(agrees, x, device)) for x in cases(hands)]

    print("\nRepeated cuts")
    terminal, edges = first_graph(hands.images, loose_boxes(hands.masks))
    noise = torch.randint(-999, 1000, terminal.shape, generator=torch.Generator().manual_seed(0))
    graphs = {"photos": [terminal, edges], "noise, 4-connected": [noise, edges[:, :2] // 16]}
    for title, graph in graphs.items():
        results.append(passes(title, partial(repeats_exactly, graph, device, plan.repeats)))

    print("\nImages a second, on photos that are already on the device")
    rates: Rates = {}
    for size in plan.sizes:
        timing = partial(
            time_size, size, plan, device, start + LAST_START_SECONDS, rates, arguments.photos
        )
        results.append(passes(f"timing at {size[1]}x{size[0]}", timing))

    print("\nTargets for an H100, at 640x480 in batches of 256")
    print("\n".join(f"  {line}" for line in verdicts(rates)))
    print(f"\n{sum(results)} of {len(results)} checks passed in {perf_counter() - start:.0f} s")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
