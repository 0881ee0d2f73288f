"""This library beside its peers, in one run and on one thread each.

    python scripts/benchmark.py DATA [PART ...] [--mediapipe PYTHON]

DATA holds the public sets that docs/benchmarks.md lists. It needs the `benchmark` extra.
"""

import argparse
import platform
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import cv2
import torch
from threadpoolctl import threadpool_limits

BESIDE_MEDIAPIPE = ("detection", "recognition", "video")
PARTS = ("segmentation", "cuts", "operators", "shapes", "learning", "sizes", *BESIDE_MEDIAPIPE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--mediapipe", type=Path, help="a Python that has mediapipe==0.10.14")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(unknown)}")
    packages = ("torch", "numba", "scikit-learn", "scikit-image")
    print(
        platform.platform(), f"OpenCV {cv2.__version__}", *(f"{p} {version(p)}" for p in packages)
    )
    for part in arguments.parts or PARTS:
        module = import_module(f"benchmarks.{part}")
        torch.set_num_threads(1)
        cv2.setNumThreads(1)
        print(f"\n## {part}", flush=True)
        with threadpool_limits(1):
            if part in BESIDE_MEDIAPIPE:
                module.run(arguments.data, arguments.mediapipe)
            else:
                module.run(arguments.data)


if __name__ == "__main__":
    main()
