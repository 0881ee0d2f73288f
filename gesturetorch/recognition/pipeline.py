"""The path from photos to hands: propose, describe, classify, choose, and look again closely."""

import math
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gesturetorch.ops.stacks import Stack
from gesturetorch.recognition.describer import Describer
from gesturetorch.recognition.detector import Detector
from gesturetorch.recognition.head import Head
from gesturetorch.recognition.judge import Judge, without
from gesturetorch.recognition.locator import Candidates, Plan, given_boxes, propose
from gesturetorch.recognition.options import RecognizerOptions
from gesturetorch.recognition.photos import Photos
from gesturetorch.recognition.refiner import Refiner
from gesturetorch.recognition.resizing import resize
from gesturetorch.recognition.windows import exists, mirrored, moved, overlap
from gesturetorch.segmentation.hands import segment_hands

# Further views of a hand's best candidate, in the terms of `moved`.
_MOVES = (
    (0.07, 0, 0, 0, 0),
    (-0.07, 0, 0, 0, 0),
    (0, 0.07, 0, 0, 0),
    (0, -0.07, 0, 0, 0),
    (0, 0, 0.14, 0.14, 0),
    (0, 0, -0.14, -0.14, 0),
    (0, 0, -0.2, 0, 0),
    (0, 0, 0, -0.2, 0),
    (0, 0, 0, 0, 0.3),
    (0, 0, 0, 0, -0.3),
)
# Paper 1's cut is slow and its mask ends up in a small crop, so it sees at most this many pixels.
_SEGMENTED_PIXELS = 160 * 120
_AGREEMENT = 0.35
# Candidates are compared by their margins, so those beyond ±1 must mean something too.
_LEAK = 0.2


class Views(NamedTuple):
    """Candidates with their ``(n, K, classes)`` margins."""

    candidates: Candidates
    margins: Tensor

    @classmethod
    def of_fields(cls, fields: list[Tensor]) -> "Views":
        return cls(Candidates(*fields[:-1]), fields[-1])

    def fields(self) -> list[Tensor]:
        return [*self.candidates, self.margins]

    def of_photos(self, indices: Tensor) -> "Views":
        return self.of_fields([field[indices] for field in self.fields()])


class Pipeline(nn.Module):
    """The trained parts of a recogniser."""

    def __init__(self, options: RecognizerOptions, extractor: nn.Module):
        super().__init__()
        self.options, self.plan = options, Plan()
        self.detector, self.refiner = Detector(), Refiner()
        self.describer = Describer(extractor, options.crop_size)
        self.head = Head(options, _LEAK)
        self.judge = Judge()

    def forward(self, photos: Photos, boxed: bool | None, count: int) -> Tensor:
        """Find ``count`` hands in each photo.

        Args:
            photos: After :meth:`prepare`.
            boxed: Whether the photos have boxes; ``None`` if only some have.
            count: The number of hands.

        Returns:
            ``(n, count, 4 + classes)``: a box in pixels, or zeros for no known gesture, and
            the log-probabilities of the gestures and of no known gesture.
        """
        candidates, margins = self.view(photos, self.candidates(photos, boxed))
        found = []
        for _ in range(count):
            views = self.look_closer(photos, Views(candidates, margins))
            hand = self.judge.best(*views)
            scores = self.judge.log_probabilities(self.judge.evidence(*views, hand))
            box = hand.boxes[:, 0].clamp_min(0).minimum(photos.extents.repeat(1, 2)) * photos.units
            known = exists(hand.windows) & self.judge.accepts(scores)[:, None]
            found.append(torch.cat([box * known, scores.float()], 1))
            candidates = without(candidates, hand).where(photos.boxes[:, 2:3] == 0)
        return torch.stack(found, 1)

    def on(self, device: torch.device) -> "Pipeline":
        """This pipeline, or a copy of it if its tensors are on another device."""
        return self if self.judge.choice.device == device else deepcopy(self).to(device)

    def prepare(self, stacks: list[Stack]) -> list[Stack]:
        """In paper 1's way of locating, black out what is not skin."""
        if self.options.locate != "segment":
            return stacks
        reduced = [resize(stack.images, _segmenting_size(*stack.size)) for stack in stacks]
        masks = iter(segment_hands([image for images in reduced for image in images], "paper"))
        prepared = []
        for stack in stacks:
            kept = torch.stack([*islice(masks, len(stack))])[:, None].byte()
            kept = F.interpolate(kept, stack.size, mode="nearest-exact") if kept.numel() else kept
            prepared.append(replace(stack, images=stack.images * kept))
        return prepared

    def candidates(self, photos: Photos, boxed: bool | None) -> Candidates:
        """The given box of each photo that has one, and what the search proposes in the others."""
        if boxed is False:
            return propose(photos, self.options.locate, self.plan, self.detector, self.refiner)
        given = given_boxes(photos, self.plan, self.options.augment)
        if boxed and not self.plan.by_skin:
            return given
        found = self.candidates(photos, boxed=False)
        free = ~exists(given.windows[:, :1])
        # A model that learned from its own framing does best with that, if the box agrees.
        agrees = self.plan.by_skin & (overlap(found.windows, given.windows[:, :1]) > _AGREEMENT)
        found = found._replace(boxes=found.boxes.where(free[..., None], given.boxes[:, :1]))
        return Candidates.joined([given, found.where(free | agrees)])

    def view(self, photos: Photos, candidates: Candidates) -> Views:
        """Describe and classify the candidates."""
        rows = self.describer(photos, candidates.windows)
        return Views(candidates, self.head(rows.flatten(0, 1)).unflatten(0, rows.shape[:2]))

    def look_closer(self, photos: Photos, views: Views) -> Views:
        """Add views of the best candidate that are shifted, zoomed, turned and perhaps mirrored."""
        if not self.options.augment:
            return views
        best = self.judge.best(*views)
        moves = torch.tensor(_MOVES).to(best.windows.device, non_blocking=True)
        copies = Candidates(*(field.repeat_interleave(len(moves), 1) for field in best))
        windows = moved(copies.windows, moves)
        if self.plan.mirror:
            windows[:, ::2] = mirrored(windows[:, ::2])
        more = self.view(photos, copies._replace(windows=windows))
        return Views(
            Candidates.joined([views.candidates, more.candidates]),
            torch.cat([views.margins, more.margins], 1),
        )


def _segmenting_size(height: int, width: int) -> list[int]:
    scale = min((_SEGMENTED_PIXELS / max(height * width, 1)) ** 0.5, 1)
    return [math.ceil(height * scale), math.ceil(width * scale)]
