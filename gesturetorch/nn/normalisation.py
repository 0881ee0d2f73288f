"""Undo and redo a pipeline's ``Normalize(mean, std)``: the cuts need true colours."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.ops.checks import check_tensor

Channels = float | Sequence[float] | Tensor


@dataclass(frozen=True)
class Normalisation:
    """Plain numbers and not buffers, so that a module's ``.half()`` cannot round them."""

    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)

    @classmethod
    def of(cls, mean: Channels | None, std: Channels | None) -> "Normalisation":
        if mean is None and std is None:
            return cls()
        if mean is None or std is None:
            raise ValueError("give both mean and std, as to Normalize, or neither")
        found = cls(three_channels(mean, "mean"), three_channels(std, "std"))
        if min(found.std) <= 0:
            raise ValueError(f"std must be positive, not {std}")
        return found

    def undo(self, images: Tensor) -> Tensor:
        """The colours, in 0–1, that ``(..., 3, H, W)`` images had before they were normalised."""
        if self == _NONE:
            return images
        if not check_tensor(images, "images", "... 3 H W").is_floating_point():
            raise TypeError(
                f"mean and std describe normalised floats, but the images are {images.dtype}; "
                "leave them out ahead of Normalize"
            )
        mean, std = self._on(images.device)
        return images * std + mean

    def apply(self, colours: Tensor) -> Tensor:
        """Normalise ``(..., 3, H, W)`` colours in 0–1."""
        mean, std = self._on(colours.device)
        return (colours - mean) / std

    def _on(self, device: torch.device) -> tuple[Tensor, ...]:
        both = torch.tensor([self.mean, self.std], device="cpu").to(device, non_blocking=True)
        return both.view(2, 3, 1, 1).unbind()


_NONE = Normalisation()


def three_channels(value: Channels, name: str) -> tuple[float, ...]:
    """One number for all channels, or one for each, as three floats."""
    numbers = torch.as_tensor(value, dtype=torch.float64, device="cpu").flatten().tolist()
    if len(numbers) not in (1, 3) or not all(map(math.isfinite, numbers)):
        raise ValueError(f"{name} must be one or three finite numbers, not {value}")
    return tuple(numbers * (3 // len(numbers)))
