"""Select the photos that the page lists."""

import logging
from dataclasses import dataclass
from pathlib import Path

from gesturetorch.batch.inputs import Inputs
from gesturetorch.batch.tasks import Outcome
from gesturetorch.data.folders import find_images, png_name
from gesturetorch.data.matching import some_of
from gesturetorch.data.tables import cell_number, file_key, rows_by_file
from gesturetorch.web.store import Store

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """The listed photos.

    Attributes:
        names: Paths relative to the photo directory, in display order.
        collisions: Maps a photo whose mask path belongs to another photo to that photo's name.
    """

    names: list[str]
    collisions: dict[str, str]


def select_photos(store: Store, listing: Path | None = None, worst: int | None = None) -> Selection:
    """List the photos of ``store``, and log those that are excluded or cannot be annotated.

    Args:
        listing: A text file with a path on each line, or a CSV table with a ``file`` column.
        worst: Keep this many rows of the table, in ascending order of ``quality``.
    """
    directory = store.photo_directory
    outputs = [path for path in (store.masks, store.seeds) if path.is_relative_to(directory)]
    paths = (p for p in find_images(directory) if not any(map(p.is_relative_to, outputs)))
    names = [path.relative_to(directory).as_posix() for path in paths]
    owners: dict[str, str] = {}
    for name in names:
        owners.setdefault(png_name(name), name)

    if listing is not None:
        by_key = {file_key(name): name for name in names}
        keys = _read_listing(directory, listing, worst is not None)
        _warn(f"left out, not photos in {directory}", [key for key in keys if key not in by_key])
        names = [by_key[key] for key in keys if key in by_key]
    external = {name for name in names if not store.contains_photo(name)}
    _warn(f"left out, links that lead out of {directory}", sorted(external))
    if not (names := [name for name in names if name not in external][:worst]):
        raise ValueError(
            f"{directory} holds no photos" + (f" that {listing} names" if listing else "")
        )
    collisions = {name: owner for name in names if (owner := owners[png_name(name)]) != name}
    _warn("would share a mask with another photo", sorted(collisions))
    return Selection(names, collisions)


def _read_listing(directory: Path, listing: Path, sort_by_quality: bool) -> list[str]:
    if sort_by_quality:
        qualities = rows_by_file(listing, ("file", "quality"), _parse_quality)
        return sorted(qualities, key=qualities.__getitem__)
    lines = (line for line in Inputs([directory], listing) if not isinstance(line, Outcome))
    return list(dict.fromkeys(file_key(name) for _, name in lines))


def _parse_quality(cells: list[str], delimiter: str) -> float | None:
    """The cell is empty for a failed or corrected photo."""
    return cell_number(cells[0], "quality", delimiter) if cells[0] else None


def _warn(reason: str, names: list[str]) -> None:
    if names:
        _log.warning("%s: %s", reason, some_of(names))
