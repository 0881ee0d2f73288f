"""Postures as events: when each begins and ends."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gesturetorch.data.atomic import StrPath
from gesturetorch.data.video import Video
from gesturetorch.recognition.examples import Label
from gesturetorch.recognition.recognizer import GestureRecognizer
from gesturetorch.tracking.reader import MIN_SCORE, PostureReader, Reading

HOLD, COOLDOWN = 0.3, 0.5

# A posture outlives a gap this short, which a blurred frame or two can cause.
_RELEASE_SECONDS = 0.3
# Frame times are sums of rounded steps.
_SLACK = 1e-6


class Event(NamedTuple):
    """A posture began or ended, ``time`` seconds into the video, on the hand with this number."""

    label: Label
    kind: Literal["begin", "end"]
    time: float
    hand: int


@dataclass
class _History:
    """One hand's: the label it shows and since when, the posture that has begun, and past ends."""

    shown: Label | None = None
    since: float = 0.0
    active: Label | None = None
    last_seen: float = 0.0
    ended: dict[Label, float] = field(default_factory=dict)


class EventFilter:
    """Turns the labels of frames into events. Each hand's begins and ends alternate.

    Args:
        hold: The seconds for which a label must last before its posture begins.
        cooldown: The seconds after a posture's end in which the same one cannot begin again.
    """

    def __init__(self, hold: float = HOLD, cooldown: float = COOLDOWN):
        if not (0 <= hold < math.inf and 0 <= cooldown < math.inf):
            raise ValueError(f"hold and cooldown must be at least 0, not {hold} and {cooldown}")
        self.hold, self.cooldown = hold, cooldown
        self._hands: dict[int, _History] = {}
        self._time = 0.0

    def update(self, readings: Iterable[Reading], time: float) -> list[Event]:
        """The events that this frame completes."""
        labels = dict.fromkeys(self._hands) | {r.number: r.label for r in readings}
        self._time = time
        return [event for hand, label in labels.items() for event in self._advance(hand, label)]

    def close(self) -> list[Event]:
        """The ends of the postures that are still held when the video stops."""
        hands, self._hands = self._hands, {}
        return [
            Event(past.active, "end", self._time, hand)
            for hand, past in hands.items()
            if past.active is not None
        ]

    def _advance(self, hand: int, label: Label | None) -> Iterator[Event]:
        past, time = self._hands.setdefault(hand, _History()), self._time
        if label != past.shown:
            past.shown, past.since = label, time
        held = label is not None and time - past.since + _SLACK >= self.hold
        if label == past.active:
            past.last_seen = time
        elif past.active is not None and (
            held or time - past.last_seen > _RELEASE_SECONDS + _SLACK
        ):
            yield Event(past.active, "end", time, hand)
            past.ended[past.active], past.active = time, None
        if label is None or not held or past.active is not None:
            return
        if time - past.ended.get(label, -math.inf) + _SLACK >= self.cooldown:
            past.active, past.last_seen = label, time
            yield Event(label, "begin", time, hand)


def watch(
    source: StrPath | int,
    model: GestureRecognizer | StrPath,
    hold: float = HOLD,
    cooldown: float = COOLDOWN,
    min_score: float = MIN_SCORE,
    max_hands: int = 1,
) -> Iterator[Event]:
    """Yield an event whenever a posture begins or ends. The camera is freed when the loop is left.

    Args:
        source: A camera's number, or a video file.
        model: A recogniser, or its file.
        hold: The seconds for which a posture must be held before it begins.
        cooldown: The seconds after a posture's end in which the same one cannot begin again.
        min_score: A frame with a lower score counts as showing no posture.
        max_hands: How many hands to watch.
    """
    if not isinstance(model, GestureRecognizer):
        model = GestureRecognizer.load(model)
    reader, events = PostureReader(model, max_hands, min_score), EventFilter(hold, cooldown)

    def watched() -> Iterator[Event]:
        with Video(source) as video:
            for image, _, time in video:
                yield from events.update(reader.update(image, time), time)
        yield from events.close()

    return watched()
