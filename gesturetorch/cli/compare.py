"""``gesturetorch compare``."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from gesturetorch.cli import options
from gesturetorch.cli.display import say, show, show_table
from gesturetorch.cli.progress import Tally


def compare(
    folder: Annotated[
        Path,
        typer.Argument(help="Holds images/, masks/ and scribbles/.", exists=True, file_okay=False),
    ],
    out: Annotated[Path, options.folder_option("For the figure, tables and each trial.")],
    methods: Annotated[
        str | None,
        typer.Option(
            help="Some of default, paper, boykov_jolly, random_walker, geodesic_star and opencv, "
            "joined by commas.",
            metavar="A,B",
            show_default="all that are installed",
        ),
    ] = None,
    dots: Annotated[
        int, typer.Option(min=0, metavar="N", help="Corrections by the simulated user.")
    ] = 20,
    half: Annotated[
        Literal["tuning", "held-out"] | None,
        typer.Option(help="Only the even, or the odd, positions among the sorted names."),
    ] = None,
    photos: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only a fixed sample of this many.")
    ] = None,
    overwrite: options.Overwrite = False,
    workers: options.Workers = None,
) -> None:
    """Score the interactive methods as a simulated user corrects them, and plot the scores.

    Trials are kept in DIR, so a stopped run resumes, and methods can be run at different times.
    """
    import torch

    from gesturetorch.batch.comparing import claim_comparison_files, run_trials
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.evaluation import curves
    from gesturetorch.evaluation.comparison import Comparison

    chosen = _methods(methods)
    comparison = Comparison(folder, out, dots)
    cases = comparison.cases(half, photos)
    processes = RunOptions(workers=workers).local_workers()
    torch.set_num_threads(1)  # This process runs trials too, and its times must match a worker's.

    tally = Tally()
    with OutputGuard(overwrite, list_inputs=comparison.list_input_files) as guard:
        claim_comparison_files(guard, comparison, cases, chosen)
        with closing(run_trials(comparison, cases, chosen, processes)) as outcomes:
            for _ in tally.watch("comparing", outcomes, lambda: len(cases) * len(chosen)):
                pass
        if parts := curves.means_by_part(comparison.results(cases, chosen)):
            curves.write_report(out, parts)
    if parts:
        part, means = next(iter(parts.items()))
        show(curves.part_title(part, means))
        columns, rows = curves.summary(means)
        # As two tables, to fit a terminal: RA and BA, and then IoU and the times.
        middle = columns.index("IoU 0")
        for span in (slice(1, middle), slice(middle, None)):
            show_table([columns[0], *columns[span]], ([row[0], *row[span]] for row in rows))
    tally.finish(out)


def _methods(names: str | None) -> list[str]:
    from gesturetorch.evaluation.trials import METHODS, installed_methods
    from gesturetorch.ops.checks import check_choice

    installed = installed_methods()
    if names is None:
        if "opencv" not in installed:
            say("warning: OpenCV is not installed, so its grabCut is left out", "yellow")
        return installed
    chosen = list(dict.fromkeys(names.replace(",", " ").split() or [names]))
    for method in chosen:
        check_choice(method, "each of --methods", METHODS)
        if method not in installed:
            raise ValueError("the method opencv needs OpenCV: pip install 'gesturetorch[video]'")
    return chosen
