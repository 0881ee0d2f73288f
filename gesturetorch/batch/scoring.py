"""Results beside the truth: labels against a labelled folder, and masks against true masks."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gesturetorch.batch.tasks import Outcome, Task, failure
from gesturetorch.data.folders import find_images, is_image, png_name
from gesturetorch.data.labelled import Example
from gesturetorch.data.masks import read_mask
from gesturetorch.evaluation.overlap import iou


class Verdict(NamedTuple):
    """A labelled example, and what a model made of it."""

    example: Example
    outcome: Outcome

    @property
    def label(self) -> str | None:
        """As text, since a folder's labels are text and a model's may be integers."""
        label = self.outcome.hand_cells()[0][0]
        return None if label is None else str(label)

    @property
    def score(self) -> float:
        return self.outcome.hand_cells()[0][1] or 0.0

    @property
    def right(self) -> bool:
        return self.label == self.example.label


def example_tasks(examples: Iterable[Example]) -> Iterator[Task | Outcome]:
    """A task or a failure for each example."""
    for path, name, _, box in examples:
        try:
            yield Task(path, name, path.stat().st_size, box)
        except OSError as error:
            yield failure(name, error)


def files_by_mask_name(folder: Path, accept: Callable[[Path], bool] = is_image) -> dict[str, Path]:
    """The images under ``folder``, each under the name that its mask would have."""
    found: dict[str, Path] = {}
    for path in find_images(folder, accept=accept):
        name = png_name(path.relative_to(folder).as_posix())
        if found.setdefault(name, path) != path:
            raise ValueError(f"{found[name]} and {path} have one name; it is unclear which to use")
    if not found:
        raise ValueError(f"{folder} holds no images")
    return found


def compare_masks(masks: dict[str, Path], truths: dict[str, Path]) -> Iterator[Outcome]:
    """An outcome for each true mask, with the IoU as its quality."""
    for name, path in truths.items():
        try:
            if name not in masks:
                raise ValueError(f"{path} has no mask to compare with")
            truth, scored = read_mask(path)
            mask = read_mask(masks[name], (truth.shape[0], truth.shape[1])).mask
            yield Outcome(name, "done", quality=iou(mask, truth, scored).item())
        except (OSError, ValueError) as error:
            yield failure(name, error)
