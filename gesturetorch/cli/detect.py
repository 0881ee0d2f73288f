"""``gesturetorch detect``."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from gesturetorch.cli import options
from gesturetorch.cli.options import file_option, folder_option
from gesturetorch.cli.progress import Tally
from gesturetorch.cli.streams import (
    STDOUT,
    can_show_bar,
    check_single_stdout,
    get_output_file,
    open_table,
    open_text_output,
)

_COCO_DESCRIPTION = "Hand detections by gesturetorch"
_LABEL_JOURNAL_NAME = ".gesturetorch-labels.journal"


def detect(
    inputs: options.InputPaths = None,
    out: Annotated[
        Path | None,
        file_option("A table with a row for each hand.", "CSV", show_default="stdout"),
    ] = None,
    coco: Annotated[Path | None, file_option("COCO boxes and keypoints.", "JSON")] = None,
    yolo: Annotated[
        Path | None, folder_option("The YOLO label of INPUT/a/b.jpg is written to DIR/a/b.txt.")
    ] = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, metavar="SCORE", help="Omit hands below this score.")
    ] = 0.7,
    max_hands: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Keep a photo's N best hands.", show_default="all"),
    ] = None,
    weights: options.Weights = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    files: options.Files = None,
    workers: options.Workers = None,
    batch_size: options.BatchSize = None,
    max_side: options.MaxSide = None,
    ray: options.Ray = False,
    ray_address: options.RayAddress = None,
) -> None:
    """Find the hands in each photo: box, score, handedness and 21 keypoints.

    If it is interrupted while writing to a file or a directory, the same command finishes the job.
    """
    check_single_stdout(out, coco)
    if not (out or coco or yolo):
        out = STDOUT

    from gesturetorch.batch import detection_formats as formats
    from gesturetorch.batch.detecting import DetectJob
    from gesturetorch.batch.inputs import Inputs, make_tasks
    from gesturetorch.batch.journal import Journal
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.batch.provenance import protect_inputs
    from gesturetorch.batch.resuming import open_temporary_journal, run_with_journal
    from gesturetorch.data.coco import make_coco_kind, write_coco
    from gesturetorch.data.output_kinds import make_table_kind
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.detection.detector import HandDetector

    run_options = RunOptions(device, workers, batch_size, options.ray_address(ray, ray_address))
    detector = None if weights is None else HandDetector(weights)
    photos = Inputs(inputs or [], files, buffer_listing=overwrite)
    table_file, coco_file = get_output_file(out), get_output_file(coco)
    guard = OutputGuard(overwrite, [*photos.paths, files, weights], photos.list_files)

    tally = Tally()
    with guard, ExitStack() as stack:
        guard.claim_directory(yolo)
        guard.claim_file(table_file, make_table_kind("detection table", formats.COLUMNS))
        guard.claim_file(coco_file, make_coco_kind("COCO detection file", _COCO_DESCRIPTION))
        journal: Journal | None
        if yolo:  # Labels hold no note, so this journal stays, as the record of who wrote them.
            journal = stack.enter_context(closing(Journal(yolo / _LABEL_JOURNAL_NAME)))
        else:
            journal = stack.enter_context(open_temporary_journal(table_file, coco_file))
        job = DetectJob(
            detector,
            min_score,
            max_hands,
            max_side,
            label_directory=yolo,
            needs_coco=coco is not None,
            uses_journal=journal is not None,
            overwrite=overwrite,
        )
        tasks = make_tasks(photos, None, formats.get_label_name if yolo else None)
        tasks = protect_inputs(tasks, guard, job.get_output_paths)

        write_row = stack.enter_context(open_table(out, formats.COLUMNS)) if out else None
        add_image = None
        if coco:
            stream = stack.enter_context(open_text_output(coco))
            writer = write_coco(stream, _COCO_DESCRIPTION, [formats.COCO_CATEGORY])
            add_image = stack.enter_context(writer)
        outcomes = stack.enter_context(closing(run_with_journal(job, tasks, run_options, journal)))
        watched = tally.watch("detecting", outcomes, photos.count, can_show_bar(out, coco))
        for outcome in stack.enter_context(closing(watched)):
            if write_row and outcome.status != "failed":
                for row in formats.get_table_rows(outcome):
                    write_row(row)
            if add_image and outcome.coco_image:
                add_image(outcome.name, outcome.coco_image)
        tally.require_success()
    tally.finish(table_file or coco_file or yolo)
