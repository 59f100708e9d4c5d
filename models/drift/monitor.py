"""Watching a stream's batches, and reporting each drift and broken feature with what changed."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import ABSENT, NONE, Columns, Flags, Floats, Ints, Records, Singles
from granulo.models.cells import CellMap
from granulo.models.drift.class_means import ClassMeans, observe_class
from granulo.models.drift.errors import ErrorDetector, has_alarm, observe_error
from granulo.models.drift.inputs import (
    BLOCK_EVENTS,
    STATISTICS,
    InputDetector,
    close_block,
    observe_values,
)
from granulo.models.drift.levels import BEGUN_EVIDENCE
from granulo.models.drift.quality import (
    PROBLEMS,
    WARM_UP,
    QualityDetector,
    find_suspects,
    observe_cells,
)
from granulo.models.drift.ranking import COMPARED, Dominant, follow_dominant, judge_rank
from granulo.models.runtime.kernel import as_record, brief_entry
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, flatten, padded, rearranged

REPORTED_MOVES = 3
LEAST_CLASS_SHIFT = 0.5  # deviations; a recent mean is about half this noisy
RANKING_REST = 500  # labels after an alarm, which would show the same change again


class Rows(NamedTuple):
    """What the monitor reads of a batch."""

    columns: Floats  # with the derived ones missing
    cells: Floats
    labels: Ints
    is_repeat: Flags  # the row is an earlier event, now with its label
    guesses: Ints  # these two by model, and then by row
    ranks: Records


class Move(NamedTuple):
    column: int
    label: int  # NONE where it is over all events
    statistic: str
    before: float
    after: float
    reliance: float | None  # the feature's share of what moves the published model


class Drift(NamedTuple):
    row: int
    model: int  # whose errors rose; NONE where the inputs changed
    is_ranking: bool  # the errors are rare events that were not ranked high
    error: tuple[float, float] | None  # before and after; the first model's, for the inputs
    moves: list[Move]


class Breakage(NamedTuple):
    row: int  # which shows the problem
    column: int  # the feature's first
    problem: str
    reliance: float | None


@dataclass
class Clock:
    events: int = 0
    labels: int = 0
    inputs_drifted: bool = False


class Detectors(NamedTuple):
    clock: Clock
    errors: ErrorDetector
    misses: ErrorDetector
    dominant: Dominant
    inputs: InputDetector
    quality: QualityDetector
    classes: ClassMeans


class Watching(NamedTuple):
    detectors: Detectors
    chances: Singles
    cells: CellMap
    is_suspect: Flags  # these two are working space, by cell
    work: Floats


class DriftMonitor:
    def __init__(self, models: int) -> None:
        self.reliance: Floats = np.empty(0)  # by cell; all 0 where it isn't known
        self._cells = CellMap.empty()
        self._chances: Singles = np.zeros((models, COMPARED), np.float32)
        self._detectors = Detectors(
            as_record(Clock()),
            ErrorDetector.empty(models),
            ErrorDetector.empty(models),
            as_record(Dominant()),
            InputDetector.empty(),
            QualityDetector.empty(),
            ClassMeans.empty(),
        )
        self._pin()

    def open_columns(self, columns: Columns, cells: CellMap) -> None:
        """`cells` has them already."""
        width, count, old = len(cells.of_column), len(cells.first_column), self._detectors
        inputs = InputDetector(*(padded(array, width) for array in old.inputs))
        quality = QualityDetector(*(padded(array, count) for array in old.quality))
        usual, recent, variance, values = (padded(a, width, axis=1) for a in old.classes[:4])
        classes = ClassMeans(usual, recent, variance, values, old.classes.seen_at)
        for array in (*inputs, usual.T, recent.T, variance.T, values.T):
            array[columns.indices] = 0
        is_late = old.clock.events > WARM_UP
        inputs.columns["was_absent"][columns.indices] = columns.indicator & is_late
        self._detectors = old._replace(inputs=inputs, quality=quality, classes=classes)
        self._cells, self.reliance = cells, padded(self.reliance, count)
        self._pin()

    def rearrange(self, sources: list[int | None]) -> None:
        errors, misses = (
            ErrorDetector(*(rearranged(array, sources) for array in detector))
            for detector in (self._detectors.errors, self._detectors.misses)
        )
        self._detectors = self._detectors._replace(errors=errors, misses=misses)
        self._chances = rearranged(self._chances, sources)
        self._chances[[source is None for source in sources]] = np.nan
        self._pin()

    def process(self, rows: Rows, classes: int) -> tuple[list[Drift], list[Breakage]]:
        if classes > self._classes:
            self._open_classes(classes)
        drifts: list[Drift] = []
        breakages: list[Breakage] = []
        row = -1
        while (row := _until_alarm(self._watching, rows, row + 1)) != NONE:
            breakages += self._breakages(row)
            drifts += self._drifts(row)
        return drifts, breakages

    def start_period(self) -> None:
        self._detectors.inputs.start_period()
        self._detectors.quality.start_period()

    def broken(self) -> list[int]:
        """The first columns of the features that are missing or stuck now."""
        is_on = self._detectors.quality.tests["is_on"].any(axis=1)
        return list(self._cells.first_column[is_on].tolist())

    def most_bytes(self, columns: int, classes: int) -> int:
        inputs, quality = self._detectors.inputs, self._detectors.quality
        per_column, per_cell = (
            sum(a.itemsize * math.prod(a.shape[1:]) for a in part) for part in (inputs, quality)
        )
        return columns * (per_column + 32 * classes) + self._cells.most_cells(columns) * per_cell

    def state(self) -> Arrays:
        parts = self._detectors._asdict().items()
        arrays = {k: v for name, part in parts for k, v in flatten(name, part).items()}
        return arrays | {"chances": self._chances, "reliance": self.reliance}

    def restore(self, stored: StoredState) -> None:
        self._open_classes(stored.length("classes.seen_at", most=stored.classes))
        parts, labels = self._detectors._asdict().items(), range(NONE, max(stored.classes, 1))
        self._detectors = Detectors(
            *(stored.load(name, like, label=labels) for name, like in parts)
        )
        self._chances = stored.array("chances", self._chances)
        self.reliance = stored.array("reliance", self.reliance)
        self._pin()

    def _open_classes(self, count: int) -> None:
        classes = ClassMeans(*(padded(array, count) for array in self._detectors.classes))
        self._detectors = self._detectors._replace(classes=classes)
        self._pin()

    def _pin(self) -> None:
        """Call this whenever an array has been replaced."""
        work = np.empty(len(self.reliance), np.bool_), np.empty(len(self.reliance))
        self._watching = Pinned(Watching(self._detectors, self._chances, self._cells, *work))
        self._classes = len(self._detectors.classes.seen_at)

    def _breakages(self, row: int) -> list[Breakage]:
        tests = self._detectors.quality.tests
        found = sorted(np.argwhere(tests["is_new"]).tolist(), key=lambda at: -self.reliance[at[0]])
        tests["is_new"] = False
        return [
            Breakage(
                row,
                int(self._cells.first_column[cell]),
                PROBLEMS[problem],
                self._reliance_on(cell),
            )
            for cell, problem in found
        ]

    def _drifts(self, row: int) -> list[Drift]:
        clock, errors, misses = self._detectors[:3]
        drifts = []
        if clock.inputs_drifted:
            moves = self._input_moves()
            drifts.append(Drift(row, NONE, False, errors.change(0), moves))
            self._detectors.quality.note_told(self._cells.of_column[[m.column for m in moves]])
            clock.inputs_drifted = False
            self._detectors.inputs.settle()
        for model in range(len(errors.age)):
            if alarmed := [one for one in (errors, misses) if has_alarm(one, model)]:
                change = alarmed[0].change(model)
                drifts.append(Drift(row, model, alarmed[0] is misses, change, self._class_moves()))
                errors.restart(model)  # both, as one change would soon trip the other too
                misses.restart(model)
        return drifts

    def _input_moves(self) -> list[Move]:
        levels = self._detectors.inputs.levels
        before, after = levels["before"], levels["after"]
        return [
            Move(
                column, NONE, STATISTICS[i], before.item(column, i), after.item(column, i), reliance
            )
            for column, i, reliance in self._ranked(
                levels["evidence"], BEGUN_EVIDENCE, by_reliance=True
            )
        ]

    def _class_moves(self) -> list[Move]:
        means = self._detectors.classes
        ranked = self._ranked(means.shifts().T, LEAST_CLASS_SHIFT, by_reliance=False)
        usual, recent = means.usual, means.recent
        return [
            Move(
                column,
                label,
                "mean",
                usual.item(label, column),
                recent.item(label, column),
                reliance,
            )
            for column, label, reliance in ranked
        ]

    def _ranked(
        self, sizes: Floats, above: float, by_reliance: bool
    ) -> list[tuple[int, int, float | None]]:
        """For a few features, the column with the largest entry, and where in its row that is."""
        peaks, columns = sizes.max(axis=1, initial=0), dict[int, int]()
        for column in np.argsort(-peaks, kind="stable")[: np.sum(peaks > above)].tolist():
            columns.setdefault(int(self._cells.of_column[column]), column)
        cells = sorted(columns, key=lambda cell: -self.reliance[cell] * by_reliance)
        return [
            (columns[cell], int(sizes[columns[cell]].argmax()), self._reliance_on(cell))
            for cell in cells[:REPORTED_MOVES]
        ]

    def _reliance_on(self, cell: int) -> float | None:
        return float(self.reliance[cell]) if self.reliance.any() else None


@brief_entry
def _until_alarm(watching: Pinned[Watching], rows: Rows, start: int) -> int:
    detectors, chances, cells, is_suspect, work = watching.value
    clock, errors, misses, dominant, inputs, quality, classes = detectors
    for row in range(start, len(rows.labels)):
        values, label, alarm = rows.columns[row], rows.labels[row], False
        if not rows.is_repeat[row]:
            alarm = observe_cells(quality, cells, rows.cells[row])
            observe_values(inputs, cells, values)
            clock.events += 1
            if clock.events % BLOCK_EVENTS == 0:
                find_suspects(quality, is_suspect)
                clock.inputs_drifted = close_block(inputs, cells, is_suspect, work)
                alarm |= clock.inputs_drifted
        if label >= 0:
            clock.labels += 1
            observe_class(classes, label, values, clock.labels)
            follow_dominant(dominant, label)
            for model in range(len(errors.age)):
                is_miss = judge_rank(dominant, chances[model], rows.ranks[model, row], label)
                if is_miss != NONE and errors.age[model] > RANKING_REST:
                    observe_error(misses, model, is_miss == 1)
                if rows.guesses[model, row] != ABSENT:
                    observe_error(errors, model, rows.guesses[model, row] != label)
                alarm |= has_alarm(errors, model) or has_alarm(misses, model)
        if alarm:
            return row
    return NONE
