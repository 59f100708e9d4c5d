"""Predicting and learning in turns, one event at a time.

A batch has the fixed cost of dozens of events, nearly all of it in making arrays and in scoring. So
here one pass, over two rows that are made once, learns the last event and predicts the next. The
scores and the alarms catch up when the stream next runs its batch, and come out the same.
"""

from math import nan, prod

import numpy as np

from granulo.models.arrays import WITHHELD
from granulo.models.outliers.normality import ClassScores
from granulo.pipeline.features.rows import Row
from granulo.pipeline.outputs.predictions import probabilities_of
from granulo.pipeline.scoring.published import PROBABILITY_DECIMALS
from granulo.pipeline.scoring.request import request_for
from granulo.pipeline.scoring.workspace import Workspace
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.stream import Stream

# What the models leave in a workspace, with the axis of its rows.
LEARNED = dict.fromkeys(ClassScores._fields, 0) | dict.fromkeys(
    ("guesses", "granules", "confidences", "ranks"), 1
)


def can_step(stream: Stream, settings: ProcessorSettings) -> bool:
    """It takes a lone model that gives probabilities."""
    models, has_share = stream.models, settings.decision and settings.decision.share
    is_alone = len(models.records) == 1 and models.published.forecaster is not None
    return is_alone and not has_share and len(stream.classes) > 1 and len(stream.cells) > 0


class Stepper:
    """For a stream as its columns and classes are now, whose events have no ids."""

    def __init__(self, stream: Stream, settings: ProcessorSettings) -> None:
        self._stream, self._columns, self._classes = (
            stream,
            stream.schema.columns,
            [*stream.classes],
        )
        self._request = request_for(settings)
        self._request.label, self._request.explains_others = stream.request.label, False
        self._work = Workspace(2, stream.size)
        self._pending = stream.pending
        self._blocks: list[bytes] = []  # these two for each learned row
        self._sent: list[bytes] = []

    @property
    def is_current(self) -> bool:
        stream = self._stream
        return stream.schema.columns is self._columns and len(stream.classes) == len(self._classes)

    @property
    def prediction(self) -> str | None:
        """The last one."""
        label: int = self._work.guesses.item(1)
        return self._classes[label] if label >= 0 else None

    @property
    def probabilities(self) -> dict[str, float] | None:
        ranks = self._work.ranks[0, 1]
        chances = ranks["probability"].astype(float).round(PROBABILITY_DECIMALS)
        return probabilities_of(ranks["label"].tolist(), chances.tolist(), self._classes)

    def predict(self, row: Row, time: float | None) -> None:
        """Once the pending rows have been learned."""
        stream = self._stream
        if len(stream.pending.rows) > 1 + len(self._blocks) * (stream.pending is self._pending):
            stream.finish_batch()
        if stream.pending is not self._pending:
            self._pending, self._blocks, self._sent = stream.pending, [], []
        self._step(row, nan if time is None else time)

    def _step(self, row: Row, time: float) -> None:
        stream, pending, work, at = self._stream, self._pending, self._work, len(self._blocks)
        learns, labels = at < len(pending.rows), work.batch.labels
        work.load([pending.rows[at] if learns else row, row], stream.cells)
        labels[0], labels[1] = pending.labels[at] if learns else WITHHELD, WITHHELD
        work.now[0], work.now[1] = pending.now[at] if learns else 0, stream.events + 1
        work.times[0], work.times[1] = pending.times.get(at, nan), time
        stream.derived.fill(work.batch, work.context, stream.horizon)
        stream.models.learn(work, self._request)
        if learns:
            self._blocks.append(bytes(work.block))
            self._sent.append(work.sent[0].tobytes() + work.values.low[0].tobytes())
            pending.learned_ahead = self._finish

    def _finish(self, into: Workspace) -> None:
        while len(self._blocks) < len(self._pending.rows):
            self._step(self._pending.rows[-1], nan)
        both = np.frombuffer(b"".join(self._sent)).reshape(len(into.sent), 2, -1)
        into.sent[:], into.values.low[:] = both[:, 0], both[:, 1]
        blocks = np.frombuffer(b"".join(self._blocks), np.uint8).reshape(len(self._blocks), -1)
        for name, axis in LEARNED.items():
            shape, dtype, start = self._work.places[name]
            own = blocks[:, start : start + dtype.itemsize * prod(shape)].view(dtype)
            first_rows = own.reshape(len(blocks), *shape).take(0, axis + 1)
            into.places[name].view(into.block)[:] = first_rows.swapaxes(0, axis)
