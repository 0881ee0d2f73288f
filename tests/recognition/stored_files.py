"""Access to the model files that earlier releases wrote, and to their inputs and outputs."""

import json
from pathlib import Path

from torch import nn

from gesturetorch import GestureRecognizer
from gesturetorch.data import read_image

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text("utf-8"))


def load_stored_model(name, directory=STORED):
    features = nn.AvgPool2d(8) if name == "custom-features" else None
    return GestureRecognizer.load(directory / f"{name}.safetensors", features=features)


def read_stack(entry):
    """Read the ``(N, 3, H, W)`` images that one PNG of ``N * H`` rows holds."""
    image = read_image(STORED / entry["file"])
    return image.unflatten(1, (entry["count"], -1)).transpose(0, 1).contiguous()
