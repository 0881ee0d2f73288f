"""Checks for ``annotate``, which edits its outputs in place and therefore claims none of them."""

from collections.abc import Iterable
from pathlib import Path


def prepare_files(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse output tables that cannot be written, or that would replace one of ``inputs``."""
    from gesturetorch.data.output_kinds import OutputKind
    from gesturetorch.data.outputs import OutputGuard

    with OutputGuard(overwrite=True, input_paths=inputs) as guard:
        for path in outputs:
            guard.claim_file(path, OutputKind("table", uses_receipt=False))


def check_folders(outputs: Iterable[Path]) -> None:
    """Refuse output directories that cannot be written, or that are the same directory."""
    from gesturetorch.data.outputs import OutputGuard, check_writable

    guard = OutputGuard()
    for directory in outputs:
        guard.reserve_path(directory)
        check_writable(directory)
