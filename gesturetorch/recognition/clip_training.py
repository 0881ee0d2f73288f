"""Training a :class:`PostureHead` on clips, which show their posture only part of the time."""

import torch
import torch.nn.functional as F
from torch import Tensor

from gesturetorch.recognition.algebra import evenly, squared_distances
from gesturetorch.recognition.examples import FOLDS, fold_masks
from gesturetorch.recognition.finger_prior import FingerPrior
from gesturetorch.recognition.postures import PostureHead, clip_evidence
from gesturetorch.recognition.view_augment import ViewAugmenter

_SAMPLE_VIEWS, _TRAINING_ROWS, _MOST_COPIES = 1500, 6000, 16
# A frame's likeness to a clip is its mean likeness to this many of that clip's frames.
_NEIGHBOURS, _LIKENESS_RATE = 3, 1.5
# Weights in a frame's merit, beside its likeness to the label's other clips.
_LASTING, _OUTLINE, _UNITY = 0.5, 0.8, 0.3
# The best frames are this share of a clip. Others join them if they are this much like them.
_CORE_SHARE, _ALIKE = 0.15, 0.55
_RESTING_GAP, _ADOPTED = 0.1, 0.4
_IMPOSTOR_SHARE = 0.12
_COMMONNESS_WEIGHT, _LEAST_EVIDENCE = 0.6, -1.5


class ClipTraining:
    """Finds the frames that show each clip's posture; :meth:`fit` then trains on them.

    Args:
        postures: What is trained.
        clips: The views of each clip. None is empty.
        targets: ``(clips,)`` class numbers, and ``classes`` for a counter-example.
        classes: The number of postures.

    Attributes:
        telling: For each clip the places of those frames, the most telling first.
    """

    def __init__(self, postures: PostureHead, clips: list[Tensor], targets: Tensor, classes: int):
        self.postures, self.clips, self.classes = postures, clips, classes
        self.targets = targets.to(clips[0].device)
        self._augmenter = ViewAugmenter(self.targets.device)
        views = torch.cat(clips)
        sample = views[evenly(len(views), _SAMPLE_VIEWS)]
        if postures.options.augment:
            sample = torch.cat([sample[::2], self._augmenter.varied(sample[1::2], True)])
        postures.fit_scaling(postures.describe(sample))
        self._rows = [self._describe(clip) for clip in clips]
        self._bank = torch.nn.utils.rnn.pad_sequence(self._rows, True, 1e3)
        self.telling, self._resting = zip(*map(self._sort_frames, range(len(clips))), strict=True)

    def fit(self, fingers: list[Tensor] | None = None) -> list[int]:
        """Train, and return each clip's class by a head that has not seen that clip.

        Args:
            fingers: Each clip's ``(frames, 3)`` finger counts, if the postures are to use them.
        """
        rows, targets, owners = self.examples()
        # Takes that follow each other are most alike, so a label's clips are cut into runs.
        same = self.targets[:, None] == self.targets
        folds = same.tril(-1).sum(1) * FOLDS // same.sum(1)
        held_out = fold_masks(folds)
        heads = self.postures.head.fit(rows, targets, self.classes + 1, held_out[:, owners])
        seen = [self.postures.head(clip) for clip in self._rows]
        unseen = [heads[fold](clip) for fold, clip in zip(folds.tolist(), self._rows, strict=True)]
        members = F.one_hot(self.targets, self.classes + 1)[:, :-1].bool()
        if fingers is not None:
            fingers = [counts.to(rows.device) for counts in fingers]
            telling = [counts[at] for counts, at in zip(fingers, self.telling, strict=True)]
            seen = list(map(self.postures.prior.fit(telling, members), seen, fingers))
            priors = [FingerPrior().fit(telling, members & ~out[:, None]) for out in held_out]
            unseen = [priors[f](unseen[i], fingers[i]) for i, f in enumerate(folds.tolist())]
        self.postures.commonness = _commonness(seen, members)
        return [int(self.postures.clip_probabilities(margins).argmax()) for margins in unseen]

    def examples(self) -> tuple[Tensor, Tensor, Tensor]:
        """The training rows, their classes and their clips."""
        options = self.postures.options
        copies = min(_TRAINING_ROWS // sum(map(len, self.telling)), _MOST_COPIES)
        mirror = self._mirrors_are_alike() if options.mirror is None else options.mirror
        known = torch.cat([rows[at] for rows, at in zip(self._rows, self.telling, strict=True)])
        names = self.targets.repeat_interleave(self.targets.new_tensor([*map(len, self.telling)]))
        parts = []
        for index, (views, rows) in enumerate(zip(self.clips, self._rows, strict=True)):
            telling, resting, own = self.telling[index], self._resting[index], self.targets[index]
            # A rest that is another label's posture, as a fist may be, is an example of that one.
            if views.shape[1] == 1 and len(resting):
                likeness, nearest = (_like(rows[resting], known) * (names != own)).max(1)
                adopted = likeness >= _ADOPTED
                parts.append((rows[resting[adopted]], names[nearest[adopted]], index))
                resting = resting[~adopted]
            shown, other = rows[telling], rows[resting]
            if options.augment:
                more = self._copies(views[telling], views[resting], max(copies - 1, 1), mirror)
                shown, other = torch.cat([shown, more[0]]), torch.cat([other, more[1]])
            parts.append((shown, own.expand(len(shown)), index))
            parts.append((other, own.new_full((len(other),), self.classes), index))
        return (
            torch.cat([rows for rows, _, _ in parts]),
            torch.cat([classes for _, classes, _ in parts]),
            torch.cat([torch.full_like(classes, index) for _, classes, index in parts]),
        )

    def _copies(
        self, telling: Tensor, resting: Tensor, count: int, mirror: bool
    ) -> tuple[Tensor, Tensor]:
        """The rows of ``count`` copies of each telling view, and of things that are no posture."""
        augmenter, repeated = self._augmenter, telling.repeat(count, 1, 1, 1, 1)
        marred = augmenter.barred(augmenter.blurred(repeated))
        shown = self._describe(augmenter.varied(marred, mirror), repeated)
        impostors = augmenter.impostors(repeated[: 3 + int(len(repeated) * _IMPOSTOR_SHARE)])
        return shown, self._describe(augmenter.varied(torch.cat([resting, impostors]), mirror))

    def _sort_frames(self, index: int) -> tuple[Tensor, Tensor]:
        """The frames that tell this clip's label, and those in which the hand only rests.

        A telling frame lasts, recurs in the label's other clips, and is absent from the rest.
        It also tends to have a long outline, since a hand rests as a fist.
        """
        rows, same = self._rows[index], self.targets == self.targets[index]
        if self.targets[index] == self.classes:
            everything = torch.arange(len(rows), device=rows.device)
            return everything, everything[:0]
        likeness = self._likeness(rows)
        lasting, rivals = likeness[:, index], likeness * ~same
        recurring = ((likeness * same).sum(1) - lasting) / (same.sum() - 1).clamp_min(1)
        elsewhere = rivals.topk(min(_NEIGHBOURS, max(int((~same).sum()), 1)), 1).values.mean(1)
        outline = (self.clips[index][:, 0, 1] / 255).diff().abs().sum((1, 2)).add(1).log()
        merit = _LASTING * lasting + recurring - elsewhere + _OUTLINE * outline
        merit = _against_strays(merit, rows)
        best = merit.topk(max(round(len(rows) * _CORE_SHARE), min(len(rows), 2))).indices
        like_best = _like(rows, rows[best]).topk(min(2, len(best)), 1).values.mean(1)
        order = merit.argsort(descending=True, stable=True)
        alike = (like_best > elsewhere) & (like_best > _ALIKE)
        telling = order[alike.index_fill(0, best, True)[order]]
        return telling, (like_best + _RESTING_GAP < elsewhere).nonzero()[:, 0]

    def _likeness(self, rows: Tensor) -> Tensor:
        """``(N, clips)`` in 0–1."""
        likeness = _like(rows, self._bank.flatten(0, 1)).unflatten(1, self._bank.shape[:2])
        return likeness.topk(min(_NEIGHBOURS, likeness.shape[2]), 2).values.mean(2)

    def _mirrors_are_alike(self) -> bool:
        """False if a posture's mirror image is another posture, as with pointing left and right."""
        best = torch.stack([clip[at[0]] for clip, at in zip(self.clips, self.telling, strict=True)])
        rows, rivals = self._describe(best), self.targets[:, None] != self.targets
        mirrored = (_like(self._describe(best.flip(-1)), rows) * rivals).amax(1)
        gains = mirrored - (_like(rows, rows) * rivals).amax(1)
        return all(gains[self.targets == c].mean() < 0.15 for c in self.targets.unique())

    def _describe(self, views: Tensor, originals: Tensor | None = None) -> Tensor:
        return self.postures.reduce(self.postures.describe(views, originals))


def _against_strays(merit: Tensor, rows: Tensor) -> Tensor:
    """Share each frame's merit with those around it, and favour the posture of the very best."""
    merit = F.avg_pool1d(F.pad(merit[None], (2, 2), mode="replicate"), 5, 1)[0]
    return merit + _UNITY * _like(rows, rows[merit.argmax(), None])[:, 0]


def _commonness(margins: list[Tensor], members: Tensor) -> Tensor:
    """From each clip's margins, and ``(clips, postures)`` flags of its label."""
    evidence = torch.stack([*map(clip_evidence, margins)]).clamp_min(_LEAST_EVIDENCE)
    means = (evidence * ~members).sum(0) / (~members).sum(0).clamp_min(1)
    return _COMMONNESS_WEIGHT * (means - means.min())


def _like(rows: Tensor, others: Tensor) -> Tensor:
    return squared_distances(rows, others).clamp_max_(20).mul_(-_LIKENESS_RATE).exp_()
