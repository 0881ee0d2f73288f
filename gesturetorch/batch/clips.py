"""Clips among a command's files: telling them from photos, and naming their postures."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gesturetorch.batch.tasks import DECIMALS, Outcome, Sighting, Task, failure
from gesturetorch.data.folders import find_files, is_photo
from gesturetorch.data.labelled import Example
from gesturetorch.data.video import Video, is_video
from gesturetorch.recognition.recognizer import GestureRecognizer


def is_photo_or_clip(path: Path) -> bool:
    return is_video(path) or is_photo(path)


def holds_clips(folder: Path) -> bool:
    """Whether a training folder is one of clips: it has more of them than photos."""
    paths = list(find_files(folder))
    clips = sum(map(is_video, paths))
    return clips > 0 and clips > sum(is_photo(path) for path in paths if not is_video(path))


def screen_clips(examples: Sequence[Example]) -> Iterator[Outcome]:
    """For each example, whether its clip can be read to the end."""
    for example in examples:
        try:
            with Video(example.path) as video:
                for _ in video:
                    pass
            yield Outcome(example.name, "done")
        except ValueError as error:
            yield failure(example.name, error)
        except OSError as error:
            if not error.errno:  # OpenCV is missing, which is no fault of this file.
                raise
            yield failure(example.name, error)


def clip_outcome(model: GestureRecognizer, task: Task, min_score: float | None) -> Outcome:
    """The posture of a whole clip."""
    from gesturetorch.tracking import predict_clip  # Photos alone never need the tracker.

    hand = predict_clip(model, task.path, min_score)
    hands = () if hand is None else (Sighting(hand.label, round(hand.score, DECIMALS), hand.box),)
    return Outcome(task.name, "done", hands)
