"""The kinds of output files, and how an earlier output of each kind is recognized."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from gesturetorch.data.fingerprints import compute_file_fingerprint
from gesturetorch.data.notes import read_note
from gesturetorch.data.receipts import read_receipt


@dataclass(frozen=True)
class OutputKind:
    """A kind of output file.

    Attributes:
        name: A noun for error messages and receipts, such as ``"prediction table"``.
        has_signature: Whether a file's content has the kind's format. A receipt takes precedence.
        uses_receipt: Whether each written file gets a receipt.
        is_media: Whether the file may have the suffix of an image or a video.
    """

    name: str
    has_signature: Callable[[Path], bool] = lambda _: False
    uses_receipt: bool = True
    is_media: bool = False

    def is_earlier_output(self, path: Path) -> bool:
        """Whether the existing file ``path`` is an unmodified output of this kind."""
        if self.uses_receipt and (receipt := read_receipt(path)):
            return receipt.get(compute_file_fingerprint(path)) == self.name
        return self.has_signature(path)


def _is_model_file(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return (file.metadata() or {}).get("format", "").startswith("gesturetorch.")
    except SafetensorError:
        return False


def _is_synthetic_photo(path: Path) -> bool:
    return (read_note(path) or {}).get("kind") == SYNTHETIC_PHOTO.name


MODEL = OutputKind("model", _is_model_file, uses_receipt=False)
SYNTHETIC_PHOTO = OutputKind(
    "synthetic photo", _is_synthetic_photo, uses_receipt=False, is_media=True
)
FIGURE = OutputKind("figure", is_media=True)
# A take cannot be computed again, so an existing one is always foreign.
RECORDED_CLIP = OutputKind("recorded clip", uses_receipt=False, is_media=True)
RENDERED_VIDEO = OutputKind("rendered video", is_media=True)


def make_text_kind(name: str, *prefixes: str, uses_receipt: bool = True) -> OutputKind:
    """Create the kind of a text file that starts with one of ``prefixes``."""
    encoded = tuple(prefix.encode() for prefix in prefixes)

    def has_prefix(path: Path) -> bool:
        with path.open("rb") as file:
            return file.read(max(map(len, encoded))).startswith(encoded)

    return OutputKind(name, has_prefix, uses_receipt)


def make_table_kind(name: str, *headers: Sequence[str]) -> OutputKind:
    """Create the kind of a CSV table whose columns are exactly one of ``headers``."""
    return make_text_kind(name, *(",".join(columns) + "\n" for columns in headers))
