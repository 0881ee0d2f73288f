"""The compute stage of ``segment``: routing each photo to the method that its inputs select."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gesturetorch.batch.instances import UNLABELED_CATEGORY, Instance
from gesturetorch.batch.job import transfer
from gesturetorch.batch.tasks import DECIMALS, Sighting
from gesturetorch.data.photos import Photo
from gesturetorch.detection.detector import HandDetector
from gesturetorch.segmentation.grabcut import grabcut
from gesturetorch.segmentation.hands import segment_hand_instances, segment_hands
from gesturetorch.segmentation.quality import mask_quality

if TYPE_CHECKING:
    from gesturetorch.batch.predicting import Recognition


@dataclass(frozen=True)
class Segmentation:
    """The result for one photo. Masks have the size of ``Photo.image``.

    Attributes:
        mask: ``(h, w)`` ``bool``.
        instances: Each hand, best first, or the one object that a box or seeds mark.
        instance_masks: The mask of each instance, if requested and if there are several.
        hands: The model's hands, in the pixels of the file.
        quality: ``None`` if it was not computed.
    """

    mask: Tensor
    instances: tuple[Instance, ...]
    instance_masks: tuple[Tensor, ...] = ()
    hands: tuple[Sighting, ...] = ()
    quality: float | None = None


@dataclass(frozen=True)
class Segmenter:
    """Segments photos with ``grabcut``, with a model, or with ``segment_hands``.

    Attributes:
        recognition: Labels the hands, and locates them in photos without a box or seeds.
        detector: ``None`` for the shipped weights.
    """

    preset: str = "default"
    recognition: "Recognition | None" = None
    include_forearm: bool = False
    detector: HandDetector | None = None

    @property
    def settings(self) -> tuple:
        """The values that a result depends on."""
        return (
            self.preset,
            self.recognition and self.recognition.settings,
            self.include_forearm,
            self.detector and self.detector.fingerprint,
        )

    @property
    def category_names(self) -> list[str]:
        """The COCO categories: the model's labels in their order, and one for no label."""
        labels = map(str, self.recognition.model.labels) if self.recognition else ()
        return list(dict.fromkeys([*labels, UNLABELED_CATEGORY]))

    def segment(
        self, photos: list[Photo], device: torch.device, needs_quality: bool, needs_instances: bool
    ) -> list[Segmentation]:
        """Return a result on the CPU for each photo."""
        images = transfer([photo.image for photo in photos], device)
        by_index: dict[int, Segmentation] = {}
        if self.detector:
            self.detector.to(device)
        segment_unguided: Callable[[list[Tensor], list[Photo]], list[Segmentation]]
        if self.recognition:
            segment_unguided = self._segment_with_model
        elif self.preset == "paper":
            segment_unguided = self._segment_skin
        else:
            segment_unguided = partial(self._segment_hands, needs_instances=needs_instances)
        for guided, method in (True, self._segment_guided), (False, segment_unguided):
            if indices := [i for i, photo in enumerate(photos) if is_guided(photo) == guided]:
                subset = method([images[i] for i in indices], [photos[i] for i in indices])
                by_index.update(zip(indices, subset, strict=True))
        if needs_quality and (indices := [i for i, r in by_index.items() if r.quality is None]):
            masks = [by_index[i].mask for i in indices]
            values = mask_quality([images[i] for i in indices], masks, self.detector)
            for index, value in zip(indices, values.tolist(), strict=True):
                by_index[index] = replace(by_index[index], quality=round(value, DECIMALS))
        return _move_to_cpu([by_index[i] for i in range(len(photos))], needs_instances)

    def _segment_guided(self, images: list[Tensor], photos: list[Photo]) -> list[Segmentation]:
        seeds = [photo.seeds for photo in photos]
        masks = grabcut(
            images,
            boxes=[photo.box for photo in photos],
            seeds=seeds if any(entry is not None for entry in seeds) else None,
            preset=self.preset,
        )
        if self.recognition is None:
            return [Segmentation(mask, (Instance(),)) for mask in masks]
        found = map(self.recognition.in_file, self.recognition.find(images, photos), photos)
        return [
            Segmentation(mask, get_instances(hands[:1]) or (Instance(),), hands=hands)
            for mask, hands in zip(masks, found, strict=True)
        ]

    def _segment_with_model(self, images: list[Tensor], photos: list[Photo]) -> list[Segmentation]:
        assert self.recognition is not None
        found = self.recognition.find(images, photos)
        results = []
        for image, photo, hands, masks in zip(
            images, photos, found, self.recognition.segment_instances(images, found), strict=True
        ):
            mask = torch.stack(masks).any(0) if masks else torch.zeros_like(image[0]).bool()
            rows = self.recognition.in_file(hands, photo)
            results.append(Segmentation(mask, get_instances(rows), tuple(masks), rows))
        return results

    def _segment_hands(
        self, images: list[Tensor], photos: list[Photo], needs_instances: bool
    ) -> list[Segmentation]:
        found = segment_hand_instances(images, self.preset, self.include_forearm, self.detector)
        scores = iter(torch.cat([hands.detections.scores for hands in found]).tolist())
        qualities = torch.stack([hands.quality for hands in found]).tolist()
        return [
            Segmentation(
                hands.mask,
                tuple(
                    Instance(None, round(s, DECIMALS))
                    for s in islice(scores, len(hands.detections))
                ),
                tuple(hands.masks) if needs_instances and len(hands.detections) > 1 else (),
                quality=round(quality, DECIMALS),
            )
            for hands, quality in zip(found, qualities, strict=True)
        ]

    def _segment_skin(self, images: list[Tensor], photos: list[Photo]) -> list[Segmentation]:
        """The paper's method does not separate hands, so all skin is one instance."""
        masks = segment_hands(images, preset=self.preset)
        return [Segmentation(mask, (Instance(),)) for mask in masks]


def is_guided(photo: Photo) -> bool:
    """Whether a box or seeds mark the object in ``photo``."""
    return photo.box is not None or photo.seeds is not None


def get_instances(hands: tuple[Sighting, ...]) -> tuple[Instance, ...]:
    """Return the label and score of each hand."""
    return tuple(Instance(hand.label, hand.score) for hand in hands)


def _move_to_cpu(results: list[Segmentation], needs_instances: bool) -> list[Segmentation]:
    """Copy all masks in one transfer, without the instance masks that nothing reads."""
    groups = [
        (result.mask, *result.instance_masks)
        if needs_instances and len(result.instances) > 1
        else (result.mask,)
        for result in results
    ]
    masks = iter(transfer([mask for group in groups for mask in group], torch.device("cpu")))
    return [
        replace(result, mask=next(masks), instance_masks=tuple(next(masks) for _ in group[1:]))
        for result, group in zip(results, groups, strict=True)
    ]
