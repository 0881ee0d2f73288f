"""Training examples: some are kept in memory, and the rest are read as often as needed."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from gesturetorch.ops.boxes import Boxes, check_boxes
from gesturetorch.ops.checks import check_pixels, check_tensor, to_uint8
from gesturetorch.ops.devices import memory_budget
from gesturetorch.ops.stacks import ImageBatch, Images, Stack
from gesturetorch.recognition.ksvd import Progress
from gesturetorch.recognition.photos import BYTES_PER_PIXEL, Photos, group_photos

Label = str | int

FOLDS = 4
_LEAST_PIXELS = 128 * 128
# Training passes over the photos 10 to 25 times, so this much of them is decoded only once.
_KEPT_BYTES = 1 << 30


class Examples:
    """A dataset of ``(image, label)`` or ``(image, label, box or None)``, checked once.

    Attributes:
        labels: The sorted labels, without ``None``.
        targets: ``(N,)`` places in ``labels``; ``len(labels)`` for a counter-example.
        boxed: ``(N,)``, whether a photo has a box.
        folds: ``(N,)`` cross-validation folds. Each label's photos are cut into consecutive runs,
            because neighbouring files tend to show the same person.
    """

    def __init__(
        self,
        dataset: Any,
        device: torch.device,
        prepare: Callable[[list[Stack]], list[Stack]],
        progress: Progress | None,
    ):
        self._dataset, self._prepare, self.device = dataset, prepare, device
        self.progress: Progress = progress or (lambda *_: None)
        self._kept: list[tuple[Photos, Tensor]] = []
        self._room = _KEPT_BYTES
        given, boxed = [], []
        for index in range(len(dataset)):
            stack, label = self._read(index)
            given.append(label)
            boxed.append(stack.boxes is not None and label is not None)
            self.progress("Reading", index + 1, len(dataset))
        self.labels = sorted_labels(given)
        places = {label: place for place, label in enumerate([*self.labels, None])}
        self.targets = torch.tensor([places[label] for label in given])
        self.boxed = torch.tensor(boxed)
        totals, seen = Counter(given), Counter[Label | None]()
        folds = []
        for label in given:
            # The offset keeps the folds even, and none of them empty-handed, for rare labels.
            offset = places[label] if totals[label] < FOLDS else 0
            folds.append((seen[label] * FOLDS // totals[label] + offset) % FOLDS)
            seen[label] += 1
        self.folds = torch.tensor(folds)

    def __len__(self) -> int:
        return len(self.targets)

    @property
    def gestures(self) -> Tensor:
        """``(N,)``, false for the counter-examples."""
        return self.targets < len(self.labels)

    def held_out(self, indices: Tensor, real: Tensor) -> Tensor:
        """``(folds, rows)`` for the ``(n, K)`` real rows: all of a photo's stay in its fold."""
        return fold_masks(self.folds[indices].to(real.device)[:, None].expand_as(real)[real])

    def map(
        self, stage: str, indices: Tensor, work: Callable[[Photos, Tensor], Sequence[Tensor]]
    ) -> list[Tensor]:
        """Join the ``(n, ...)`` results of ``work(photos, their indices)``, ordered as ``indices``.

        The photos of one call all belong to one fold.
        """
        results: list[Tensor] = []
        places, done = torch.full((len(self),), -1), 0
        places[indices] = torch.arange(len(indices))
        for photos, members in self._groups(places >= 0):
            parts = work(photos, members)
            results = results or [p.new_empty(len(indices), *p.shape[1:]) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[places[members]] = part
            done += len(members)
            self.progress(stage, done, len(indices))
        return results

    def _groups(self, wanted: Tensor) -> Iterator[tuple[Photos, Tensor]]:
        """The ``(N,)`` ``wanted`` photos with their indices: those in memory, then the others."""
        unread = wanted.clone()
        for photos, members in self._kept:
            unread[members] = False
            if len(places := wanted[members].nonzero()[:, 0]):
                yield photos.part(places), members[places]
        for indices, stacks in self._chunks(unread):
            for photos, places in group_photos(self._prepare(stacks)):
                self._room -= photos.nbytes
                if self._room >= 0:
                    self._kept.append((photos, indices[places]))
                # A part, so that the float copy that a GPU samples from is not kept as well.
                yield photos.part(torch.arange(len(photos))), indices[places]

    def _chunks(self, wanted: Tensor) -> Iterator[tuple[Tensor, list[Stack]]]:
        budget = memory_budget(self.device) // BYTES_PER_PIXEL
        for fold in range(FOLDS):
            indices = (wanted & (self.folds == fold)).nonzero()[:, 0]
            stacks, pixels = [], 0
            for stop, index in enumerate(indices.tolist(), 1):
                stacks.append(self._read(index)[0])
                pixels += max(stacks[-1].images[0, 0].numel(), _LEAST_PIXELS)
                if pixels >= budget or stop == len(indices):
                    yield indices[stop - len(stacks) : stop], stacks
                    stacks, pixels = [], 0

    def _read(self, index: int) -> tuple[Stack, Label | None]:
        item = self._dataset[index]
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise TypeError(
                "fit takes images and labels, or a dataset of (image, label) or "
                f"(image, label, box), but item {index} is a {type(item).__name__}"
            )
        name = f"images[{index}]"
        image = to_uint8(check_pixels(check_tensor(item[0], name, "3 H W"), name))
        box = check_boxes(list(item[2:]) or [None], [(image.shape[1], image.shape[2])])
        boxes = box.to(self.device) if box.any() else None
        return Stack(image.as_subclass(Tensor)[None].to(self.device), boxes), _label(item[1], index)


def fold_masks(folds: Tensor) -> Tensor:
    """``(FOLDS, N)``: what each fold holds out. One that has everything holds out nothing."""
    held_out = folds == torch.arange(FOLDS, device=folds.device)[:, None]
    return held_out & ~held_out.all(1, keepdim=True)


def as_dataset(images: Images, labels: Any, boxes: Boxes | None) -> list[tuple]:
    """Images, labels and boxes in any of their arrangements, as a dataset."""
    batch = ImageBatch(images, boxes)
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    if not isinstance(labels, Sequence) or isinstance(labels, str):
        raise TypeError(f"labels must be a list of strings or integers, not {labels!r}")
    if len(labels) != len(batch):
        raise ValueError(f"there are {len(labels)} labels for {len(batch)} images")
    photos = [images] if isinstance(images, Tensor) and images.ndim == 3 else images
    rows = [[0]] * len(batch) if batch.boxes is None else batch.boxes.tolist()
    return list(zip(photos, labels, [row if any(row) else None for row in rows], strict=True))


def _label(value: Any, index: int) -> Label | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    if value is None or isinstance(value, str | Integral):
        return value  # type: ignore[return-value]
    raise TypeError(f"labels must be strings, integers or None, but label {index} is {value!r}")


def sorted_labels(given: list[Label | None]) -> list[Label]:
    labels = {label for label in given if label is not None}
    if len({isinstance(label, str) for label in labels}) > 1:
        raise TypeError("labels must be all strings or all integers, not a mixture")
    if len(labels) + (None in given) < 2:
        raise ValueError(
            "fit needs at least two labels, or one label and counter-examples, "
            f"but got {sorted(labels) or 'none'}"
        )
    return sorted(labels)
