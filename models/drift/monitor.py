"""Watching a stream's batches, and reporting each drift with what changed."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import ABSENT, NONE, Batch, Columns, Flags, Floats, Ints
from granulo.models.drift.class_means import ClassMeans, observe_class
from granulo.models.drift.errors import ErrorDetector, has_alarm, observe_error
from granulo.models.drift.inputs import (
    BLOCK_EVENTS,
    STATISTICS,
    InputDetector,
    close_block,
    observe_values,
)
from granulo.models.kernel import as_record, entry
from granulo.models.state import Arrays, StoredState, flatten, padded, rearranged

REPORTED_MOVES = 3
LEAST_CLASS_SHIFT = 0.5  # deviations; a recent mean is about half this noisy


class Move(NamedTuple):
    column: int
    label: int  # NONE where it is over all events
    statistic: str
    before: float
    after: float


class Drift(NamedTuple):
    row: int
    model: int  # whose errors rose; NONE where the inputs changed
    error: tuple[float, float] | None  # before and after; the first model's, for the inputs
    moves: list[Move]  # the largest first


@dataclass
class Clock:
    events: int = 0
    labels: int = 0
    inputs_drifted: bool = False


class Detectors(NamedTuple):
    clock: Clock
    errors: ErrorDetector
    inputs: InputDetector
    classes: ClassMeans


class DriftMonitor:
    def __init__(self, models: int) -> None:
        self._detectors = Detectors(
            as_record(Clock()),
            ErrorDetector.empty(models),
            InputDetector.empty(),
            ClassMeans.empty(),
        )

    def open_columns(self, columns: Columns) -> None:
        width, (_, _, inputs, classes) = int(columns.indices.max()) + 1, self._detectors
        inputs = InputDetector(*(padded(array, width) for array in inputs))
        usual, recent, variance, values = (padded(array, width, axis=1) for array in classes[:4])
        classes = ClassMeans(usual, recent, variance, values, classes.seen_at)
        for array in (*inputs, usual.T, recent.T, variance.T, values.T):
            array[columns.indices] = 0
        self._detectors = self._detectors._replace(inputs=inputs, classes=classes)

    def rearrange(self, sources: list[int | None]) -> None:
        errors = ErrorDetector(*(rearranged(array, sources) for array in self._detectors.errors))
        self._detectors = self._detectors._replace(errors=errors)

    def process(self, batch: Batch, guesses: Ints, is_repeat: Flags) -> list[Drift]:
        """`guesses` has a row per model. A repeat is an earlier event, now with its label."""
        if batch.classes > len(self._detectors.classes.seen_at):
            self._open_classes(batch.classes)
        drifts: list[Drift] = []
        row = -1
        while (row := _until_alarm(self._detectors, batch, guesses, is_repeat, row + 1)) != NONE:
            drifts += self._report(row)
        return drifts

    @staticmethod
    def most_bytes(columns: int, classes: int) -> int:
        return 8 * columns * (17 + 4 * classes)

    def state(self) -> Arrays:
        parts = self._detectors._asdict().items()
        return {k: v for name, part in parts for k, v in flatten(name, part).items()}

    def restore(self, stored: StoredState) -> None:
        self._open_classes(stored.length("classes.seen_at", most=stored.classes))
        parts = self._detectors._asdict().items()
        self._detectors = Detectors(*(stored.load(name, like) for name, like in parts))

    def _open_classes(self, count: int) -> None:
        classes = ClassMeans(*(padded(array, count) for array in self._detectors.classes))
        self._detectors = self._detectors._replace(classes=classes)

    def _report(self, row: int) -> list[Drift]:
        clock, errors, inputs, _ = self._detectors
        drifts = []
        if clock.inputs_drifted:
            drifts.append(Drift(row, NONE, errors.change(0), self._input_moves()))
            clock.inputs_drifted = False
            inputs.restart()
        for model in range(len(errors.age)):
            if has_alarm(errors, model):
                drifts.append(Drift(row, model, errors.change(model), self._class_moves()))
                errors.restart(model)
        return drifts

    def _input_moves(self) -> list[Move]:
        detector = self._detectors.inputs
        return [
            Move(
                column,
                NONE,
                STATISTICS[i],
                float(detector.usual[column, i]),
                float(detector.latest[column, i]),
            )
            for column, i in _largest(np.maximum(detector.rise, detector.fall), above=1)
        ]

    def _class_moves(self) -> list[Move]:
        means = self._detectors.classes
        return [
            Move(
                column,
                label,
                "mean",
                float(means.usual[label, column]),
                float(means.recent[label, column]),
            )
            for column, label in _largest(means.shifts().T, above=LEAST_CLASS_SHIFT)
        ]


def _largest(sizes: Floats, above: float) -> list[tuple[int, int]]:
    """The rows with the largest entries, and where in each row that entry is."""
    peaks = sizes.max(axis=1, initial=0)
    rows = np.argsort(-peaks, kind="stable")[:REPORTED_MOVES].tolist()
    return [(row, int(sizes[row].argmax())) for row in rows if peaks[row] > above]


@entry
def _until_alarm(
    detectors: Detectors, batch: Batch, guesses: Ints, is_repeat: Flags, start: int
) -> int:
    clock, errors, inputs, classes = detectors
    for row in range(start, len(batch.labels)):
        low, high, label = batch.low[row], batch.high[row], batch.labels[row]
        if not is_repeat[row]:
            observe_values(inputs, low, high)
            clock.events += 1
            clock.inputs_drifted = clock.events % BLOCK_EVENTS == 0 and close_block(inputs)
        alarm = clock.inputs_drifted
        if label >= 0:
            clock.labels += 1
            observe_class(classes, label, low, high, clock.labels)
            for model in range(len(errors.age)):
                if guesses[model, row] != ABSENT:
                    observe_error(errors, model, guesses[model, row] != label)
                    alarm |= has_alarm(errors, model)
        if alarm:
            return row
    return NONE
