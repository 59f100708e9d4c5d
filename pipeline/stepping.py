"""Predicting and learning in turns, one event at a time.

A batch has the fixed cost of dozens of events, nearly all of it in making arrays and in scoring. So
here one pass, over two rows that are made once, learns the last event and predicts the next. The
scores and the alarms catch up when the stream next runs its batch, and come out the same.
"""

from math import isnan, nan

import numpy as np

from granulo.models.arrays import NONE, WITHHELD, Batch, Decisions, Records
from granulo.models.cells import are_empty
from granulo.models.forecasts import (
    MOST_REASONS,
    REASON,
    Forecasts,
    no_ranks,
    ranks_for,
)
from granulo.models.outliers.normality import ClassScores
from granulo.models.preprocessing import ScaledBatch
from granulo.pipeline.features.rows import Row, spread_into
from granulo.pipeline.scoring.model_set import Learned
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream, request_for


def can_step(stream: Stream, settings: ProcessorSettings) -> bool:
    """It takes a lone model that gives probabilities, and that sees every column as it is."""
    model, has_share = stream.models.published, settings.decision and settings.decision.share
    is_plain = model.settings.derived_features and not model.settings.span and not has_share
    is_alone = len(stream.models.records) == 1 and model.forecaster is not None
    return is_plain and is_alone and len(stream.classes) > 1 and stream.schema.map.cells > 0


class Stepper:
    """For a stream as its columns and classes are now, whose events have no ids."""

    def __init__(self, stream: Stream, settings: ProcessorSettings) -> None:
        self._stream, self._columns, classes = stream, stream.schema.columns, len(stream.classes)
        assert stream.models.published.forecaster
        self._forecaster = stream.models.published.forecaster
        self._request = request_for(settings)
        self._request.label, self._request.explains_others = stream.request.label, False
        self._pending, self._kept = stream.pending, list[bytes]()  # a record for each learned row

        width, cells, none = len(self._columns), stream.schema.map.cells, np.full(2, NONE)
        self._sizes, self._times = np.empty(2, np.int64), np.empty(2)
        self._work, self._cells = np.empty((2, 2, cells))
        self._ends, self._derived = (
            np.empty((2, 2, width)),
            np.empty((2, len(stream.derived)), "f4"),
        )
        # All the results are in one record, so that one copy clears them and another keeps them.
        self._record = _blank_record(width, ranks_for(classes))
        self._bytes, self._blank = self._record.view(np.uint8).data, self._record.tobytes()
        own = {name: self._record[name][0] for name in self._record.dtype.names or ()}
        self._scores = ClassScores(*map(own.__getitem__, ClassScores._fields))
        self._decisions = Decisions(*map(own.__getitem__, Decisions._fields))
        reasons = np.empty((2, MOST_REASONS), REASON)
        self._forecasts = Forecasts(none, own["is_empty"], no_ranks(2, 0), own["ranks"], reasons)
        low, labels = self._ends[0], np.empty(2, np.int64)
        self._batch = Batch(low, self._ends[1], labels, classes, none)
        self._scaled = ScaledBatch(low, low, low, np.empty_like(low), labels, classes, none)
        self._sent = self._scaled._replace(middle=own["sent"])

    @property
    def is_current(self) -> bool:
        stream = self._stream
        return stream.schema.columns is self._columns and len(stream.classes) == self._batch.classes

    @property
    def ranks(self) -> Records:
        """Of the last prediction."""
        return self._forecasts.ranks[1:]

    def predict(self, row: Row, time: float | None) -> int:
        """Its class, once the pending rows have been learned."""
        stream = self._stream
        if len(stream.pending.rows) > 1 + len(self._kept) * (stream.pending is self._pending):
            stream.finish_batch()
        if stream.pending is not self._pending:
            self._pending, self._kept = stream.pending, []
        self._step(row, nan if time is None else time)
        return int(self._decisions.label.item(1))

    def _step(self, row: Row, time: float) -> None:
        stream, pending, at = self._stream, self._pending, len(self._kept)
        learns = at < len(pending.rows)
        first, labels = pending.rows[at] if learns else row, self._batch.labels
        labels[0], labels[1] = pending.labels[at] if learns else WITHHELD, WITHHELD
        self._bytes[:] = self._blank
        self._sizes[0], self._sizes[1] = len(first), len(row)
        cells, scaled, sent = self._cells, self._scaled, self._sent.middle
        has_intervals = spread_into(
            first + row, self._sizes, stream.schema.map, self._work, self._ends, cells
        )
        if stream.derived:
            self._times[0], self._times[1] = pending.times.get(at, nan), time
            stream.derived.fill(
                self._batch, self._times, scaled.replaced, self._derived, stream.horizon
            )
        if has_intervals:
            scaled = scaled._replace(high=self._ends[1], middle=(self._ends[0] + self._ends[1]) / 2)
        sent[:] = scaled.middle
        if stream.derived:
            sent[:, stream.derived.places.columns] = nan
        if isnan(cells.item(0, 0) + cells.item(1, 0)):
            self._forecasts.is_empty[:] = are_empty(cells)
        stream.models.preprocessor.process_into(self._sent, scaled.middle, self._scores)
        self._forecaster.forecast_into(scaled, self._request, self._forecasts, self._decisions)
        if learns:
            self._kept.append(self._bytes.tobytes())
            pending.learned_ahead = self._finish

    def _finish(self) -> Learned:
        while len(self._kept) < len(self._pending.rows):
            self._step(self._pending.rows[-1], nan)
        records = np.frombuffer(b"".join(self._kept), self._record.dtype)
        own = {name: records[name][:, 0].copy() for name in records.dtype.names or ()}
        none, decisions = np.full(len(records), NONE), map(own.__getitem__, Decisions._fields)
        made = Forecasts.blank(none, own["is_empty"], no_ranks(len(none), 0), self._batch.classes)
        forecasts = {self._stream.models.published.name: made._replace(ranks=own["ranks"])}
        scores = ClassScores(*map(own.__getitem__, ClassScores._fields))
        return Learned(own["sent"], scores, [Decisions(*decisions)], forecasts)


def _blank_record(width: int, ranks: int) -> Records:
    blanks = {
        **Decisions.blank(2)._asdict(),
        "sent": np.zeros((2, width)),
        "ranks": no_ranks(2, ranks),
        **ClassScores.blank(2)._asdict(),
        "is_empty": np.zeros(2, np.bool_),
    }
    layout = np.dtype([(name, a.dtype, a.shape) for name, a in blanks.items()], align=True)
    return np.array([tuple(blanks.values())], layout)
