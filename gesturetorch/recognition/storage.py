"""Model files: safetensors with a format version, a checksum and JSON fields in the metadata."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gesturetorch.data.atomic import StrPath, atomic_path

FORMAT, VERSION = "gesturetorch.GestureRecognizer", 3

_FIRST_VERSION_WITH_CHECKSUM = 3
# A safetensors file starts with the length of its JSON header, which is padded to this alignment.
_LENGTH_BYTES = _HEADER_ALIGNMENT = 8


class ModelFile(NamedTuple):
    """The content of a model file. ``metadata`` holds each field as JSON text."""

    tensors: dict[str, Tensor]
    metadata: dict[str, str]

    @property
    def has_checksum(self) -> bool:
        return "checksum" in self.metadata

    def parse_field(self, name: str) -> Any:
        """Parse the metadata field ``name``, or raise a ``ValueError`` that names it."""
        try:
            return json.loads(self.metadata[name])
        except (KeyError, RecursionError, ValueError):
            raise ValueError(f"the metadata field {name} is missing or is not JSON") from None


def write_model(path: StrPath, tensors: dict[str, Tensor], fields: dict[str, Any]) -> None:
    """Write ``tensors`` and the JSON ``fields`` atomically. Equal inputs give identical bytes."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    metadata = {name: json.dumps(value) for name, value in fields.items()}
    metadata |= {"format": FORMAT, "format_version": str(VERSION)}
    metadata["checksum"] = _compute_checksum(tensors, metadata)
    with atomic_path(path) as partial:
        partial.write_bytes(_sort_header(save(tensors, metadata)))


def read_model(path: StrPath) -> ModelFile:
    """Read a model file and verify its checksum. Reading runs no code from the file.

    Raises:
        OSError: The file cannot be opened.
        ValueError: It is truncated, damaged, of another format, or from a newer version.
    """
    Path(path).open("rb").close()  # Python's own error names the path and the cause.
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version = _get_format_version(path, metadata)
            # The copies outlive the file, which safetensors only maps.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a gesturetorch model ({error})") from None
    model_file = ModelFile(tensors, metadata)
    needs_checksum = model_file.has_checksum or version >= _FIRST_VERSION_WITH_CHECKSUM
    if needs_checksum and metadata.get("checksum") != _compute_checksum(tensors, metadata):
        raise ValueError(f"{path} is a damaged model: its checksum does not match its content")
    return model_file


def _get_format_version(path: StrPath, metadata: dict[str, str]) -> int:
    version = metadata.get("format_version", "")
    if metadata.get("format") != FORMAT or not version.isdecimal():
        raise ValueError(f"{path} is a safetensors file, but not a gesturetorch model")
    if int(version) > VERSION:
        raise ValueError(
            f"{path} has the model format {version}, newer than the {VERSION} that this version "
            "of gesturetorch reads; upgrade gesturetorch"
        )
    return int(version)


def _compute_checksum(tensors: dict[str, Tensor], metadata: dict[str, str]) -> str:
    """SHA-256 of every other metadata field, and of each tensor's name, dtype, shape and bytes."""
    fields = {name: value for name, value in metadata.items() if name != "checksum"}
    digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, str(tensor.dtype), list(tensor.shape)]).encode())
        if tensor.numel():
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
    return f"sha256:{digest.hexdigest()}"


def _sort_header(content: bytes) -> bytes:
    """Sort the keys of a safetensors header. The library writes the metadata in random order."""
    data_offset = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    entries = json.loads(content[_LENGTH_BYTES:data_offset])
    header = json.dumps(entries, separators=(",", ":"), sort_keys=True).encode()
    header += b" " * (-len(header) % _HEADER_ALIGNMENT)
    return len(header).to_bytes(_LENGTH_BYTES, "little") + header + content[data_offset:]
