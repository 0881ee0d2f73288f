"""A sliding-window HOG detector: a few linear SVMs, run as convolutions over a pyramid."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops.chunks import map_chunks
from gesturetorch.recognition.algebra import correlate, evenly, matmul
from gesturetorch.recognition.features import (
    brightness,
    directions,
    halved,
    local_contrast,
    redness,
)
from gesturetorch.recognition.fitted import FittedModule
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.skin import skin_prior, tones
from gesturetorch.recognition.svm import solve_svms
from gesturetorch.recognition.windows import peaks, strongest, zoomed

# A window spans 6 cells of 4 pixels. A template sees one more cell on each side, for context.
_CELL, _WINDOW_CELLS, _TEMPLATE_CELLS = 4, 6, 8
# A window's centre may come this close to the photo's edge, in cells.
_NEAREST = 2
_SIZE_STEP = 2**0.5
_TEMPLATES = 16
_COST, _HAND_WEIGHT = 0.004, 5.0
_OVERLAP, _SIZE_PRIOR = 0.55, 0.1


class Detector(FittedModule):
    """Proposes windows that look like the training hands, whatever their gesture."""

    templates: Tensor  # (M, channels, 8, 8)
    biases: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("templates", torch.empty(0))
        self.register_buffer("biases", torch.empty(0))

    def forward(
        self, photos: Photos, sides: tuple[float, ...], count: int
    ) -> tuple[Tensor, Tensor]:
        """The best ``(n, count, 5)`` windows with the given ``sides``, and their scores."""
        found = []
        for side in sides:
            images = photos.resized(_WINDOW_CELLS * _CELL / side, _CELL)
            responses = map_chunks(self._responses, images, 3, 4)
            grid = [length // _CELL for length in images.shape[-2:]]
            found.append(peaks(responses, 2 * count, side, photos.extents, _NEAREST, grid))
        windows, scores = (torch.cat(part, 1) for part in zip(*found, strict=True))
        # Small windows are many, so some of them score well by chance.
        smallness = (sides[len(sides) // 2] / windows[..., 3]).log().clamp_min(0)
        scores = scores - _SIZE_PRIOR * smallness
        best, order = scores.topk(min(5 * count, scores.shape[1]))
        return strongest(windows.take_along_dim(order[..., None], 1), best, count, _OVERLAP)[:2]

    def fit(self, rows: Tensor, is_hand: Tensor, held_out: Tensor) -> list["Detector"]:
        """Train on :func:`template_rows`, and return a detector without each ``(folds, N)`` fold.

        The hands are clustered by appearance, and each cluster gets a template.
        """
        mean = rows.mean(0)
        costs = rows.new_full((len(rows), _TEMPLATES), _COST)
        costs[is_hand] *= _HAND_WEIGHT * _clusters(rows[is_hand])
        kept = ~F.pad(held_out, (0, 0, 1, 0)).T
        costs = (kept[:, :, None] * costs[:, None]).flatten(1)
        signs = (is_hand * 2.0 - 1)[:, None].expand_as(costs)
        weights, biases = solve_svms(rows - mean, signs, costs, 1e-3)
        biases = biases - matmul(weights, mean)
        detectors = [self, *(Detector() for _ in held_out)]
        parts = zip(detectors, weights.split(_TEMPLATES), biases.split(_TEMPLATES), strict=True)
        for detector, weight, bias in parts:
            templates = weight.view(_TEMPLATES, _TEMPLATE_CELLS, _TEMPLATE_CELLS, -1)
            detector.templates, detector.biases = templates.movedim(-1, 1).clone(), bias.clone()
        return detectors[1:]

    def _responses(self, images: Tensor) -> Tensor:
        maps = channels(images.float().mul_(1 / 255))
        border = _TEMPLATE_CELLS // 2 - _NEAREST
        more = [max(_TEMPLATE_CELLS - 2 * border - side, 0) for side in maps.shape[-2:]]
        maps = F.pad(maps, (border, border + more[1], border, border + more[0]), mode="replicate")
        return correlate(maps, self.templates.float(), self.biases.float()).amax(1)


def channels(images: Tensor) -> Tensor:
    """What templates see in ``(n, 3, h, w)`` floats: ``(n, C, h / 4, w / 4)``, channels last."""
    edges = directions(brightness(images), 12, _CELL)
    colours = tones(halved(images))
    skin = skin_prior(colours)[:, None]
    tints = directions(torch.cat([redness(colours), skin]), 6, _CELL // 2).chunk(2)
    maps = [
        local_contrast(edges, 0.003),
        local_contrast(tints[0], 0.006),
        local_contrast(tints[1], 0.03),
        0.5 * halved(skin),
        0.2 * (edges.sum(1, keepdim=True) + 0.01).log(),
    ]
    return torch.cat([part.movedim(1, -1) for part in maps], -1).movedim(-1, 1)


def template_rows(photos: Photos, windows: Tensor) -> Tensor:
    """``(n, K, F)``: what a template would see at each of ``(n, K, 5)`` windows."""
    cells = _TEMPLATE_CELLS + 2
    crops = photos.crops(zoomed(windows, cells / _WINDOW_CELLS), cells * _CELL).flatten(0, 1)
    maps = map_chunks(lambda chunk: channels(chunk).movedim(1, -1)[:, 1:-1, 1:-1], crops, 3, 4)
    return maps.reshape(*windows.shape[:2], -1)


def search_sides(small: float, large: float) -> tuple[float, ...]:
    """The window sides of a search for hands whose windows had sides in this range."""
    # Small windows cost most, so the search goes below the training hands only if they are big.
    sides = [max(small / 1.4, min(1.12 * small, 0.1), 0.056)]
    while sides[-1] * _SIZE_STEP**0.5 < min(1.4 * large, 1.5):
        sides.append(sides[-1] * _SIZE_STEP)
    return tuple(sides)


def _clusters(rows: Tensor) -> Tensor:
    """``(N, templates)`` memberships by spherical k-means. A cluster left empty takes all rows."""
    rows = F.normalize(rows - rows.mean(0))
    centres = rows[evenly(len(rows), _TEMPLATES)]
    for _ in range(15):
        members = F.one_hot(matmul(rows, centres.T).argmax(1), _TEMPLATES).to(rows.dtype)
        centres = F.normalize(matmul(members.T, rows))
    return members + (members.sum(0) == 0)
