"""A hidden file beside an output that records its kind and its content hash.

A table, a video or a figure does not show who wrote it, or whether it was edited afterwards.
"""

import json
from pathlib import Path

from gesturetorch.data.atomic import atomic_file, follow_link, get_hidden_path
from gesturetorch.data.fingerprints import compute_file_fingerprint


def read_receipt(path: Path) -> dict[str, str]:
    """Map each recorded fingerprint of the output ``path`` to its kind; empty without a receipt."""
    try:
        return dict(json.loads(_get_receipt_path(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def write_receipt(path: Path, kind_name: str, new_file: Path) -> None:
    """Record ``new_file``, which is about to replace the output ``path``.

    The entry of the current file is kept, because the process may be killed before the rename.
    """
    receipt = {}
    if path.is_file() and (previous := read_receipt(path)):
        current = compute_file_fingerprint(path)
        receipt = {current: previous[current]} if current in previous else {}
    receipt[compute_file_fingerprint(new_file)] = kind_name
    with atomic_file(_get_receipt_path(path), text=True) as file:
        json.dump(receipt, file)


def _get_receipt_path(path: Path) -> Path:
    return get_hidden_path(follow_link(path), ".receipt")
