"""Segment hands with no seeds from the caller: detect them, then cut around each."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from gesturetorch.detection.detections import Detections
from gesturetorch.detection.detector import (
    BYTES_PER_PIXEL,
    DEFAULT_MIN_SCORE,
    MIN_PIXELS,
    BatchDetections,
    HandDetector,
    get_default_detector,
)
from gesturetorch.ops.resample import PackedImages
from gesturetorch.ops.stacks import ImageBatch, Images, Stack
from gesturetorch.segmentation.forearms import find_forearms
from gesturetorch.segmentation.options import PAPER, CutOptions, from_preset
from gesturetorch.segmentation.pixel_cut import CoarseMasks, paint_masks
from gesturetorch.segmentation.skin import segment_skin

_CUT = CutOptions(components=3, contrast=1.0, colour_limit=2.0, pixel_smoothness=1.5)
# The network sees less detail of a hand with a longer side than this, so its logits count less.
_FULL_WEIGHT_SIDE, _MIN_LOGIT_WEIGHT = 120.0, 0.4
# An instance map holds the first value minus a hand's rank on the hand, and likewise the second
# on its forearm.
# Where masks overlap the larger value stays, so hands precede forearms and better hands worse.
_HAND_VALUE = 127
FOREARM_VALUE = 63


@dataclass(frozen=True)
class HandOptions:
    """The settings of :func:`segment_hands`.

    Attributes:
        cut: The color models and the cut. Behind the detector there is one cut on the pixels, so
            ``side``, ``rounds``, ``smoothness``, ``shading`` and ``prior`` have no effect there.
        ellipse_luma: Seed from the skin ellipse within this range of Y, as the paper does, and
            use no detector.
        least_quality: An image whose best detection scores less than this gets an empty mask.
            Its other detections must also score at least 0.7.
    """

    cut: CutOptions = _CUT
    ellipse_luma: tuple[float, float] | None = None
    least_quality: float = DEFAULT_MIN_SCORE

    def __post_init__(self) -> None:
        if not isinstance(self.cut, CutOptions):
            raise TypeError(f"cut must be a CutOptions, not {self.cut!r}")
        if not 0 <= self.least_quality <= 1:
            raise ValueError(f"least_quality must lie in 0–1, not {self.least_quality}")


PRESETS = {"default": HandOptions(), "paper": HandOptions(PAPER, ellipse_luma=(80, 256))}


@dataclass(frozen=True, eq=False)
class HandMasks:
    """The segmented hands of one image.

    Attributes:
        detections: The hands, best first.
        instance_map: ``(H, W)`` ``uint8`` codes, from which the masks are derived.
        quality: The expected IoU of the hands' masks, weighted by area; 0 with no hand.
    """

    detections: Detections
    instance_map: Tensor
    quality: Tensor

    @cached_property
    def mask(self) -> Tensor:
        """``(H, W)`` ``bool``: the result of :func:`segment_hands`."""
        return self.instance_map.bool()

    @cached_property
    def masks(self) -> Tensor:
        """``(N, H, W)`` ``bool``: disjoint masks, one for each detection."""
        ranks = torch.arange(len(self.detections), device=self.instance_map.device)
        return (self.instance_map & FOREARM_VALUE) == (FOREARM_VALUE - ranks).byte().view(-1, 1, 1)

    def to(self, device: torch.device | str) -> "HandMasks":
        """Return these masks on ``device``."""
        return HandMasks(
            self.detections.to(device), self.instance_map.to(device), self.quality.to(device)
        )


def segment_hands(
    images: Images,
    preset: str | HandOptions = "default",
    include_forearm: bool = False,
    detector: HandDetector | None = None,
) -> Tensor | list[Tensor]:
    """Mask the hands in each image.

    Args:
        images: RGB, as ``(B, 3, H, W)``, ``(3, H, W)`` or a list of any sizes.
        preset: ``"default"``, ``"paper"`` or a :class:`HandOptions`. The paper's method uses no
            detector, and masks all skin.
        include_forearm: Grow each mask along the bare forearm.
        detector: A detector on the images' device. By default, the one in the package.

    Returns:
        ``bool`` masks, arranged like the images; empty where no hand is found.
    """
    options = from_preset(preset, PRESETS)
    if options.ellipse_luma is not None:
        return segment_skin(images, options.ellipse_luma, options.cut)

    def segment_stacks(stacks: list[Stack]) -> list[Tensor]:
        packed = PackedImages.pack([stack.images for stack in stacks])
        return packed.unpack_maps(
            segment_packed(packed, options, include_forearm, detector)[1].bool()
        )

    return ImageBatch(images).masks(segment_stacks, BYTES_PER_PIXEL, MIN_PIXELS)


def segment_hand_instances(
    images: Images,
    preset: str | HandOptions = "default",
    include_forearm: bool = False,
    detector: HandDetector | None = None,
) -> list[HandMasks]:
    """Run :func:`segment_hands`, and return each image's separate hands and their detections."""
    options = from_preset(preset, PRESETS)
    if options.ellipse_luma is not None:
        raise ValueError("a preset with ellipse_luma does not separate hands; use segment_hands")

    def segment_stacks(stacks: list[Stack]) -> list[HandMasks]:
        packed = PackedImages.pack([stack.images for stack in stacks])
        found, canvas = segment_packed(packed, options, include_forearm, detector)
        maps = (each for batch in packed.unpack_maps(canvas) for each in batch)
        return list(
            map(HandMasks, found.split_images(packed.sizes), maps, found.estimate_quality())
        )

    return ImageBatch(images).map_images(segment_stacks, BYTES_PER_PIXEL, MIN_PIXELS)


def segment_packed(
    images: PackedImages, options: HandOptions, include_forearm: bool, detector: HandDetector | None
) -> tuple[BatchDetections, Tensor]:
    """Return the detections, and the instance maps with one value for each pixel."""
    detector = detector or get_default_detector(images.pixels.device)
    found = detector.detect_batch(images, options.least_quality)
    if options.least_quality < DEFAULT_MIN_SCORE:
        confident = found.hands.scores >= DEFAULT_MIN_SCORE
        found = found.select_hands(confident | (found.compute_ranks() == 0))
    canvas = images.pixels.new_zeros(len(images.pixels) // 3)
    if len(found.hands):
        hands, ranks = found.hands, found.compute_ranks().byte()
        sides = (hands.boxes[:, 2:] - hands.boxes[:, :2]).amax(1).view(-1, 1, 1)
        logits = hands.mask_logits * (_FULL_WEIGHT_SIDE / sides).clamp(_MIN_LOGIT_WEIGHT, 1)
        coarse = CoarseMasks(found.image_indices, logits, hands.crop_boxes, hands.boxes)
        paint_masks(canvas, _HAND_VALUE - ranks, images, coarse, options.cut)
        if include_forearm:
            paint_masks(
                canvas, FOREARM_VALUE - ranks, images, find_forearms(images, found), options.cut
            )
    return found, canvas
