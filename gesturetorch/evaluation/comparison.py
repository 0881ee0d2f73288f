"""Trials over a folder of photos, true masks and strokes, kept on disk so that a run resumes."""

import json
import random
from dataclasses import asdict, dataclass
from pathlib import Path

from gesturetorch.data.atomic import atomic_file
from gesturetorch.data.fingerprints import compute_file_fingerprint, compute_library_fingerprint
from gesturetorch.data.folders import find_files, find_images, png_name
from gesturetorch.data.images import read_image
from gesturetorch.data.masks import read_mask, read_seeds
from gesturetorch.evaluation.metrics import Truth
from gesturetorch.evaluation.trials import METHODS, Trial, run_trial

#: The photos at even, and at odd, positions among the sorted names.
HALVES = ("tuning", "held-out")

_PARTS = ("images", "masks", "scribbles")


@dataclass(frozen=True)
class Case:
    """A photo, by its name under ``images/``, and which of the :data:`HALVES` it is in."""

    name: str
    half: str


@dataclass(frozen=True)
class Comparison:
    """The trials of one folder.

    Attributes:
        folder: Holds ``images/``, ``masks/`` and ``scribbles/``.
        out: Each trial is kept in ``trials/METHOD/NAME.json`` under it.
        dots: How many dots the simulated user places.
    """

    folder: Path
    out: Path
    dots: int

    def cases(self, half: str | None = None, count: int | None = None) -> list[Case]:
        """The photos of one half or of both; ``count`` of them are part of any larger sample."""
        if missing := [f"{part}/" for part in _PARTS if not (self.folder / part).is_dir()]:
            raise ValueError(
                f"{self.folder} must hold images/, masks/ and scribbles/; "
                f"it lacks {', '.join(missing)}"
            )
        images = self.folder / "images"
        names = sorted(path.relative_to(images).as_posix() for path in find_images(images))
        cases = [Case(name, HALVES[index % 2]) for index, name in enumerate(names)]
        random.Random(0).shuffle(cases)
        if not (cases := [case for case in cases if half in (None, case.half)][:count]):
            raise ValueError(f"{images} holds no photos" + (f" of the {half} half" if half else ""))
        return sorted(cases, key=lambda case: case.name)

    def run(self, method: str, case: Case) -> None:
        """Run a trial, and keep it."""
        stamp, (photo, mask, scribbles) = self._stamp(case), self._files(case)
        image = read_image(photo)
        size = image.shape[1], image.shape[2]
        strokes, truth = read_seeds(scribbles, size), Truth(*read_mask(mask, size))
        trial = run_trial(method, image, strokes, truth, self.dots)
        with atomic_file(self.get_trial_path(method, case), text=True) as file:
            json.dump({"stamp": stamp, **asdict(trial)}, file)

    def kept(self, method: str, case: Case) -> Trial | None:
        """An earlier trial, cut to ``dots``, if it had enough dots and its files are unchanged."""
        try:
            record = json.loads(self.get_trial_path(method, case).read_bytes())
            fresh = record.pop("stamp") == self._stamp(case) and len(record["iou"]) > self.dots
        except (OSError, ValueError):
            return None
        return Trial(**{k: v[: self.dots + 1] for k, v in record.items()}) if fresh else None

    def results(self, cases: list[Case], methods: list[str]) -> dict[str, dict[Case, Trial]]:
        """The trials of the photos that all ``methods`` finished, and any other method's of them.

        A method that lacks some of those photos is left out, so that all means are comparable.
        """
        kept = {method: {case: self.kept(method, case) for case in cases} for method in METHODS}
        done = [case for case in cases if all(kept[method][case] for method in methods)]
        found = {m: {case: t for case in done if (t := kept[m][case])} for m in METHODS}
        return {method: trials for method, trials in found.items() if 0 < len(trials) == len(done)}

    def list_input_files(self) -> list[Path]:
        """Return every file under ``images/``, ``masks/`` and ``scribbles/``."""
        return [path for part in _PARTS for path in find_files(self.folder / part)]

    def get_trial_path(self, method: str, case: Case) -> Path:
        """Return the file that stores the trial of ``method`` on ``case``."""
        return self.out / "trials" / method / f"{case.name}.json"

    def _files(self, case: Case) -> list[Path]:
        names = case.name, png_name(case.name), png_name(case.name)
        return [self.folder / part / name for part, name in zip(_PARTS, names, strict=True)]

    def _stamp(self, case: Case) -> list[str]:
        return [compute_library_fingerprint(), *map(compute_file_fingerprint, self._files(case))]
