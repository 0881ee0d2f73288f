"""Content hashes that tie an output to its input files and to the code that computed it."""

import hashlib
from functools import cache
from pathlib import Path

from gesturetorch.data.atomic import StrPath

_HEX_LENGTH = 32
_CHUNK_BYTES = 1 << 20
# These packages only parse options and display results.
_INTERFACE_PACKAGES = ("cli", "web")


def compute_fingerprint(*values: object) -> str:
    """Hash the ``repr`` of ``values``, which must be the same in every process."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_HEX_LENGTH]


def compute_file_fingerprint(path: StrPath) -> str:
    """Hash the bytes of the file at ``path``."""
    digest = hashlib.sha256()
    with Path(path).open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest()[:_HEX_LENGTH]


@cache
def compute_library_fingerprint() -> str:
    """Hash the library's source and shipped weights, which every stored result depends on.

    Unlike a version constant, this cannot be forgotten when an algorithm changes.
    """
    root = Path(__file__).parents[1]
    paths = (path for path in root.rglob("*") if path.suffix in (".py", ".safetensors"))
    names = sorted(path.relative_to(root).parts for path in paths)
    sources = (root.joinpath(*name) for name in names if name[0] not in _INTERFACE_PACKAGES)
    return compute_fingerprint(*map(compute_file_fingerprint, sources))
