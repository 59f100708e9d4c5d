"""A model's results by class."""

from collections import Counter
from typing import NamedTuple

MATRIX_CLASSES = 12  # the commonest; the rest share a column

Confusion = Counter[tuple[str, str | None]]  # by the true class and the predicted one


class ClassFigures(NamedTuple):
    name: str
    events: int
    precision: float | None
    recall: float
    f1: float
    cells: list[int]  # predicted as each shown class, and then as anything else


def class_figures(confusion: Confusion) -> list[ClassFigures]:
    """Commonest first."""
    actual: Counter[str] = Counter()
    predicted: Counter[str | None] = Counter()
    for (truth, guess), count in confusion.items():
        actual[truth] += count
        predicted[guess] += count
    shown = [label for label, _ in actual.most_common(MATRIX_CLASSES)]
    figures = []
    for label, events in actual.most_common():
        hits, cells = confusion[label, label], [confusion[label, other] for other in shown]
        figures.append(
            ClassFigures(
                label,
                events,
                hits / predicted[label] if predicted[label] else None,
                hits / events,
                2 * hits / (events + predicted[label]),
                [*cells, events - sum(cells)],
            )
        )
    return figures
