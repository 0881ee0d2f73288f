"""Where a hand might be: the whole photo, palms in the skin, the detector's windows, a box."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.ops import box_masks, mask_boxes
from gesturetorch.recognition.detector import Detector
from gesturetorch.recognition.framing import centre_and_spread, find_palms
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.refiner import Refiner
from gesturetorch.recognition.skin import crop_foreground, photo_skin, tones
from gesturetorch.recognition.windows import MARGIN, around, exists, zoomed

_SKIN_SIDE, _BOX_PIXELS = 96, 32
# A window's side over the root mean square distance of the hand's pixels from their centre.
_SPREADS = 4.5
# A narrow hand gets a narrower window: its shape is that of the hand, to this power.
_NARROWING = 0.35
_BOX_ZOOMS = (1.0, 0.87, 1.15)


class Source(IntEnum):
    """What proposed a candidate."""

    BOX = 0
    WHOLE = 1
    FIRST_PALM = 2
    OTHER_PALM = 3
    DETECTOR = 4


class Candidates(NamedTuple):
    """``K`` places in each of ``n`` photos.

    Attributes:
        windows: ``(n, K, 5)``; zeros where a photo has fewer.
        boxes: ``(n, K, 4)``, the hand's box in photo units.
        sources: ``(n, K)`` values of :class:`Source`.
        strengths: ``(n, K)``, the detector's score; zero for the other sources.
    """

    windows: Tensor
    boxes: Tensor
    sources: Tensor
    strengths: Tensor

    @classmethod
    def of(cls, source: Source, windows: Tensor, boxes: Tensor) -> "Candidates":
        zeros = torch.zeros_like(windows[..., 0])
        return cls(windows, boxes, zeros.long() + source, zeros)

    @classmethod
    def joined(cls, parts: list["Candidates"]) -> "Candidates":
        return cls(*(torch.cat(field, 1) for field in zip(*parts, strict=True)))

    def where(self, wanted: Tensor) -> "Candidates":
        """Only those that ``wanted``, which broadcasts to ``(n, K)``, is true for."""
        return self._replace(windows=self.windows * wanted[..., None])


@dataclass(frozen=True)
class Plan:
    """How a model searches, as ``fit`` has decided.

    Attributes:
        palms: The number of palms to look for.
        detections: The number of the detector's windows.
        proposals: The number that the refiner chooses those from; 0 for no refiner.
        sides: The window sides that the detector tries.
        margin: A window's side over the longer side of the hand's box.
        by_skin: Whether the model learned from windows that were framed on skin, not on boxes.
        mirror: Whether it learned from mirror images too.
    """

    palms: int = 0
    detections: int = 0
    proposals: int = 0
    sides: tuple[float, ...] = ()
    margin: float = MARGIN
    by_skin: bool = False
    mirror: bool = False


def propose(
    photos: Photos, locate: str, plan: Plan, detector: Detector, refiner: Refiner
) -> Candidates:
    """The candidates of photos that come without a box."""
    if locate == "segment":
        pixel = _pixel(photos, photos.images.shape[-2:])
        boxes = mask_boxes(photos.images.amax(1) > 0)[:, None] * pixel.repeat(1, 1, 2)
        return Candidates.of(Source.FIRST_PALM, around(boxes, plan.margin), boxes)
    parts = [whole_photo(photos)]
    if plan.palms:
        parts.append(palms(photos, plan.palms))
    if plan.detections:
        parts.append(detections(photos, plan, detector, refiner))
    return Candidates.joined(parts)


def detections(photos: Photos, plan: Plan, detector: Detector, refiner: Refiner) -> Candidates:
    """The detector's best windows. Their boxes are square, unless a refiner knows better."""
    windows, scores = detector(photos, plan.sides, plan.proposals or plan.detections)
    aspects = torch.zeros_like(scores)
    if plan.proposals:
        windows, scores, aspects = refiner(photos, windows, scores, plan.detections)
    shape = torch.stack([aspects, -aspects], 2).clamp_max(0).exp()
    half = windows[..., 2:4] * shape / (2 * plan.margin)
    boxes = torch.cat([windows[..., :2] - half, windows[..., :2] + half], -1)
    found = Candidates.of(Source.DETECTOR, windows, boxes)
    return found._replace(strengths=scores.where(exists(windows), 0))


def whole_photo(photos: Photos) -> Candidates:
    """The photo as a tight crop."""
    boxes = photos.frames[:, None]
    return Candidates.of(Source.WHOLE, around(boxes, 1.0), boxes)


def given_boxes(photos: Photos, plan: Plan, zoom: bool) -> Candidates:
    """The caller's box, and with ``zoom`` a looser and a tighter view of it."""
    window = around(photos.boxes[:, None], plan.margin)
    if plan.by_skin:
        window = _on_skin(photos, window)
    zooms = _BOX_ZOOMS if zoom else _BOX_ZOOMS[:1]
    windows = torch.cat([zoomed(window, factor) for factor in zooms], 1)
    return Candidates.of(Source.BOX, windows, photos.boxes[:, None].expand(-1, len(zooms), -1))


def palms(photos: Photos, count: int) -> Candidates:
    """Windows on the hands that :func:`find_palms` frames in the photos' skin."""
    skin = photo_skin(photos.resized(_SKIN_SIDE, 4).float().mul_(1 / 255)) > 0.5
    found = find_palms(skin, count)
    pixel = _pixel(photos, skin.shape[1:])
    windows, boxes = _spread_windows(found.hands, pixel), found.boxes * pixel.repeat(1, 1, 2)
    candidates = Candidates.of(Source.OTHER_PALM, windows, boxes)
    candidates.sources[:, 0] = Source.FIRST_PALM
    return candidates


def _spread_windows(masks: Tensor, pixel: Tensor) -> Tensor:
    """Windows by the moments of ``(n, K, h, w)`` masks, which a stray speck hardly moves."""
    centres, variances = centre_and_spread(masks)
    variances = variances * pixel**2
    shape = ((variances + 1e-5) / (variances + 1e-5).amax(-1, keepdim=True)) ** (_NARROWING / 2)
    sides = _SPREADS * variances.sum(-1, keepdim=True).sqrt() * shape
    return F.pad(torch.cat([centres * pixel, sides], -1), (0, 1))


def _on_skin(photos: Photos, windows: Tensor) -> Tensor:
    """The ``(n, 1, 5)`` windows around the photos' boxes, reframed as :func:`palms` would."""
    crops = photos.crops(windows, _BOX_PIXELS)[:, 0]
    pixel = windows[..., 2:4].clamp_min(1e-6) / _BOX_PIXELS
    corner = windows[..., :2] - windows[..., 2:4] / 2
    boxes = (photos.boxes - corner[:, 0].repeat(1, 2)) / pixel[:, 0].repeat(1, 2)
    hands = (crop_foreground(crops, tones(crops)) > 0.5) & box_masks(boxes, (_BOX_PIXELS,) * 2)
    framed = _spread_windows(hands[:, None], pixel) + F.pad(corner, (0, 3))
    return framed.where(framed[..., 2:4].amax(-1, keepdim=True) > 0.7 * windows[..., 3:4], windows)


def _pixel(photos: Photos, shape: torch.Size) -> Tensor:
    """``(n, 1, 2)``: the width and height in photo units of a pixel of maps of this ``shape``."""
    return torch.stack([photos.extents[:, :1] / shape[1], photos.extents[:, 1:] / shape[0]], 2)
