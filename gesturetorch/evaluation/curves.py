"""A comparison's means: paper 1's Figures 13 and 14, and the table beside them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gesturetorch.data.tables import table_writer
from gesturetorch.evaluation.comparison import HALVES, Case
from gesturetorch.evaluation.metrics import boundary_accuracy
from gesturetorch.evaluation.sheets import save_figure
from gesturetorch.evaluation.trials import METHODS, Trial

Results = Mapping[str, Mapping[Case, Trial]]
Table = tuple[list[str], list[list[str]]]

_TITLES = {"RA": "Region accuracy (Figure 13)", "BA": "Boundary accuracy, 1/px (Figure 14)"}
_TABLE_DOTS = (0, 5)
_MARKERS = "osv^Dx"


class Means(NamedTuple):
    """One method over some photos.

    Attributes:
        curves: RA, BA and IoU, after each number of dots.
        first: The mean CPU seconds of the first mask.
        edit: Those of an edit; ``None`` if there was none.
    """

    photos: int
    curves: dict[str, list[float]]
    first: float
    edit: float | None

    @classmethod
    def of(cls, trials: Iterable[Trial]) -> "Means":
        trials = list(trials)
        region, distance, iou = torch.tensor(
            [(t.region, t.distance, t.iou) for t in trials]
        ).unbind(1)
        curves = {"RA": region.mean(0), "BA": boundary_accuracy(distance.T), "IoU": iou.mean(0)}
        edits = [seconds for trial in trials for seconds in trial.seconds[1:]]
        return cls(
            len(trials),
            {name: curve.tolist() for name, curve in curves.items()},
            fmean(trial.seconds[0] for trial in trials),
            fmean(edits) if edits else None,
        )


def means_by_part(results: Results) -> dict[str, dict[str, Means]]:
    """Each method's means over ``"all"`` photos, and over each half if both have some."""
    halves = {case.half for trials in results.values() for case in trials}
    return {
        part: {
            method: Means.of(trial for case, trial in trials.items() if part in ("all", case.half))
            for method, trials in results.items()
        }
        for part in (["all", *HALVES] if len(halves) > 1 else halves)
    }


def summary(means: Mapping[str, Means]) -> Table:
    """The columns, and a row per method: each score at 0, 5 and the most dots, and the times."""
    last = len(next(iter(means.values())).curves["RA"]) - 1
    dots = [*(count for count in _TABLE_DOTS if count < last), last]
    cells = [(name, count) for name in ("RA", "BA", "IoU") for count in dots]
    rows = [
        [method, *(f"{mean.curves[name][count]:.3f}" for name, count in cells)]
        + ["" if s is None else f"{s * 1000:.1f}" for s in (mean.first, mean.edit)]
        for method, mean in means.items()
    ]
    return ["method", *(f"{name} {count}" for name, count in cells), "first ms", "edit ms"], rows


def part_title(part: str, means: Mapping[str, Means]) -> str:
    """Which photos a table is about."""
    photos = next(iter(means.values())).photos
    return f"{'all' if part == 'all' else f'{part} half:'} {photos} photo{'s' * (photos != 1)}"


def write_report(folder: Path, parts: Mapping[str, Mapping[str, Means]]) -> None:
    """Write ``comparison.png``, ``table.csv`` and ``curves.csv``, from :func:`means_by_part`."""
    _draw(folder / "comparison.png", parts)
    tables = {part: summary(means) for part, means in parts.items()}
    with table_writer(folder / "table.csv", ["photos", *next(iter(tables.values()))[0]]) as write:
        for part, (_, rows) in tables.items():
            for row in rows:
                write([part, *row])
    columns = "photos", "method", "dots", "RA", "BA", "IoU"
    with table_writer(folder / "curves.csv", columns) as write:
        for part, means in parts.items():
            for method, mean in means.items():
                for dots, scores in enumerate(zip(*mean.curves.values(), strict=True)):
                    write([part, method, dots, *(round(score, 5) for score in scores)])


def _draw(path: Path, parts: Mapping[str, Mapping[str, Means]]) -> None:
    figure = Figure((15, 8), layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(2, 3))
    plots, tables = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    part, means = next(iter(parts.items()))
    for axes, (name, title) in zip(plots.subplots(2), _TITLES.items(), strict=True):
        for method, mean in means.items():
            style = list(METHODS).index(method)
            line = f"{_MARKERS[style]}-C{style}"
            axes.plot(mean.curves[name], line, markersize=4, label=METHODS[method])
        axes.set(title=f"{title}, {part_title(part, means)}", xlabel="dots", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 5, 10]))
        axes.grid(alpha=0.3)
    plots.axes[0].legend(ncols=2)
    for index, (part, means) in enumerate(parts.items(), 1):
        _draw_table(tables.add_subplot(3, 1, index), part_title(part, means), summary(means))
    save_figure(path, figure)


def _draw_table(axes: Axes, title: str, contents: Table) -> None:
    """The best of each score is bold."""
    columns, rows = contents
    text = [[METHODS[method], *cells] for method, *cells in rows]
    widths = [1.9, *[1] * (len(columns) - 1)]
    table = axes.table(
        text,
        colLabels=columns,
        colWidths=[width / sum(widths) for width in widths],
        loc="upper center",
        cellLoc="right",
        colLoc="right",
    )
    table.auto_set_font_size(False)
    for (row, column), cell in table.get_celld().items():
        cell.set_height(0.13)
        cell.visible_edges = "B" if row == 0 else ""
        if row and 0 < column < len(columns) - 2:
            best = float(rows[row - 1][column]) == max(float(other[column]) for other in rows)
            cell.set_text_props(weight="bold" if best else "normal")
    axes.set_title(title)
    axes.set_axis_off()
