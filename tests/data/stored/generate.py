"""Write the masks, seeds and tables in this directory.

The fixtures stand for files that users already have, so only commit 66617bb may generate them:

    PYTHONPATH=CHECKOUT_OF_66617bb python tests/data/stored/generate.py
"""

import subprocess
import sys
from pathlib import Path

import torch

from gesturetorch.data import write_image
from gesturetorch.data.synthetic import SceneOptions, synthetic_hands
from gesturetorch.web.store import Store

DIRECTORY = Path(__file__).parent

if __name__ == "__main__":
    options = SceneOptions(skin_tone=0.3, clutter=0, noise=0, sleeve=True)
    images = synthetic_hands(2, ("0", "5"), (64, 80), options=options).images
    for name, image in zip(("automatic", "corrected"), images, strict=True):
        write_image(DIRECTORY / "photos" / f"{name}.png", image)
    arguments = ["segment", "photos", "--out", "masks", "--report", "report.csv"]
    subprocess.run([sys.executable, "-m", "gesturetorch", *arguments], cwd=DIRECTORY, check=True)

    mask, seeds = torch.zeros(64, 80, dtype=torch.bool), torch.zeros(64, 80, dtype=torch.uint8)
    mask[10:50, 20:55] = True
    seeds[30:33, 25:45], seeds[2:5, 4:70] = 1, 2
    # The annotation page saves through `Store`.
    store = Store(*(DIRECTORY / name for name in ("photos", "masks", "seeds", "boxes.csv")))
    store.save("corrected.png", mask, seeds, (18, 8, 57.5, 52))
