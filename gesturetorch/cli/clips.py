"""What ``train`` and ``demo`` do with clips."""

from pathlib import Path
from typing import Any

import torch

from gesturetorch.batch.clips import screen_clips
from gesturetorch.cli.display import show
from gesturetorch.cli.progress import Meter, Tally
from gesturetorch.data.labelled import check_classes, find_examples
from gesturetorch.data.synthetic import synthetic_clip
from gesturetorch.data.video import is_video
from gesturetorch.evaluation.classification import label_text
from gesturetorch.evaluation.sheets import Tile, draw_contact_sheet
from gesturetorch.recognition.recognizer import GestureRecognizer
from gesturetorch.tracking import EventFilter, PostureReader, train_on_clips

_DEMO_SCRIPT = ((None, 10), ("hand_open", 30), ("hand_closed", 30), (None, 20))
_DEMO_RATE, _DEMO_STEP, _DEMO_COLUMNS = 30, 9, 5


def train_on_folder(
    folder: Path, labels: Path | None, tally: Tally, **options: Any
) -> GestureRecognizer:
    """Train on the clips in ``folder`` that can be read. ``options`` go to ``train_on_clips``."""
    examples = find_examples(folder, labels, accept=is_video)
    outcomes = list(tally.watch("checking", screen_clips(examples), examples.__len__))
    usable = [e for e, outcome in zip(examples, outcomes, strict=True) if not outcome.error]
    check_classes(folder, usable, from_subfolders=labels is None)
    with Meter() as meter:
        clips, names = [e.path for e in usable], [e.label for e in usable]
        return train_on_clips(clips, names, progress=meter.update, **options)


def demo_clip(model: GestureRecognizer, sheet: Path, device: torch.device) -> None:
    """Follow the hand through a synthetic clip, print its events, and draw some of its frames."""
    reader, postures = PostureReader(model), EventFilter()
    tiles, events = [], []
    for number, image in enumerate(synthetic_clip(_DEMO_SCRIPT, seed=2).frames):
        time = number / _DEMO_RATE
        readings = reader.update(image.to(device), time)
        events += postures.update(readings, time)
        if number % _DEMO_STEP == 0:
            name = label_text(readings[0].label) if readings else "no hand"
            box = readings[0].box if readings else None
            tiles.append(Tile(image, f"{time:.1f} s: {name}", box=box))
    told = ", ".join(f"{e.label} {e.kind}s at {e.time:.1f} s" for e in events + postures.close())
    show(f"Events in a synthetic clip: {told or 'none'}")
    draw_contact_sheet(sheet, tiles, "A synthetic clip: tracked boxes and postures", _DEMO_COLUMNS)
    show(f"Frames of the clip: {sheet}")
