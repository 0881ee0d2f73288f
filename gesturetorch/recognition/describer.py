"""From windows of photos to the short feature rows that a head is trained on."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.recognition.algebra import matmul, principal_map
from gesturetorch.recognition.features import HU_COUNT, HogHu
from gesturetorch.recognition.fitted import FittedModule, check_features
from gesturetorch.recognition.photos import Photos

_DIMENSIONS = 384


class Describer(FittedModule):
    """A feature extractor, and the scaling of its rows that was learned from training crops.

    Paper 1's features get equal weights for their two blocks. All others are centred, weighted,
    reduced to their principal directions and scaled to a mean squared length of 1.
    """

    mean: Tensor
    transform: Tensor

    def __init__(self, extractor: nn.Module, crop_size: int):
        super().__init__()
        self.extractor, self.crop_size = extractor, crop_size
        self.register_buffer("mean", torch.empty(0))
        self.register_buffer("transform", torch.empty(0))

    def forward(self, photos: Photos, windows: Tensor) -> Tensor:
        """``(n, K, D)`` rows for ``(n, K, 5)`` windows."""
        return self.reduce(self.extract(photos, windows))

    @torch.no_grad()
    def extract(self, photos: Photos, windows: Tensor) -> Tensor:
        """The extractor's own ``(n, K, F)`` rows."""
        crops = photos.crops(windows, self.crop_size).flatten(0, 1)
        return self.extract_from_crops(crops).unflatten(0, windows.shape[:2])

    def extract_from_crops(self, crops: Tensor) -> Tensor:
        """Run the extractor in eval mode on ``(N, 3, S, S)`` crops, for ``(N, F)`` features."""
        weights = next(self.extractor.parameters(), crops)
        with _evaluating(self.extractor):
            rows = self.extractor(crops.to(weights))
        if not isinstance(rows, Tensor) or rows.ndim < 2 or len(rows) != len(crops):
            found = tuple(rows.shape) if isinstance(rows, Tensor) else type(rows).__name__
            raise ValueError(
                f"features must map {tuple(crops.shape)} crops to (N, F) rows, but gave {found}"
            )
        return rows.to(crops).flatten(1)

    def reduce(self, rows: Tensor) -> Tensor:
        """The extractor's ``(..., F)`` rows as ``(..., D)``."""
        flat = check_features(rows.flatten(0, -2), self.mean)
        if isinstance(self.extractor, HogHu):
            moments = ((flat - self.mean) * self.transform)[:, -HU_COUNT:]
            flat = torch.cat([F.normalize(flat[:, :-HU_COUNT]), F.normalize(moments)], 1) / 2**0.5
        else:
            flat = matmul(flat - self.mean, self.transform)
        return flat.unflatten(0, rows.shape[:-1])

    def fit(self, rows: Tensor, weights: Tensor | None = None) -> None:
        """Learn the scaling from some of the extractor's ``(N, F)`` rows and ``(F,)`` weights."""
        if not rows.sum().isfinite():
            raise ValueError("the features contain NaN or infinity")
        if isinstance(self.extractor, HogHu):
            self.mean = rows.mean(0)
            self.transform = (rows - self.mean).square().mean(0).clamp_min(1e-12).rsqrt()
        else:
            weights = rows.new_ones(rows.shape[1]) if weights is None else weights
            self.mean = rows.mean(0)
            self.transform = weights[:, None] * principal_map(rows * weights, _DIMENSIONS)[1]


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """Switch off dropout and batch statistics, which would make a row depend on its batch."""
    training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        yield
    finally:
        for part in training:
            part.training = True
