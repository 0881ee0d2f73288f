"""The examples in a training folder, labelled by their subfolder or by a table."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.folders import find_files, find_images, is_hidden, is_photo, own_note
from gesturetorch.data.matching import FileTable, some_of
from gesturetorch.data.tables import BoxRow, read_boxes, read_labels

NO_GESTURE = "_none"

_log = logging.getLogger(__name__)


class Example(NamedTuple):
    """A file, its name within the folder, its label (``None`` for a counter-example) and box."""

    path: Path
    name: str
    label: str | None
    box: BoxRow | None


def find_examples(
    folder: StrPath,
    labels: StrPath | None = None,
    boxes: StrPath | None = None,
    accept: Callable[[Path], bool] = is_photo,
) -> list[Example]:
    """The labelled files under ``folder``. Those without a label are logged and left out.

    Args:
        folder: One subfolder per label, each searched recursively.
        labels: A ``file,label`` table, in place of the subfolders' names.
        boxes: A ``file,x0,y0,x1,y1`` table.
        accept: Which files are examples.
    """
    label_rows, box_rows = FileTable(labels, read_labels), FileTable(boxes, read_boxes)
    examples, unlabelled = [], []
    for path in find_images(folder, accept=accept):
        name = path.relative_to(folder).as_posix()
        if labels is not None:
            label = label_rows.find(path, name)
        else:
            label = name.partition("/")[0] if "/" in name else None
        if label is None:
            unlabelled.append(name)
        else:
            label = unicodedata.normalize("NFC", label)
            box = box_rows.find(path, name)
            examples.append(Example(path, name, None if label == NO_GESTURE else label, box))
    label_rows.report_unused()
    box_rows.report_unused()
    if not examples:
        rule = "one subfolder per label" if labels is None else f"the files that {labels} names"
        raise ValueError(f"{folder} has no labelled examples; it must hold {rule}")
    if unlabelled:
        _log.warning("files in %s left out for having no label: %s", folder, some_of(unlabelled))
    return examples


def class_names(examples: Iterable[Example]) -> list[str]:
    """The distinct labels, sorted, without the counter-examples' ``None``."""
    return sorted({example.label for example in examples if example.label is not None})


def check_classes(folder: StrPath, examples: list[Example], from_subfolders: bool) -> None:
    """Explain why these examples cannot train a model, if they cannot."""
    if from_subfolders:
        filled = {example.name.partition("/")[0] for example in examples} | {NO_GESTURE}
        for child in sorted(Path(folder).iterdir()):
            empty = child.is_dir() and not is_hidden(child.name) and child.name not in filled
            if empty and not any(map(own_note, find_files(child))):  # Outputs are no class.
                raise ValueError(f"the class {child} has no usable examples; fill or remove it")
    counts = Counter(example.label for example in examples if example.label is not None)
    if len(counts) + any(example.label is None for example in examples) < 2:
        found = f"only the class {next(iter(counts))!r}" if counts else "no class"
        raise ValueError(
            f"{folder} has {found}; training needs two classes, or one and a {NO_GESTURE} folder"
        )
    if single := [label for label, count in counts.items() if count < 2]:
        raise ValueError(f"a class needs two examples, but these have one: {some_of(single)}")
