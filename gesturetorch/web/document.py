"""One open photo: its editor, detected hands, accepted flag and undo history."""

import secrets
from dataclasses import dataclass

import torch
from torch import Tensor

from gesturetorch.data.images import read_image
from gesturetorch.ops.boxes import box_masks, check_boxes
from gesturetorch.ops.checks import check_choice
from gesturetorch.ops.stacks import FOREGROUND
from gesturetorch.segmentation.interactive import InteractiveSegmenter
from gesturetorch.segmentation.strokes import Points
from gesturetorch.web.box_table import Box
from gesturetorch.web.hands import (
    Hand,
    PixelBox,
    find_hands,
    find_hands_in_box,
    merge_hands,
    remove_hand,
)
from gesturetorch.web.store import Annotation, Store

_BRUSH_MODES = ("auto", "fine", "exact")
# A fine stroke changes the mask up to its own width away, but at least this many pixels.
_MIN_FINE_DISTANCE = 2
_NO_HAND, _NO_HAND_IN_BOX = "No hand found.", "No hand found in the box."


@dataclass(frozen=True)
class _HistoryEntry:
    """The state that the editor does not hold.

    Attributes:
        box: The photo's row of the box table. The editor has it only if the mask agrees with it.
        has_editor_step: Whether the edit that made this entry is in the editor's history too.
    """

    box: Box | None
    hands: tuple[Hand, ...]
    accepted: bool
    has_editor_step: bool = False


class Document:
    """A photo's saved annotation, with the edits made since it was loaded.

    An edit method returns a notice for the user if it changes nothing, and otherwise ``None``.

    Args:
        detect_hands: Whether to detect hands. They are the initial mask if none is saved.

    Attributes:
        revision: A random token that changes with every edit.
        last_request_id: The ID of the request that last edited the document.
    """

    def __init__(self, store: Store, name: str, detect_hands: bool):
        self._store, self._name = store, name
        self._original = self._on_disk = store.read_snapshot(name)
        self._image = read_image(store.get_photo_path(name))
        self.size = self._image.shape[1], self._image.shape[2]
        saved, self._report = store.read_annotation(name, self.size)
        mask, box = saved.mask, self._clip_box(saved.box)
        if saved.box and not box:
            self._report.notices.append(f"The box {saved.box} is empty or outside the photo.")
        hands = selected = find_hands(self._image) if detect_hands else ()
        if detect_hands and mask is None and saved.seeds is None:
            if box:
                hands, selected = find_hands_in_box(self._image, hands, box)
            if selected:
                mask = merge_hands(selected, self.size)
            else:
                self._report.notices.append(_NO_HAND_IN_BOX if box else _NO_HAND)
        elif mask is not None:
            box = self._get_compatible_box(box, mask, saved.seeds)
        self.editor = InteractiveSegmenter(self._image, start=mask, seeds=saved.seeds, box=box)
        self._history = [_HistoryEntry(saved.box, hands, saved.accepted)]
        self._redo_stack: list[_HistoryEntry] = []
        self.revision = self._saved_revision = secrets.token_hex(8)
        self.last_request_id: str | None = None

    @property
    def box(self) -> Box | None:
        return self._history[-1].box

    @property
    def hands(self) -> tuple[Hand, ...]:
        return self._history[-1].hands

    @property
    def accepted(self) -> bool:
        return self._history[-1].accepted

    @property
    def can_undo(self) -> bool:
        return len(self._history) > 1

    @property
    def can_redo(self) -> bool:
        return bool(self._redo_stack)

    def get_notice(self) -> str:
        """Return the problems found while loading, until the first edit."""
        return "" if self.can_undo else " ".join(self._report.notices)

    def is_stale(self) -> bool:
        """Whether another process has changed the photo or its annotation."""
        return self._store.read_snapshot(self._name) != self._on_disk

    def add_stroke(
        self, points: Points, foreground: bool, width: float, mode: str = "auto"
    ) -> None:
        """Draw a stroke. ``fine`` corrects the mask only near it, and ``exact`` only under it."""
        check_choice(mode, "mode", _BRUSH_MODES)
        max_distance = 0.0 if mode == "exact" else None
        if mode == "fine" and self.editor.mask.any():
            max_distance = max(width, _MIN_FINE_DISTANCE)
        self.editor.add_stroke(points, foreground, width, max_distance)
        self._record_edit(self.box, self.hands)

    def set_box(self, box: Box | None) -> None:
        if box is None and self.editor.box is None:
            self._push_entry(_HistoryEntry(None, self.hands, accepted=False))
        else:
            self.editor.set_box(box)
            self._record_edit(self.editor.box, self.hands)

    def clear_mask(self) -> None:
        self.editor.reset()
        self._record_edit(None, self.hands)

    def find_hand(self) -> str | None:
        """Replace the mask and strokes by the hand in the box, or without a box by all hands."""
        hands = selected = find_hands(self._image)
        if box := self._clip_box(self.box):
            hands, selected = find_hands_in_box(self._image, hands, box)
        if not selected:
            return _NO_HAND_IN_BOX if box else _NO_HAND
        self.editor.reset(merge_hands(selected, self.size), box=box)
        self._record_edit(self.box, hands)
        return None

    def set_hand_kept(self, hand_index: int, kept: bool) -> None:
        """Add a detected hand to the mask or remove it. Edits elsewhere are preserved."""
        if hand_index not in range(len(self.hands)):
            raise ValueError(f"hand_index must be in [0, {len(self.hands)}), got {hand_index}")
        hand, mask, seeds = self.hands[hand_index], self.editor.mask, self.editor.seeds
        mask = (
            mask | merge_hands([hand], self.size) if kept else remove_hand(mask, hand, self.hands)
        )
        seeds.masked_fill_((seeds == FOREGROUND) != mask, 0)
        self.editor.reset(mask, seeds, self._get_compatible_box(self.editor.box, mask, seeds))
        self._record_edit(self.box, self.hands)

    def accept_mask(self, allow_empty: bool = False) -> str | None:
        """Mark the photo as finished. An empty mask requires ``allow_empty``."""
        if self.accepted:
            return None
        if not allow_empty and not self.editor.mask.any():
            return "The mask is empty. Choose Accept as empty if the photo has nothing to mask."
        self._push_entry(_HistoryEntry(self.box, self.hands, accepted=True))
        return None

    def undo(self) -> None:
        if self.can_undo:
            self._redo_stack.append(entry := self._history.pop())
            if entry.has_editor_step:
                self.editor.undo()
            self.revision = secrets.token_hex(8)

    def redo(self) -> None:
        if self.can_redo:
            self._history.append(entry := self._redo_stack.pop())
            if entry.has_editor_step:
                self.editor.redo()
            self.revision = secrets.token_hex(8)

    def save(self) -> None:
        """Write any unsaved edits. With every edit undone, restore the original files.

        Raises:
            ConflictError: Another process has changed the files. Nothing was written.
        """
        if self.revision == self._saved_revision:
            return
        store, name, entry = self._store, self._name, self._history[-1]
        with store.lock_annotation(name, self._on_disk):
            try:
                if self.can_undo:
                    mask, seeds = self.editor.mask, self.editor.seeds
                    annotation = Annotation(mask, seeds, entry.box, entry.accepted)
                    store.write_annotation(
                        name, annotation, self._original, self._report.backup_paths
                    )
                else:
                    store.restore_snapshot(name, self._original)
            finally:
                # A partial write must not be mistaken for another process's change.
                self._on_disk = store.read_snapshot(name)
        self._saved_revision = self.revision

    def _clip_box(self, box: Box | None) -> PixelBox | None:
        """Return ``box`` in whole pixels of the photo, or ``None`` if it covers no pixel."""
        try:
            return None if box is None else tuple(check_boxes([box], [self.size])[0].tolist())
        except ValueError:
            return None

    def _get_compatible_box(
        self, box: PixelBox | None, mask: Tensor, seeds: Tensor | None
    ) -> PixelBox | None:
        """Return ``box``, or ``None`` if the editor would clip ``mask`` to it."""
        if box is None:
            return None
        clipped = mask & ~box_masks(torch.tensor([box]), self.size)[0]
        return None if (clipped if seeds is None else clipped & ~seeds.bool()).any() else box

    def _record_edit(self, box: Box | None, hands: tuple[Hand, ...]) -> None:
        self._push_entry(_HistoryEntry(box, hands, accepted=False, has_editor_step=True))

    def _push_entry(self, entry: _HistoryEntry) -> None:
        self._history.append(entry)
        self._redo_stack.clear()
        self.revision = secrets.token_hex(8)
