"""A model's results by class."""

from typing import NamedTuple

from granulo.pipeline.scoring.scores import Confusion

MATRIX_CLASSES = 12  # the commonest; the rest share a column


class ClassFigures(NamedTuple):
    name: str
    events: int
    precision: float | None
    recall: float
    f1: float
    cells: list[int]  # predicted as each shown class
    rest: int  # predicted as any other


def class_figures(confusion: Confusion) -> list[ClassFigures]:
    """Commonest first."""
    actual, predicted = confusion.actual(), confusion.predicted()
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
                cells,
                events - sum(cells),
            )
        )
    return figures
