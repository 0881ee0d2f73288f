"""Pictures of results: a confusion matrix, and contact sheets of photos."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from gesturetorch.data.atomic import StrPath, atomic_path
from gesturetorch.evaluation.classification import Confusion, label_text
from gesturetorch.evaluation.overlays import MAGENTA, outline, overlay

_TILE_INCHES = 2.2
_LONGEST_LINE = 30


@dataclass(frozen=True)
class Tile:
    """A photo on a contact sheet.

    Attributes:
        image: ``(3, H, W)`` ``uint8``, on the CPU.
        mask: Outlined in green, with the rest dimmed.
        truth: Outlined in magenta.
        box: Drawn in yellow.
        wrong: Whether the caption is red.
        keypoints: ``(N, 21, 2)`` hand keypoints, drawn as white skeletons.
    """

    image: Tensor
    caption: str
    mask: Tensor | None = None
    truth: Tensor | None = None
    box: Sequence[float] | None = None
    wrong: bool = False
    keypoints: Tensor | None = None


def draw_contact_sheet(path: StrPath, tiles: Sequence[Tile], title: str, columns: int = 6) -> None:
    """Save the tiles in rows, under a title."""
    columns = max(min(columns, len(tiles)), 1)
    rows = max(math.ceil(len(tiles) / columns), 1)
    width, height = max(columns, 3) * _TILE_INCHES, rows * (_TILE_INCHES + 0.3) + 0.4
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for index, tile in enumerate(tiles, 1):
        picture = tile.image if tile.mask is None else overlay(tile.image, tile.mask)
        if tile.truth is not None:
            picture = outline(picture, tile.truth, MAGENTA)
        axes = figure.add_subplot(rows, columns, index)
        axes.set_axis_off()
        axes.imshow(picture.permute(1, 2, 0).numpy())
        if tile.box is not None:
            x0, y0, x1, y1 = tile.box
            corner = (x0 - 0.5, y0 - 0.5)
            axes.add_patch(Rectangle(corner, x1 - x0, y1 - y0, fill=False, color="yellow"))
        for points in [] if tile.keypoints is None else tile.keypoints.numpy() - 0.5:
            # One line for each finger, from the wrist.
            fingers = np.insert(points[1:].reshape(5, 4, 2), 0, points[0], axis=1)
            axes.plot(*fingers.T, "w.-", linewidth=0.6, markersize=2, scalex=False, scaley=False)
        caption = "\n".join(_shortened(line) for line in tile.caption.splitlines())
        colour = "firebrick" if tile.wrong else "black"
        axes.set_title(caption, fontsize=9, color=colour, parse_math=False)
    save_figure(path, figure)


def draw_confusion(path: StrPath, confusion: Confusion) -> None:
    """Save the matrix, each row shaded by its share of the class, with the counts written in."""
    counts = np.array(confusion.counts)
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    names = [_shortened(label_text(label)) for label in confusion.labels]
    side = min(3.5 + 0.35 * len(names), 30)
    figure = Figure((side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_title(f"{confusion.correct} of {confusion.total} right ({confusion.accuracy:.1%})")
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    save_figure(path, figure)


def save_figure(path: StrPath, figure: Figure) -> None:
    """Save a figure atomically, in the format that the suffix names."""
    with atomic_path(path) as partial, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(partial, dpi=110)


def _shortened(text: str) -> str:
    text = text.encode(errors="replace").decode()
    return text if len(text) <= _LONGEST_LINE else "…" + text[1 - _LONGEST_LINE :]
