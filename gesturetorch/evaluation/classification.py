"""How true labels and predicted ones agree."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple


class ClassRates(NamedTuple):
    """One class's examples, and its rates; ``None`` where a rate has nothing to count."""

    label: Hashable
    examples: int
    recall: float | None
    precision: float | None


class Confusion:
    """The confusion matrix of true and predicted labels. ``None`` is a label like any other.

    Attributes:
        labels: Those that occur on either side, sorted, with ``None`` last.
        counts: ``counts[i][j]`` examples of ``labels[i]`` were predicted as ``labels[j]``.
    """

    def __init__(self, truth: Iterable[Hashable], predicted: Iterable[Hashable]):
        self._pairs = Counter(zip(truth, predicted, strict=True))
        if not self._pairs:
            raise ValueError("there are no labels to compare")
        self.labels = sorted({label for pair in self._pairs for label in pair}, key=_order)
        self.counts = [[self._pairs[a, b] for b in self.labels] for a in self.labels]

    @property
    def total(self) -> int:
        return self._pairs.total()

    @property
    def correct(self) -> int:
        return sum(self._pairs[label, label] for label in self.labels)

    @property
    def accuracy(self) -> float:
        return self.correct / self.total

    def rates(self) -> list[ClassRates]:
        """Each label's recall, the recognition rate of the papers, and its precision."""
        rates = []
        for index, label in enumerate(self.labels):
            right = self.counts[index][index]
            true, predicted = sum(self.counts[index]), sum(row[index] for row in self.counts)
            recall = right / true if true else None
            rates.append(ClassRates(label, true, recall, right / predicted if predicted else None))
        return rates

    def most_confused(self, count: int = 5) -> list[tuple[Hashable, Hashable, int]]:
        """The commonest mistakes, as the true label, the predicted one, and how often."""
        return [(a, b, times) for (a, b), times in self._pairs.most_common() if a != b][:count]


def label_text(label: Hashable) -> str:
    """A label as tables and plots show it."""
    return "(none)" if label is None else str(label)


def _order(label: Hashable) -> tuple:
    """Numbers by value, so that 10 follows 9."""
    text = str(label)
    return label is None, not text.isdecimal(), len(text) * text.isdecimal(), text
