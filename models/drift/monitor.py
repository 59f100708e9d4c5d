"""Watching a stream's batches, and reporting each drift and broken feature with what changed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import ABSENT, NONE, Columns, Flags, Floats, Ints, Records, Singles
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
    MISSING,
    PROBLEMS,
    WARM_UP,
    QualityDetector,
    find_suspects,
    observe_features,
)
from granulo.models.drift.ranking import COMPARED, Dominant, follow_dominant, judge_rank
from granulo.models.drift.signals import WATCHED_SLOTS, Signals
from granulo.models.runtime.kernel import as_record, brief_entry
from granulo.models.runtime.pinning import Pinned
from granulo.models.state import Arrays, StoredState, flatten, padded, rearranged

REPORTED_MOVES = 3
LEAST_CLASS_SHIFT = 0.5  # deviations; a recent mean is about half this noisy
RANKING_REST = 500  # labels after an alarm, which would show the same change again
# A decision errs on purpose, and more often as the model comes to know the rare class. So until
# that class has this many labels, its errors only teach the detector what is usual.
SETTLING_LABELS = 20
SIGNAL_BYTES, COLUMN_BYTES = (
    sum(padded(array, 1).nbytes for array in kind.empty())
    for kind in (InputDetector, QualityDetector)
)
STEADY_VALUES, STEADY_GAPS, STEADY_EVIDENCE = 20, 0.3, 5.0


class Rows(NamedTuple):
    """What the monitor reads of a batch."""

    sent: Floats  # these two by column: with categories as codes, and as slots
    slots: Floats
    labels: Ints
    is_repeat: Flags  # the row is an earlier event, now with its label
    guesses: Ints  # these two by model, and then by row
    ranks: Records


class Move(NamedTuple):
    column: int
    slot: int  # of a category; or NONE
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
    column: int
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
    signals: Signals
    is_suspect: Flags  # working space, by column


class DriftMonitor:
    """It holds the detectors for each of a stream's models, columns and signals."""

    def __init__(self, models: int) -> None:
        self.reliance: Floats = np.empty(0)  # by column; all 0 where it isn't known
        self.signals = Signals.empty()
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

    def open_columns(self, columns: Columns) -> None:
        self.signals, old = self.signals.with_columns(columns), self._detectors
        width, count = len(self.signals.former), self.signals.first[-1]
        inputs = InputDetector(*(padded(array, count) for array in old.inputs))
        quality = QualityDetector(*(padded(array, width) for array in old.quality))
        usual, recent, variance, values = (padded(a, count, axis=1) for a in old.classes[:4])
        classes = ClassMeans(usual, recent, variance, values, old.classes.seen_at)
        self._detectors = old._replace(inputs=inputs, quality=quality, classes=classes)
        self.reliance = padded(self.reliance, width)
        self._pin()

    def forget_category(self, column: int, slot: int) -> None:
        inputs, classes = self._detectors.inputs, self._detectors.classes
        for array in (*inputs, classes.usual.T, classes.recent.T) if slot < WATCHED_SLOTS else ():
            array[self.signals.first[column] + 1 + slot] = 0

    def erase(self, column: int, match: Callable[[Floats], Flags]) -> None:
        """Clear each of the column's latest values that passes `match`."""
        features = self._detectors.quality.features[column : column + 1]
        signal = self._detectors.inputs.columns[self.signals.first[column] :][:1]
        latest = (features[name] for name in ("last", "stuck_at", "candidate"))
        for values in (*latest, signal["earlier"], signal["last"]):
            values[match(values)] = 0

    def forget_values(self, private: list[int]) -> None:
        """Keep only what tells that a model or a column has broken, unless it has lost these."""
        own = self._detectors
        for column in range(len(self.reliance)):
            self.erase(column, np.isfinite)
        for by_column in own.quality:
            by_column[private] = 0
        for array in (*own.inputs, *own.classes, *(own.errors + own.misses if private else ())):
            array[:] = 0
        own.clock.events = 0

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
        """Returns the columns that are missing or stuck now."""
        is_on = self._detectors.quality.tests["is_on"].any(axis=1)
        return list(np.flatnonzero(is_on).tolist())

    def steady(self) -> Flags:
        """Returns, by column, whether nearly every event has had it, up to the last few."""
        features, tests = self._detectors.quality[:2]
        is_there = tests["evidence"][:, MISSING] < STEADY_EVIDENCE
        is_usual = (features["values"] >= STEADY_VALUES) & (features["missing"] < STEADY_GAPS)
        return np.logical_and(is_there, is_usual)

    def most_bytes(self, columns: int, categories: int, classes: int) -> int:
        signals = columns + WATCHED_SLOTS * categories
        return signals * (SIGNAL_BYTES + 32 * classes) + columns * COLUMN_BYTES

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
        is_suspect = np.empty(len(self.reliance), np.bool_)
        self._watching = Pinned(Watching(self._detectors, self._chances, self.signals, is_suspect))
        self._classes = len(self._detectors.classes.seen_at)

    def _breakages(self, row: int) -> list[Breakage]:
        tests = self._detectors.quality.tests
        found = sorted(np.argwhere(tests["is_new"]).tolist(), key=lambda at: -self.reliance[at[0]])
        tests["is_new"] = False
        return [
            Breakage(row, at, PROBLEMS[problem], self._reliance_on(at)) for at, problem in found
        ]

    def _drifts(self, row: int) -> list[Drift]:
        clock, errors, misses = self._detectors[:3]
        drifts = []
        if clock.inputs_drifted:
            moves = self._input_moves()
            drifts.append(Drift(row, NONE, False, errors.change(0), moves))
            self._detectors.quality.note_told(np.array([move.column for move in moves], np.int64))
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
            self._move(signal, NONE, STATISTICS[i], before.item(signal, i), after.item(signal, i))
            for signal, i in self._ranked(levels["evidence"], BEGUN_EVIDENCE, by_reliance=True)
        ]

    def _class_moves(self) -> list[Move]:
        means = self._detectors.classes.with_shares(self.signals)
        usual, recent = means.usual, means.recent
        return [
            self._move(signal, label, "mean", usual.item(label, signal), recent.item(label, signal))
            for signal, label in self._ranked(
                means.shifts().T, LEAST_CLASS_SHIFT, by_reliance=False
            )
        ]

    def _move(self, signal: int, label: int, statistic: str, before: float, after: float) -> Move:
        column, slot = self.signals.source(signal)
        return Move(column, slot, label, statistic, before, after, self._reliance_on(column))

    def _ranked(self, sizes: Floats, above: float, by_reliance: bool) -> list[tuple[int, int]]:
        """For a few columns, the signal with the largest entry, and where in its row that is."""
        peaks, signals = sizes.max(axis=1, initial=0), dict[int, int]()
        for signal in np.argsort(-peaks, kind="stable")[: np.sum(peaks > above)].tolist():
            signals.setdefault(self.signals.source(signal)[0], signal)
        columns = sorted(signals, key=lambda column: -self.reliance[column] * by_reliance)
        return [(signals[c], int(sizes[signals[c]].argmax())) for c in columns[:REPORTED_MOVES]]

    def _reliance_on(self, column: int) -> float | None:
        return float(self.reliance[column]) if self.reliance.any() else None


@brief_entry
def _until_alarm(watching: Pinned[Watching], rows: Rows, start: int) -> int:
    detectors, chances, signals, is_suspect = watching.value
    clock, errors, misses, dominant, inputs, quality, classes = detectors
    for row in range(start, len(rows.labels)):
        values, slots, label, alarm = rows.sent[row], rows.slots[row], rows.labels[row], False
        if not rows.is_repeat[row]:
            alarm = observe_features(quality, signals, values)
            observe_values(inputs, signals, values, slots, clock.events > WARM_UP)
            clock.events += 1
            if clock.events % BLOCK_EVENTS == 0:
                find_suspects(quality, is_suspect)
                clock.inputs_drifted = close_block(inputs, signals, is_suspect)
                alarm |= clock.inputs_drifted
        if label >= 0:
            clock.labels += 1
            observe_class(classes, signals, label, values, slots, clock.labels)
            follow_dominant(dominant, label)
            for model in range(len(errors.age)):
                guess, ranks = rows.guesses[model, row], rows.ranks[model, row]
                is_miss = judge_rank(dominant, chances[model], ranks, label)
                if is_miss != NONE and errors.age[model] > RANKING_REST:
                    observe_error(misses, model, is_miss == 1)
                is_decided = guess >= 0 and ranks[0].label not in (NONE, guess)
                if is_decided and clock.labels - dominant.events < SETTLING_LABELS:
                    errors.evidence[model] = 0
                if guess != ABSENT:
                    observe_error(errors, model, guess != label)
                alarm |= has_alarm(errors, model) or has_alarm(misses, model)
        if alarm:
            return row
    return NONE
