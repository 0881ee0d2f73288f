"""``gesturetorch train``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from gesturetorch.cli import options
from gesturetorch.cli.progress import Meter, Tally
from gesturetorch.cli.scores import show_accuracy
from gesturetorch.cli.streams import STDOUT


def train(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="FOLDER",
            exists=True,
            file_okay=False,
            help="A subfolder per label. `_none` holds pictures that should get no label.",
        ),
    ],
    out: Annotated[Path, options.file_option("The model file to write.", "MODEL")],
    boxes: options.Boxes = None,
    labels: options.Labels = None,
    classifier: Annotated[
        Literal["svm", "sparse"] | None,
        typer.Option(help="`sparse` learns K-SVD dictionaries.", show_default="the preset's"),
    ] = None,
    preset: options.Preset = "default",
    mirror: Annotated[
        bool | None,
        typer.Option(
            help="Whether left and right hands show the same gestures, as mirror images.",
            show_default="decided from the photos",
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    device: options.Device = None,
    max_side: options.MaxSide = None,
) -> None:
    """Learn gestures from labelled photos or clips, and print the cross-validated accuracy."""
    import gesturetorch as gt
    from gesturetorch.batch.clips import holds_clips, is_photo_or_clip
    from gesturetorch.batch.options import RunOptions
    from gesturetorch.batch.screening import screen
    from gesturetorch.data.datasets import LabelledFolder
    from gesturetorch.data.folders import find_files
    from gesturetorch.data.labelled import check_classes
    from gesturetorch.data.output_kinds import MODEL
    from gesturetorch.data.outputs import OutputGuard
    from gesturetorch.evaluation.classification import Confusion

    if out == STDOUT:
        raise ValueError("a model cannot be written to standard output; --out needs a file name")
    guard = OutputGuard(
        overwrite, [boxes, labels], lambda: filter(is_photo_or_clip, find_files(folder))
    )
    with guard:
        guard.claim_file(out, MODEL)
        chosen = {} if mirror is None else {"mirror": mirror}
        place, tally = RunOptions(device).local_device(), Tally()
        if holds_clips(folder):
            from gesturetorch.cli.clips import train_on_folder

            if boxes or max_side:
                raise ValueError(f"--boxes and --max-side are for photos, but {folder} holds clips")
            kind = classifier or "svm"
            model = train_on_folder(
                folder, labels, tally, classifier=kind, preset=preset, device=place, **chosen
            )
        else:
            model = gt.GestureRecognizer(classifier, preset, None, **chosen).to(place)
            dataset = LabelledFolder(folder, labels, boxes, max_side=max_side)
            checked = zip(
                tally.watch("checking", screen(dataset.examples), dataset.__len__),
                dataset.examples,
                strict=True,
            )
            dataset.examples = [example for outcome, example in checked if not outcome.error]
            check_classes(folder, dataset.examples, from_subfolders=labels is None)
            with Meter() as meter:
                model.fit(dataset, progress=meter.update)
        model.save(out)
    show_accuracy("Cross-validated accuracy", Confusion(*model.cross_validation))
    tally.finish(out)
