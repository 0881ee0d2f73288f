"""Read and write the weights files of the hand networks."""

import hashlib
import os
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file

from gesturetorch.detection.networks import HandNetworks

SHIPPED_WEIGHTS = Path(__file__).with_name("hands.safetensors")

WeightsPath = str | os.PathLike[str] | None


def get_weights_fingerprint(path: WeightsPath = None) -> str:
    """Return a hash of a weights file; by default of the shipped one."""
    return hashlib.sha256(Path(path or SHIPPED_WEIGHTS).read_bytes()).hexdigest()[:16]


def load_networks(path: WeightsPath = None) -> HandNetworks:
    """Load trainable ``float32`` networks on the CPU; by default with the shipped weights."""
    path = Path(path or SHIPPED_WEIGHTS)
    # Initialization draws random numbers, which must not advance the caller's generator.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"):
        networks = HandNetworks().float()
    try:
        networks.load_state_dict(load(path.read_bytes()))
    except (SafetensorError, RuntimeError) as error:
        raise ValueError(f"{path} is not a weights file of HandDetector") from error
    return networks


def save_networks(networks: HandNetworks, path: Path) -> None:
    """Write ``networks`` with matrices in half precision, and vectors in full precision."""
    state = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in networks.state_dict().items()
    }
    save_file(state, path)
