"""Container metadata that Pillow does not expose, or fails on although the pixels are intact."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from typing import IO

from PIL import PngImagePlugin

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_METADATA_CHUNKS = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")
# What precedes the zlib stream: a keyword, and for iTXt a language and a translated keyword.
_COMPRESSED_TEXT_PREFIXES = {
    b"zTXt": re.compile(rb"[^\0]*\0\0"),
    b"iTXt": re.compile(rb"[^\0]*\0\x01\0[^\0]*\0[^\0]*\0"),
}
# AVIF stores the primary image's properties first, near the start of the file.
_AVIF_HEADER_BYTES = 1 << 14
_NCLX_BOX = re.compile(rb"colrnclx(.{4})", re.DOTALL)


def drop_unreadable_png_metadata(file: IO[bytes]) -> IO[bytes]:
    """Return ``file``, or a copy without the EXIF and text chunks for which Pillow refuses a PNG.

    Those have a wrong CRC, or decompress to more than ``PngImagePlugin.MAX_TEXT_CHUNK`` bytes.
    """
    dropped = [
        (offset, size)
        for kind, offset, size in _iterate_png_chunks(file)
        if kind in _PNG_METADATA_CHUNKS and not _is_readable_chunk(kind, file.read(size - 8))
    ]
    file.seek(0)
    if not dropped:
        return file
    parts = []
    for offset, size in dropped:
        parts.append(file.read(offset - file.tell()))
        file.seek(offset + size)
    return io.BytesIO(b"".join([*parts, file.read()]))


def read_cicp_codes(file: IO[bytes], image_format: str | None) -> dict[str, int] | None:
    """Read the color space codes of an AVIF or PNG file, as pillow-heif reports them for HEIC."""
    position, codes = file.tell(), None
    if image_format == "AVIF":
        file.seek(0)
        if match := _NCLX_BOX.search(file.read(_AVIF_HEADER_BYTES)):
            codes = struct.unpack(">HH", match[1])
    elif image_format == "PNG":
        for kind, _, _ in _iterate_png_chunks(file):
            if kind in (b"cICP", b"IDAT"):
                codes = tuple(file.read(2)) if kind == b"cICP" else None
                break
    file.seek(position)
    return {"color_primaries": codes[0], "transfer_characteristics": codes[1]} if codes else None


def _iterate_png_chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Yield each chunk's type, offset and total size, with ``file`` positioned at its data."""
    file.seek(0)
    offset = len(_PNG_SIGNATURE)
    if file.read(offset) != _PNG_SIGNATURE:
        return
    while len(header := file.read(8)) == 8 and header[4:].isalpha() and header[4:] != b"IEND":
        size = (
            int.from_bytes(header[:4]) + 12
        )  # The length, the type and the CRC have 4 bytes each.
        yield header[4:], offset, size
        offset = file.seek(offset + size)


def _is_readable_chunk(kind: bytes, data_and_crc: bytes) -> bool:
    data, crc = data_and_crc[:-4], int.from_bytes(data_and_crc[-4:])
    if zlib.crc32(data, zlib.crc32(kind)) != crc:
        return False
    pattern = _COMPRESSED_TEXT_PREFIXES.get(kind)
    if pattern is None or not (prefix := pattern.match(data)):
        return True
    decompressor = zlib.decompressobj()
    try:
        decompressor.decompress(data[prefix.end() :], PngImagePlugin.MAX_TEXT_CHUNK)
    except zlib.error:
        return False
    return not decompressor.unconsumed_tail
