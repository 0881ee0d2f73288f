"""Finding the images in a folder, lazily and in a fixed order."""

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.image_formats import open_image
from gesturetorch.data.notes import Note, read_note

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".webp", ".tif", ".tiff"}
    | {".avif", ".heic", ".heif", ".hif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm"}
)

# Sidecars are common enough to be worth not opening. Backups would repeat a photo, and a camera's
# raw file would open as its thumbnail.
_OTHER_SUFFIXES = frozenset(
    {".txt", ".json", ".xml", ".csv", ".md", ".xmp", ".db", ".ini", ".bak", ".orig"}
    | {".dng", ".cr2", ".nef", ".arw", ".orf", ".pef", ".srw"}
)
_SYSTEM_FOLDERS = frozenset(
    {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
)

OnError = Callable[[OSError], None]


def find_images(
    folder: StrPath, on_error: OnError | None = None, accept: Callable[[Path], bool] | None = None
) -> Iterator[Path]:
    """The files of :func:`find_files` that pass ``accept``, by default :func:`is_photo`.

    A cut-out is passed over where its photo is found too, and would only repeat it.
    """
    found = filter(accept or is_photo, find_files(folder, on_error))
    return (path for path in found if not _repeats_a_photo(path, Path(folder)))


def find_files(folder: StrPath, on_error: OnError | None = None) -> Iterator[Path]:
    """Every file under ``folder``, sorted by name within each subfolder.

    Hidden files and system folders are passed over. Links are followed, but not to a folder
    that is listed anyway or that holds the link, so loops end.

    Args:
        folder: Where to search.
        on_error: Told of a folder that cannot be listed. Without it, the error is raised.
    """
    root = Path(folder)
    return _walk(root, (root.resolve(),), on_error)


def is_image(path: Path) -> bool:
    """Whether the suffix is an image's or, where the suffix says nothing, the content is."""
    suffix = path.suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix in _OTHER_SUFFIXES or suffix.endswith("~"):
        return suffix in IMAGE_SUFFIXES
    try:
        with open_image(path):
            return True
    except (OSError, ValueError):
        return False


def is_photo(path: Path) -> bool:
    """Whether this is an image, other than a mask, seeds or an overlay that this library wrote."""
    note = own_note(path)
    return is_image(path) and (note is None or note.get("kind") in ("cut-out", "synthetic photo"))


def own_note(path: Path) -> Note | None:
    """The note of a PNG that this library wrote; ``None`` for any other file, readable or not."""
    if path.suffix == ".png":
        with suppress(OSError):
            return read_note(path)
    return None


def is_hidden(name: str) -> bool:
    """Whether a file or folder of this name belongs to a system rather than to the user."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def png_name(name: str) -> str:
    """``a/b.jpg`` as ``a/b.png``: the name of an image's mask, seeds and overlay."""
    return posixpath.splitext(name)[0] + ".png"


def _repeats_a_photo(path: Path, folder: Path) -> bool:
    name = (own_note(path) or {}).get("photo")
    return name is not None and folder / name != path and (folder / name).exists()


def _walk(folder: Path, entered: tuple[Path, ...], on_error: OnError | None) -> Iterator[Path]:
    """``entered`` holds the real paths of the root, and of the links followed to get here."""
    names, unusual = [], set()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if not is_hidden(entry.name):
                    names.append(entry.name)
                    if not entry.is_file(follow_symlinks=False):
                        unusual.add(entry.name)
    except OSError as error:
        if on_error is None:
            raise
        on_error(error)
    names.sort()
    for name in names:
        path = folder / name
        if name not in unusual or path.is_file() or not path.exists():
            yield path  # Also a broken link, which must fail by name and not vanish.
        elif path.is_dir() and not path.is_symlink():
            yield from _walk(path, entered, on_error)
        elif path.is_dir():
            target = path.resolve()
            if not any(target.is_relative_to(e) or e.is_relative_to(target) for e in entered):
                yield from _walk(path, (*entered, target), on_error)
