"""Files that hold a label per pixel: masks, seeds and trimaps."""

import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gesturetorch.data.atomic import StrPath, atomic_file
from gesturetorch.data.fingerprints import compute_file_fingerprint
from gesturetorch.data.image_formats import open_image, upright_turn
from gesturetorch.data.matching import some_of
from gesturetorch.data.notes import Note, note_chunk, read_note
from gesturetorch.ops.checks import check_masks, check_tensor
from gesturetorch.ops.stacks import BACKGROUND, FOREGROUND, UNKNOWN, check_seed_values

Colour = tuple[int, int, int]
# What a pixel holds: a grey level, or a colour where the file has colours.
Value = int | Colour
Meaning = dict[Value, int]

_BLACK = (0, 0, 0)
_PASCAL_VOID = (224, 224, 192)
# The colours of Gulshan and others' scribbles, by seed label.
_SEED_COLOURS = (_BLACK, (255, 255, 207), (219, 0, 0))
_TRIMAP: Meaning = {0: BACKGROUND, 127: UNKNOWN, 128: UNKNOWN, 255: FOREGROUND}
_ZERO_ONE: Meaning = {0: BACKGROUND, 1: FOREGROUND}
_SEEDS: list[Meaning] = [
    {0: UNKNOWN, 1: FOREGROUND, 2: BACKGROUND},
    {0: UNKNOWN, 255: FOREGROUND},
    {colour: label for label, colour in enumerate(_SEED_COLOURS)},
]
_SEED_RULE = "seeds are 0 (unknown), 1 (foreground) and 2 (background), or black and white"
_JPEG_RINGING = 80


class MaskFile(NamedTuple):
    """``(H, W)`` ``bool`` maps: the object, and the pixels that count when it is the truth."""

    mask: Tensor
    scored: Tensor


def read_mask(path: StrPath, size: tuple[int, int] | None = None) -> MaskFile:
    """Read a mask: 0 and 1, black and white, black and one colour, or a transparent cut-out.

    Grey 128, and the void colour of PASCAL VOC, mark pixels that are not scored.

    Args:
        path: The file.
        size: The height and width of its image, if the two must agree.
    """
    file = _LabelFile(path, size)
    meanings = [_TRIMAP, _ZERO_ONE]
    colours = {v for v in file.found if isinstance(v, tuple)} - {_BLACK, _PASCAL_VOID}
    if len(colours) <= 1:
        meanings.append({_BLACK: BACKGROUND, _PASCAL_VOID: UNKNOWN})
        meanings[-1].update(dict.fromkeys(colours, FOREGROUND))
    labels = file.labels(meanings, _ZERO_ONE, "a mask holds 0 and 1, or 0, 128 and 255")
    return MaskFile(labels == FOREGROUND, labels != UNKNOWN)


def read_seeds(path: StrPath, size: tuple[int, int] | None = None) -> Tensor:
    """Read ``(H, W)`` ``uint8`` seeds: grey levels or palette indices 0, 1 and 2.

    In a black-and-white file, white is foreground and black is unknown. ``size`` is as in
    :func:`read_mask`.
    """
    file = _LabelFile(path, size)
    rule = _SEED_RULE
    if set(file.found) <= _TRIMAP.keys():
        rule += "; read a trimap with --trimaps or read_trimap"
    elif set(file.found) <= {0, 1, 2, 3}:
        rule += "; convert OpenCV's GrabCut labels with seeds_from_opencv"
    seeds = file.labels(_SEEDS, _SEEDS[0], rule)
    if _has_several_inks(file.image) and not (seeds == BACKGROUND).any():
        raise ValueError(f"{path} holds several colours on transparency, but {_SEED_RULE}")
    return seeds


def read_trimap(path: StrPath, size: tuple[int, int] | None = None) -> Tensor:
    """Read a trimap (0 background, 128 unknown, 255 foreground) as ``(H, W)`` seeds."""
    rule = "a trimap holds 0 (background), 128 (unknown) and 255 (foreground)"
    return _LabelFile(path, size).labels([_TRIMAP], {}, rule)


def seeds_from_opencv(labels: Any) -> Tensor:
    """The mask of ``cv2.grabCut``, an array or a tensor of any shape, as seeds.

    ``GC_BGD`` and ``GC_FGD`` become seeds, and the two probable labels become unknown.
    """
    codes = labels if isinstance(labels, Tensor) else torch.from_numpy(np.array(labels))
    if codes.is_floating_point() or codes.dtype == torch.bool:
        raise TypeError(f"OpenCV's GrabCut labels are integers, not {codes.dtype}")
    if ((codes < 0) | (codes > 3)).any():
        found = some_of(codes.unique().tolist())
        raise ValueError(f"OpenCV's GrabCut labels are 0 to 3, but these hold {found}")
    return ((codes == 0) * BACKGROUND + (codes == 1) * FOREGROUND).to(torch.uint8)


def write_mask(path: StrPath, mask: Tensor, note: Note | None = None) -> None:
    """Write an ``(H, W)`` ``bool`` mask atomically, as an 8-bit PNG of 0 and 255."""
    levels = check_masks(mask, "mask", "H W").cpu().numpy() * np.uint8(255)
    _write_png(path, Image.fromarray(levels), note)


def write_corrected_mask(path: StrPath, mask: Tensor, image_path: StrPath | None = None) -> None:
    """Write a mask that a person has corrected. ``gesturetorch segment`` never replaces it.

    Args:
        path: The PNG file to write.
        mask: ``(H, W)`` ``bool``.
        image_path: The image that ``mask`` belongs to. The mask is never used for an image with
            other content. By default it is the image of the mask that ``path`` already holds.
    """
    if image_path is None:
        image_fingerprint = _read_image_fingerprint(path)
    else:
        image_fingerprint = compute_file_fingerprint(image_path)
    note = {"kind": "mask", "corrected": True, "image_fingerprint": image_fingerprint}
    write_mask(path, mask, note)


def belongs_to_image(path: StrPath, image_path: StrPath) -> bool:
    """Return ``False`` if the mask at ``path`` records an image whose content is different.

    A missing file, and a mask that records no image, belong to any ``image_path``.
    """
    recorded = _read_image_fingerprint(path)
    return recorded is None or recorded == compute_file_fingerprint(image_path)


def is_corrected(path: StrPath) -> bool:
    """Whether there is a file at ``path`` that :func:`write_corrected_mask` wrote."""
    return Path(path).is_file() and "corrected" in (read_note(path) or {})


def write_seeds(path: StrPath, seeds: Tensor) -> None:
    """Write ``(H, W)`` seeds atomically, as a PNG whose palette makes the labels visible."""
    labels = check_seed_values(check_tensor(seeds, "seeds", "H W"))
    image = Image.fromarray(labels.cpu().numpy())
    image.putpalette([level for colour in _SEED_COLOURS for level in colour])
    _write_png(path, image, {"kind": "seeds"})


def _read_image_fingerprint(path: StrPath) -> str | None:
    return (read_note(path) or {}).get("image_fingerprint") if Path(path).is_file() else None


def _write_png(path: StrPath, image: Image.Image, note: Note | None) -> None:
    # Run-length coding suits label maps: smaller than the default strategy, and faster.
    with atomic_file(path) as file:
        image.save(file, "PNG", compress_type=zlib.Z_RLE, pnginfo=note_chunk(note))


class _LabelFile:
    """An upright label map as ``(H, W)`` byte codes, and the value that each code stands for."""

    def __init__(self, path: StrPath, size: tuple[int, int] | None):
        self._path = path
        with open_image(path) as image:
            turn = upright_turn(image)
            self.image = image
            lossy = image.format == "JPEG"
            turned = image if turn is None else image.transpose(turn)
            self._codes, self._values = _encode(_without_ringing(turned) if lossy else turned)
        if size is not None and self._codes.shape != tuple(size):
            found, wanted = (f"{shape[1]}×{shape[0]}" for shape in (self._codes.shape, size))
            raise ValueError(f"{path} is {found} pixels, but its upright image is {wanted}")
        self.found = sorted(set(self._values.values()))
        # In a palette of greys the levels carry the meaning, and the order is an accident.
        self._indexed = turned.mode == "P" and isinstance(self.found[0], tuple)

    def labels(self, meanings: list[Meaning], by_index: Meaning, rule: str) -> Tensor:
        """Labels by the first meaning that covers every value, or else by palette index."""
        readings = [(meaning, self._values) for meaning in meanings]
        if self._indexed:
            readings.append((by_index, {code: code for code in self._values}))
        for meaning, values in readings:
            if all(value in meaning for value in values.values()):
                table = np.zeros(256, np.uint8)
                table[list(values)] = [meaning[value] for value in values.values()]
                return torch.from_numpy(table[self._codes])
        kind = "colours" if isinstance(self.found[0], tuple) else "values"
        raise ValueError(f"{self._path} holds the {kind} {some_of(self.found)}, but {rule}")


def _encode(image: Image.Image) -> tuple[np.ndarray, dict[int, Any]]:
    if image.mode != "P" and image.has_transparency_data:
        image = _over_black(image.convert("RGBA"))
    if image.mode in ("1", "L", "P"):
        image = image.convert("L") if image.mode == "1" else image
        codes = np.asarray(image)
        used = np.flatnonzero(image.histogram()).tolist()
        if image.mode == "L":
            return codes, {code: code for code in used}
        swatch = image.crop((0, 0, len(used), 1))
        swatch.putdata(used)
        colours = np.asarray(_over_black(swatch.convert("RGBA")).convert("RGB"))[0]
        # A palette that shows every index alike says nothing, so the indices are the values.
        blank = (colours == colours[0]).all() and (
            len(used) > 1 or not any(image.getpalette() or ())
        )
        return codes, dict(zip(used, used if blank else _as_values(colours), strict=True))
    if image.mode[0] in "IF":
        keys = np.asarray(image)
        keys = keys / 257 if keys.max() == 65535 else keys
        distinct = np.unique(keys)
        values = [int(v) if float(v).is_integer() else v for v in distinct.tolist()]
    else:
        keys = np.asarray(image.convert("RGB").convert("RGBX")).view("<u4")[..., 0]
        distinct = np.unique(keys)
        values = _as_values(distinct.view(np.uint8).reshape(-1, 4)[:, :3])
    # With over 256 values the codes wrap, but then no meaning covers them.
    return np.searchsorted(distinct, keys).astype(np.uint8), dict(enumerate(values))


def _has_several_inks(image: Image.Image) -> bool:
    """Whether several colours lie on transparency, which opacity alone would merge."""
    if not image.has_transparency_data:
        return False
    pixels = np.asarray(image.convert("RGBA"))
    opaque = pixels[pixels[..., 3] == 255]
    return not pixels[..., 3].all() and bool((opaque != opaque[:1]).any())


def _as_values(colours: np.ndarray) -> list[Any]:
    grey = (colours == colours[:, :1]).all()
    return colours[:, 0].tolist() if grey else [tuple(colour) for colour in colours.tolist()]


def _over_black(image: Image.Image) -> Image.Image:
    """Transparent means nothing is there. In a cut-out or black ink, opacity is the label."""
    alpha = image.getchannel("A")
    flat = Image.composite(image.convert("RGB"), Image.new("RGB", image.size), alpha)
    if alpha.getextrema()[0] == 0 and (flat.getbbox() is None or flat.getcolors(4) is None):
        return alpha
    return flat


def _without_ringing(image: Image.Image) -> Image.Image:
    """A black-and-white JPEG as it was before compression. Any other is left to be refused."""
    levels = np.asarray(image.convert("L"))
    error = np.minimum(levels, 255 - levels)
    clean = error.max() < _JPEG_RINGING and error.mean() < _JPEG_RINGING / 10
    return Image.fromarray(levels > 127) if clean else image
