"""``gesturetorch predict``."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from gesturetorch.cli import options
from gesturetorch.cli.progress import Tally
from gesturetorch.cli.streams import STDOUT, can_show_bar, get_output_file, open_table


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `train` wrote.")],
    inputs: options.InputPaths = None,
    out: Annotated[
        Path | None, options.file_option("Where to write the table.", "CSV", show_default="stdout")
    ] = None,
    boxes: options.Boxes = None,
    min_score: options.MinScore = None,
    max_hands: options.MaxHands = 1,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    files: options.Files = None,
    workers: options.Workers = None,
    batch_size: options.BatchSize = None,
    max_side: options.MaxSide = None,
    ray: options.Ray = False,
    ray_address: options.RayAddress = None,
) -> None:
    """Name the gesture in each photo or clip, as rows of file,label,score,x0,y0,x1,y1.

    If it is interrupted while writing to --out, the same command finishes the job.
    """
    from gesturetorch.batch.clips import is_photo_or_clip
    from gesturetorch.batch.inputs import Inputs, make_tasks
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.batch.predicting import COLUMNS, PredictJob, Recognition
    from gesturetorch.batch.resuming import open_temporary_journal, run_with_journal
    from gesturetorch.data.output_kinds import make_table_kind
    from gesturetorch.data.outputs import OutputGuard

    out = out or STDOUT
    table_file = get_output_file(out)
    run_options = RunOptions(device, workers, batch_size, options.ray_address(ray, ray_address))
    recognition = Recognition.load(model, min_score, max_hands)
    photos = Inputs(inputs or [], files, is_photo_or_clip, buffer_listing=overwrite)
    tasks = make_tasks(photos, boxes)
    guard = OutputGuard(overwrite, [*photos.paths, files, boxes, model], photos.list_files)

    tally = Tally()
    with guard, ExitStack() as stack:
        guard.claim_file(table_file, make_table_kind("prediction table", COLUMNS))
        journal = stack.enter_context(open_temporary_journal(table_file))
        write_row = stack.enter_context(open_table(out, COLUMNS))
        job = PredictJob(recognition, max_side, uses_journal=journal is not None)
        outcomes = stack.enter_context(closing(run_with_journal(job, tasks, run_options, journal)))
        watched = tally.watch("predicting", outcomes, photos.count, can_show_bar(out))
        for outcome in stack.enter_context(closing(watched)):
            if outcome.status != "failed":
                for cells in outcome.hand_cells():
                    write_row([outcome.name, *cells])
        tally.require_success()
    tally.finish(table_file)
