"""The open photos of one server: revisions, conflict detection and saving."""

from collections.abc import Callable
from threading import Lock
from typing import Any

from torch import Tensor

from gesturetorch.batch.faults import describe
from gesturetorch.data.folders import png_name
from gesturetorch.web.document import Document
from gesturetorch.web.encoding import encode_patch, escape_invalid_utf8
from gesturetorch.web.selection import Selection
from gesturetorch.web.store import ConflictError, Status, Store

# Limits of the cache of open documents, which hold the undo history.
_MAX_OPEN_PIXELS = 50_000_000
_MAX_OPEN_DOCUMENTS = 20

State = dict[str, Any]


class Workspace:
    """Open, edit and save photos by their index in ``names``. All methods are thread-safe.

    An edit names the revision that its page displays. It is applied only if that is the document's
    revision and the files are as the document last read or wrote them.

    Args:
        detect_hands: Whether to detect hands in each photo as it opens.
    """

    def __init__(self, store: Store, selection: Selection, detect_hands: bool = False):
        self.store, self.names, self._collisions = store, selection.names, selection.collisions
        self._detect_hands = detect_hands
        self._lock = Lock()
        self._documents: dict[int, Document] = {}  # Least recently used first.
        self._save_errors: dict[int, str] = {}
        # The revision, mask and seeds of the last response: the base of the next patches.
        self._last_sent: tuple[str, Tensor, Tensor] | None = None

    def get_status(self, index: int) -> Status:
        """Read a photo's status from disk."""
        name = self.names[index]
        if name in self._collisions:
            return "skipped" if self.store.is_skipped(name) else "pending"
        return self.store.get_status(name)

    def get_save_errors(self) -> dict[int, str]:
        """Return a message for each photo whose edits exist only in memory."""
        return self._save_errors.copy()

    def is_stale(self, index: int, revision: str) -> bool:
        """Whether an open photo has changed since ``revision``. Does not wait for an edit."""
        document = self._documents.get(index)
        return document is not None and (document.revision != revision or document.is_stale())

    def open_photo(self, index: int) -> State:
        """Return a photo's full state."""
        with self._lock:
            return self._build_state(index, self._get_document(index), None)

    def edit_photo(
        self,
        index: int,
        edit: Callable[[Document], str | None],
        revision: str | None,
        request_id: str | None,
    ) -> State:
        """Apply and save an edit, and return the state as patches against ``revision``.

        Args:
            edit: Changes the document, and returns a notice for the user or ``None``.
            revision: The revision that the page displays.
            request_id: A retry repeats it, so that the edit is applied once.

        Raises:
            ConflictError: ``revision`` is stale. Nothing was changed.
        """
        with self._lock:
            document = self._get_document(index)
            if request_id is not None and request_id == document.last_request_id:
                return self._build_state(index, document, None)
            if revision != document.revision:
                raise ConflictError
            notice = edit(document)
            document.last_request_id = request_id
            try:
                self._save_document(index)
            except ConflictError:
                del self._documents[index]
                self._save_errors.pop(index, None)
                raise
            return self._build_state(index, document, revision) | {"notice": notice}

    def skip_photo(self, index: int) -> None:
        """Mark a photo as skipped. It need not be readable."""
        self.store.mark_skipped(self.names[index])

    def retry_saves(self) -> dict[int, str]:
        """Save every unsaved photo again, and return :meth:`get_save_errors`."""
        with self._lock:
            for index in list(self._save_errors):
                try:
                    self._save_document(index)
                except ConflictError as error:
                    self._record_save_error(index, error)
            return self.get_save_errors()

    def _save_document(self, index: int) -> None:
        try:
            self._documents[index].save()
        except ConflictError:
            raise
        except Exception as error:  # Whatever the cause, the page must not show "Saved".
            self._record_save_error(index, error)
        else:
            self._save_errors.pop(index, None)

    def _record_save_error(self, index: int, error: Exception) -> None:
        message = f"{self.names[index]} is not saved: {describe(error)}"
        self._save_errors[index] = escape_invalid_utf8(message)

    def _get_document(self, index: int) -> Document:
        """Return the cached document, or load it if it is absent or its files have changed."""
        name = self.names[index]
        if owner := self._collisions.get(name):
            raise ValueError(
                f"{name} and {owner} would share the mask {png_name(name)}; "
                "rename one of them and restart, or skip this one"
            )
        document = self._documents.get(index)
        if document is None or document.is_stale():
            document = Document(self.store, name, self._detect_hands)
            self._save_errors.pop(index, None)
        self._documents.pop(index, None)
        self._evict_documents()
        self._documents[index] = document
        return document

    def _evict_documents(self) -> None:
        """Make room for one document. Unsaved documents are never evicted."""
        documents = self._documents
        for index in [index for index in documents if index not in self._save_errors]:
            pixel_count = sum(
                height * width for height, width in (d.size for d in documents.values())
            )
            if len(documents) >= _MAX_OPEN_DOCUMENTS or pixel_count > _MAX_OPEN_PIXELS:
                del documents[index]

    def _build_state(self, index: int, document: Document, base_revision: str | None) -> State:
        mask, seeds = document.editor.mask, document.editor.seeds
        base = self._last_sent if self._last_sent and self._last_sent[0] == base_revision else None
        self._last_sent = document.revision, mask, seeds
        return {
            "revision": document.revision,
            "height": document.size[0],
            "width": document.size[1],
            "empty": not mask.count_nonzero(),
            "incremental": base is not None,
            "mask": encode_patch(mask, base[1] if base else None),
            "seeds": encode_patch(seeds, base[2] if base else None),
            "box": document.box,
            "hands": [{"box": hand.box, "kept": hand.is_in_mask(mask)} for hand in document.hands],
            "canUndo": document.can_undo,
            "canRedo": document.can_redo,
            "accepted": document.accepted,
            "status": self.get_status(index),
            "saveErrors": self.get_save_errors(),
            "notice": escape_invalid_utf8(document.get_notice()) or None,
        }
