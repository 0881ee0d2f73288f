"""How well labels agree, for the terminal."""

from typing import TYPE_CHECKING

from gesturetorch.cli.display import show, show_table

if TYPE_CHECKING:
    from gesturetorch.evaluation.classification import Confusion

# A larger matrix does not fit on a terminal's line.
_MOST_COLUMNS = 13


def show_accuracy(title: str, confusion: "Confusion") -> None:
    """The share of right labels, and the most confused pairs."""
    from gesturetorch.evaluation.classification import label_text

    show(f"{title}: {confusion.accuracy:.3f} ({confusion.correct:,} of {confusion.total:,})")
    if pairs := confusion.most_confused():
        show("Most confused:")
        for true, predicted, times in pairs:
            show(f"  {label_text(true)} taken for {label_text(predicted)}: {times:,}")


def show_rates(confusion: "Confusion") -> None:
    """Each class's rates and, for a few classes, the confusion matrix."""
    from gesturetorch.evaluation.classification import label_text

    show_table(
        ("label", "examples", "recall", "precision"),
        [
            (label_text(label), examples, *("-" if r is None else f"{r:.3f}" for r in rates))
            for label, examples, *rates in confusion.rates()
        ],
    )
    if len(confusion.labels) <= _MOST_COLUMNS:
        # Columns go by letter, since labels can be long.
        letters = [chr(ord("a") + index) for index in range(len(confusion.labels))]
        show_table(
            ("true \\ predicted", *letters),
            [
                (f"{letter}  {label_text(label)}", *(count or "." for count in row))
                for letter, label, row in zip(
                    letters, confusion.labels, confusion.counts, strict=True
                )
            ],
        )
