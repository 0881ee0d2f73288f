"""``gesturetorch segment``."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from gesturetorch.cli import options
from gesturetorch.cli.options import file_option, folder_option
from gesturetorch.cli.progress import Tally
from gesturetorch.cli.streams import (
    can_show_bar,
    check_single_stdout,
    get_output_file,
    open_table,
    open_text_output,
)

_COCO_DESCRIPTION = "Masks by gesturetorch"


def segment(
    out: Annotated[Path, folder_option("The mask of INPUT/a/b.jpg is written to DIR/a/b.png.")],
    inputs: options.InputPaths = None,
    boxes: options.Boxes = None,
    seeds: Annotated[
        Path | None,
        folder_option("Seeds at a/b.png: 0 unknown, 1 object, 2 background.", exists=True),
    ] = None,
    trimaps: Annotated[
        Path | None, folder_option("Trimaps: 0 background, 128 unknown, 255 object.", exists=True)
    ] = None,
    model: Annotated[
        Path | None, file_option("Mask only the hand that this model locates.", "FILE")
    ] = None,
    preset: options.Preset = "default",
    include_forearm: Annotated[
        bool, typer.Option("--include-forearm", help="Extend each mask along the bare forearm.")
    ] = False,
    weights: options.Weights = None,
    overlays: Annotated[Path | None, folder_option("Also draw each mask on its photo.")] = None,
    cutouts: Annotated[Path | None, folder_option("Also write transparent cut-outs.")] = None,
    report: Annotated[
        Path | None, file_option("Each file's label, box, quality and status.", "CSV")
    ] = None,
    coco: Annotated[
        Path | None, file_option("Also write a COCO annotation for each hand.", "JSON")
    ] = None,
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
    """Write a mask of the hands in each photo, or of whatever a box or seeds mark.

    If it is interrupted, the same command finishes the job.
    """
    if seeds and trimaps:
        raise ValueError("give either --seeds or --trimaps, not both")
    if model is None and (min_score is not None or max_hands > 1):
        raise ValueError("--min-score and --max-hands need --model")
    if (include_forearm or weights) and (model or preset == "paper"):
        raise ValueError(
            "--include-forearm and --weights apply to neither --model nor --preset paper"
        )
    check_single_stdout(report, coco)

    from gesturetorch.batch.inputs import Inputs, make_tasks
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.batch.provenance import protect_inputs
    from gesturetorch.batch.running import run
    from gesturetorch.batch.segmenter import Segmenter
    from gesturetorch.batch.segmenting import REPORT_COLUMNS, SegmentJob, get_report_rows
    from gesturetorch.data.coco import make_coco_kind, write_coco
    from gesturetorch.data.folders import png_name
    from gesturetorch.data.output_kinds import make_table_kind
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.detection.detector import HandDetector

    run_options = RunOptions(device, workers, batch_size, options.ray_address(ray, ray_address))
    recognition = None
    if model is not None:
        from gesturetorch.batch.predicting import Recognition

        recognition = Recognition.load(model, min_score, max_hands)
    job = SegmentJob(
        Segmenter(preset, recognition, include_forearm, HandDetector(weights) if weights else None),
        out,
        overlays,
        cutouts,
        trimaps=trimaps is not None,
        max_side=max_side,
        needs_report=report is not None,
        needs_coco=coco is not None,
        overwrite=overwrite,
    )
    photos = Inputs(inputs or [], files, seeds=seeds or trimaps, buffer_listing=overwrite)
    guard = OutputGuard(overwrite, [*photos.paths, files, boxes, model, weights], photos.list_files)
    tasks = protect_inputs(make_tasks(photos, boxes, png_name), guard, job.get_output_paths)

    tally = Tally()
    with guard, ExitStack() as stack:
        guard.reserve_path(photos.seeds)
        for directory in job.directories.values():
            guard.claim_directory(directory)
        report_file = get_output_file(report)
        guard.claim_file(report_file, make_table_kind("segment report", REPORT_COLUMNS))
        guard.claim_file(get_output_file(coco), make_coco_kind("COCO mask file", _COCO_DESCRIPTION))
        has_earlier_report = bool(
            report_file and report_file.is_file() and report_file.stat().st_size
        )

        write_row = add_image = None
        if coco:
            stream = stack.enter_context(open_text_output(coco))
            categories = [{"name": name} for name in job.segmenter.category_names]
            add_image = stack.enter_context(write_coco(stream, _COCO_DESCRIPTION, categories))
        with ExitStack() as report_stack:
            if report:
                write_row = report_stack.enter_context(open_table(report, REPORT_COLUMNS))
            outcomes = report_stack.enter_context(closing(run(job, tasks, run_options)))
            watched = tally.watch("segmenting", outcomes, photos.count, can_show_bar(report, coco))
            for outcome in report_stack.enter_context(closing(watched)):
                if write_row:
                    for row in get_report_rows(outcome):
                        write_row(row)
                if add_image and outcome.coco_image:
                    add_image(outcome.name, outcome.coco_image)
            if has_earlier_report:  # A report of nothing but failures replaces no earlier one.
                tally.require_success()
        tally.require_success()
    tally.finish(out)
