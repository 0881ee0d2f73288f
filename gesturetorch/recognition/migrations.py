"""Brings the tensors of older model files and checkpoints to the present format."""

import torch
import torch.nn.functional as F
from torch import Tensor


def migrate(state: dict[str, Tensor], prefix: str) -> None:
    """Complete, in place, the state of a recogniser whose names start with ``prefix``.

    A ``state_dict`` has no format version, so its names tell its age.
    """
    refiner, calibration = f"{prefix}pipeline.refiner.", f"{prefix}pipeline.judge.calibration"
    if calibration in state and not any(name.startswith(refiner) for name in state):
        # Format 1 has no refiner. Its plans ask for no proposals, so that is never run.
        for name in ("mean", "transform", "landmarks", "weights"):
            state[refiner + name] = torch.empty(0)
        # Its calibration gives the detector's score no weight, and its postures count no fingers.
        state[calibration] = F.pad(state[calibration].flatten(), (0, 2))
        state[f"{prefix}postures.prior.penalties"] = torch.empty(0)
