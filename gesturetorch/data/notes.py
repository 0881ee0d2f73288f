"""A note in a PNG's text chunk, which says that this library wrote the file, and from what.

The note is renamed into place with the pixels, so the two can never disagree.
"""

import json
import os
import struct
from pathlib import Path
from typing import Any

from PIL.PngImagePlugin import PngInfo

from gesturetorch.data.atomic import StrPath

Note = dict[str, Any]

_KEYWORD = "gesturetorch"
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END = b"IEND\xaeB`\x82"


def note_chunk(note: Note | None) -> PngInfo:
    """``note`` as the ``pnginfo`` of Pillow's ``save``."""
    chunks = PngInfo()
    if note is not None:
        chunks.add_text(_KEYWORD, json.dumps(note))
    return chunks


def read_note(path: StrPath) -> Note | None:
    """The note of a PNG, without decoding it; ``None`` for any other file.

    A file that was cut short, as by a power failure, has the empty note.
    """
    lead = _KEYWORD.encode() + b"\0"
    with Path(path).open("rb") as file:
        if file.read(8) != _SIGNATURE:
            return None
        while len(header := file.read(8)) == 8 and header[4:] != b"IDAT":
            (length,) = struct.unpack(">I", header[:4])
            end = file.tell() + length + 4
            if header[4:] == b"tEXt" and file.read(len(lead)) == lead:
                text = file.read(max(length - len(lead), 0))
                file.seek(-len(_END), os.SEEK_END)
                try:
                    return dict(json.loads(text)) if file.read() == _END else {}
                except (ValueError, TypeError):
                    return {}
            file.seek(end)
    return None
