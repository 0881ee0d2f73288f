"""``gesturetorch evaluate``."""

from contextlib import closing
from pathlib import Path
from statistics import fmean, median
from typing import TYPE_CHECKING, Annotated

import typer

from gesturetorch.cli import options
from gesturetorch.cli.display import say, show, show_table
from gesturetorch.cli.progress import Tally
from gesturetorch.cli.scores import show_accuracy, show_rates

if TYPE_CHECKING:
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.batch.predicting import PredictJob

_WORST_LISTED = 5


def evaluate(
    subject: Annotated[
        Path, typer.Argument(metavar="MODEL|MASKS", exists=True, help="A model, or masks.")
    ],
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="For a model, a subfolder of photos or clips per label. For masks, the true ones.",
        ),
    ],
    out: Annotated[
        Path | None, options.folder_option("Write results.csv, worst.png and confusion.png.")
    ] = None,
    boxes: options.Boxes = None,
    labels: options.Labels = None,
    images: Annotated[
        Path | None, options.folder_option("Photos to draw the worst masks on.", exists=True)
    ] = None,
    min_score: options.MinScore = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    workers: options.Workers = None,
    batch_size: options.BatchSize = None,
    max_side: options.MaxSide = None,
) -> None:
    """Score a model on a labelled folder, or a folder of masks against the true masks."""
    if subject.is_dir() and (boxes or labels or max_side or min_score is not None):
        raise ValueError("--boxes, --labels, --min-score and --max-side are for a model, not masks")
    if images and not subject.is_dir():
        raise ValueError("--images is for masks, not for a model")
    if out is not None:
        for folder in subject, truth, images:
            if folder and out.resolve().is_relative_to(folder.resolve()):
                raise ValueError(f"--out must lie outside {folder}, or its pictures become inputs")

    from gesturetorch.data.folders import find_files
    from gesturetorch.data.outputs import OutputGuard

    directories = [path for path in (subject, truth, images) if path and path.is_dir()]
    input_files = (path for root in directories for path in find_files(root, lambda _: None))
    tally = Tally()
    with OutputGuard(overwrite, [subject, boxes, labels], lambda: input_files) as guard:
        if out is not None:
            from gesturetorch.batch.reviews import claim_review_files

            claim_review_files(guard, out, for_model=not subject.is_dir())
        if subject.is_dir():
            _evaluate_masks(subject, truth, images, out, tally)
        else:
            from gesturetorch.batch.options import RunOptions
            from gesturetorch.batch.predicting import PredictJob, Recognition

            job = PredictJob(Recognition.load(subject, min_score), max_side)
            run_options = RunOptions(device, workers, batch_size)
            _evaluate_model(job, run_options, truth, labels, boxes, out, tally)
    if out is None:
        say("Add --out DIR for pictures and a table of every file.")
    tally.finish(out)


def _evaluate_model(
    job: "PredictJob",
    where: "RunOptions",
    folder: Path,
    labels: Path | None,
    boxes: Path | None,
    out: Path | None,
    tally: Tally,
) -> None:
    from gesturetorch.batch.clips import is_photo_or_clip
    from gesturetorch.batch.running import run
    from gesturetorch.batch.scoring import Verdict, example_tasks
    from gesturetorch.data.labelled import find_examples
    from gesturetorch.data.matching import some_of
    from gesturetorch.evaluation.classification import Confusion

    examples = find_examples(folder, labels, boxes, is_photo_or_clip)
    known = {None, *map(str, job.recognition.model.labels)}
    if unknown := sorted({str(e.label) for e in examples if e.label not in known}):
        say(f"warning: the model was not trained on these labels: {some_of(unknown)}", "yellow")
    with closing(run(job, example_tasks(examples), where)) as outcomes:
        watched = tally.watch("predicting", outcomes, examples.__len__)
        pairs = zip(watched, examples, strict=True)
        verdicts = [Verdict(example, outcome) for outcome, example in pairs if not outcome.error]
    tally.require_success()
    confusion = Confusion([v.example.label for v in verdicts], [v.label for v in verdicts])
    show_rates(confusion)
    show_accuracy("Accuracy", confusion)
    if out is not None:
        from gesturetorch.batch.reviews import write_label_review

        write_label_review(out, verdicts, confusion)


def _evaluate_masks(
    folder: Path, truth: Path, images: Path | None, out: Path | None, tally: Tally
) -> None:
    from gesturetorch.batch.scoring import compare_masks, files_by_mask_name
    from gesturetorch.data.folders import is_photo
    from gesturetorch.data.matching import some_of

    masks, truths = files_by_mask_name(folder), files_by_mask_name(truth)
    photos = files_by_mask_name(images, is_photo) if images else {}
    if unpaired := [name for name in masks if name not in truths]:
        say(f"warning: masks without a true mask: {some_of(unpaired)}", "yellow")
    outcomes = tally.watch("comparing", compare_masks(masks, truths), truths.__len__)
    scores = {outcome.name: outcome.quality for outcome in outcomes if outcome.quality is not None}
    tally.require_success()
    worst = sorted(scores, key=scores.__getitem__)[:_WORST_LISTED]
    show_table(("worst masks", "IoU"), [(name, f"{scores[name]:.3f}") for name in worst])
    values = scores.values()
    show(f"Mean IoU: {fmean(values):.3f} ({len(values):,} of {len(truths):,} true masks)")
    show(f"Median {median(values):.3f}; {sum(value < 0.5 for value in values):,} under 0.5")
    if out is not None:
        from gesturetorch.batch.reviews import write_mask_review

        write_mask_review(out, scores, masks, truths, photos)
