"""What ``evaluate`` writes: a table of every file, and pictures of the worst."""

from collections.abc import Sequence
from pathlib import Path

import torch

from gesturetorch.batch.scoring import Verdict
from gesturetorch.batch.tasks import HAND_COLUMNS
from gesturetorch.data.images import read_image
from gesturetorch.data.masks import read_mask
from gesturetorch.data.output_kinds import FIGURE, make_table_kind
from gesturetorch.data.outputs import OutputGuard
from gesturetorch.data.photos import read_photo
from gesturetorch.data.tables import table_writer
from gesturetorch.data.video import is_video, middle_frame
from gesturetorch.evaluation.classification import Confusion, label_text
from gesturetorch.evaluation.sheets import Tile, draw_confusion, draw_contact_sheet
from gesturetorch.recognition.masks import masks_in_boxes

_WORST_DRAWN = 24
_SIDE = 640
_LABEL_COLUMNS, _MASK_COLUMNS = ("file", "true", *HAND_COLUMNS), ("file", "iou")


def claim_review_files(guard: OutputGuard, directory: Path, for_model: bool) -> None:
    """Claim what :func:`write_label_review`, or else :func:`write_mask_review`, writes."""
    table_kind = make_table_kind("evaluation table", _LABEL_COLUMNS, _MASK_COLUMNS)
    guard.claim_file(directory / "results.csv", table_kind)
    guard.claim_file(directory / "worst.png", FIGURE)
    if for_model:
        guard.claim_file(directory / "confusion.png", FIGURE)


def write_label_review(out: Path, verdicts: Sequence[Verdict], confusion: Confusion) -> None:
    """The worst cases are the surest mistakes, and after them the least sure right answers."""
    with table_writer(out / "results.csv", _LABEL_COLUMNS) as write:
        for example, outcome in verdicts:
            write([example.name, example.label, *outcome.hand_cells()[0]])
    draw_confusion(out / "confusion.png", confusion)
    worst = sorted(verdicts, key=lambda v: (v.right, v.score if v.right else -v.score))
    tiles = [_label_tile(verdict) for verdict in worst[:_WORST_DRAWN]]
    draw_contact_sheet(out / "worst.png", tiles, "Worst cases: true label → predicted label, score")


def write_mask_review(
    out: Path,
    scores: dict[str, float],
    masks: dict[str, Path],
    truths: dict[str, Path],
    photos: dict[str, Path],
) -> None:
    """All four mappings go by the masks' names. A mask without a photo is drawn on grey."""
    with table_writer(out / "results.csv", _MASK_COLUMNS) as write:
        for name, score in scores.items():
            write([name, round(score, 4)])
    tiles = []
    for name in sorted(scores, key=scores.__getitem__)[:_WORST_DRAWN]:
        mask, truth = read_mask(masks[name]).mask, read_mask(truths[name]).mask
        image = (
            read_image(photos[name])
            if name in photos
            else torch.tensor(200).byte().expand(3, *mask.shape)
        )
        if image.shape[1:] != mask.shape:
            raise ValueError(f"{photos[name]} and its mask {masks[name]} differ in size")
        step = -(-max(mask.shape) // _SIDE)
        image, mask, truth = (x[..., ::step, ::step].clone() for x in (image, mask, truth))
        tiles.append(Tile(image, f"{name}\nIoU {scores[name]:.3f}", mask, truth))
    draw_contact_sheet(out / "worst.png", tiles, "Worst masks in green, the truth in magenta")


def _label_tile(verdict: Verdict) -> Tile:
    example, outcome = verdict
    labels = f"{label_text(example.label)} → {label_text(verdict.label)}, {verdict.score:.2f}"
    if is_video(example.path):
        return Tile(
            middle_frame(example.path), f"{example.name}\n{labels}", wrong=not verdict.right
        )
    photo = read_photo(example.path, _SIDE, outcome.hands[0].box if outcome.hands else None)
    mask = (
        None if photo.box is None else masks_in_boxes([photo.image], torch.tensor([[photo.box]]))[0]
    )
    return Tile(photo.image, f"{example.name}\n{labels}", mask, None, photo.box, not verdict.right)
