"""Modules whose tensors get their shapes from training data."""

from typing import Any

import torch
from torch import Tensor, nn

from gesturetorch.ops.checks import check_tensor
from gesturetorch.recognition.algebra import at_least_float32


class FittedModule(nn.Module):
    """A module that takes the shapes of its own tensors from the state that it loads.

    A new instance can therefore load the ``state_dict`` of a fitted one.
    """

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        for name, own in (*self._parameters.items(), *self._buffers.items()):
            saved = state_dict.get(prefix + name)
            if own is not None and saved is not None and own.shape != saved.shape:
                own.data = own.new_empty(saved.shape)
        super()._load_from_state_dict(state_dict, prefix, *args)


def check_examples(features: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, int]:
    """``(N, F)`` float features, ``(N,)`` class numbers on their device, and the class count."""
    features = at_least_float32(check_tensor(features, "features", "N F").detach())
    if check_tensor(targets, "targets", "N").is_floating_point():
        raise TypeError(f"targets must be integer class numbers, not {targets.dtype}")
    if len(targets) != len(features) or not features.numel():
        raise ValueError(f"there are {len(targets)} targets for features {tuple(features.shape)}")
    if not features.sum().isfinite():
        raise ValueError("features contain NaN or infinity")
    low, high = torch.stack(targets.long().aminmax()).tolist()
    if low < 0:
        raise ValueError(f"targets must be class numbers from 0, but hold {low}")
    return features, targets.to(features.device, torch.int64), high + 1


def check_features(features: Tensor, fitted: Tensor) -> Tensor:
    """``(N, F)`` features in the type of a ``(..., F)`` tensor that was fitted to their like."""
    if not fitted.numel():
        raise ValueError("the classifier is not trained: call fit first")
    return check_tensor(features, "features", f"N {fitted.shape[-1]}").to(fitted.dtype)
