"""What a stream would publish for an event, without taking the event in."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from granulo.models.arrays import NONE, Floats
from granulo.pipeline.barrier import take
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.errors import Cause, RefusedError, listed
from granulo.pipeline.outputs.predictions import Lines, Predicted, as_json
from granulo.pipeline.previewing.request_share import RequestShare
from granulo.pipeline.scoring.batch import ScoredBatch
from granulo.pipeline.scoring.published import LABEL
from granulo.pipeline.stream import Stream

THRESHOLDS = {True: 0.0, False: math.inf}  # that flag every event, and none

Span = tuple[Values, int, int]  # some records, from the first number up to the second


class Previewer:
    """It adds events to a stream's batch as rows that are predicted, and leave no trace.

    They share a batch with any rows that are still to be learned, so both take one pass.
    """

    def __init__(self, stream: Stream, needs_features: bool = False, is_live: bool = False) -> None:
        """With `needs_features`, an event that has a value for none of the stream's is refused.

        A stream that `is_live` takes a topic's events, and those alone decide `decision.share`.
        """
        self.stream, self._needs_features = stream, needs_features
        self._has_share = bool(stream.request.share) and not is_live
        # Whether events count towards a share, or open one-hot columns, holds for a whole batch.
        has_one_hot = not all(model.forecaster for model in stream.models)
        self._needs_own_batch = bool(stream.request.share) or has_one_hot
        self._share: RequestShare | None = None

    def predict(self, asked: Sequence[Values], counts: bool = False) -> Floats:
        """Returns a row, as in `published.py`, for each event as if it came next.

        With `counts`, they count towards `decision.share`, as no worker will count them. There must
        be at least one. Raises RefusedError.
        """
        rows = self._score([(values, 0, len(values.table.items)) for values in asked])
        stream = self.stream
        if self._has_share and stream.models.published.forecaster and stream.decision_class != NONE:
            self._keep_to_share(asked, rows, counts)
        return rows

    def as_json(self, values: Values, rows: Floats) -> Lines:
        """Write the rows that it has just predicted for these events."""
        return as_json(values, [Predicted(self.stream.names, rows, self.stream.version)])

    def _score(self, spans: list[Span]) -> Floats:
        stream, count = self.stream, 0
        version = stream.version + stream.join.progress.rows  # previews make no new one
        if self._needs_own_batch:
            stream.finish_batch()
            stream.request.is_preview = True
        try:
            for values, start, end in spans:
                take(stream, values, start, end, True)
                count += end - start
        finally:
            results = [one.result for one in stream.finish_batch() if type(one) is ScoredBatch]
            stream.version = version
            if self._needs_own_batch:
                stream.request.is_preview = False
        rows = _joined([one.published for one in results])[-count:]
        if self._needs_features:
            is_empty = _joined([one.is_empty for one in results])[-count:]
            if True in (flags := is_empty.tolist()):
                raise self._refusal(*_places(spans)[flags.index(True)][:2])
        return rows

    def _refusal(self, values: Values, position: int) -> RefusedError:
        given = [name for name, _ in values.features(position)]
        problem = f"it has {none_known(self.stream.fields.features, given)}"
        refusal = RefusedError(Cause.BAD_FIELD, problem)
        refusal.position = position
        return refusal

    def _keep_to_share(self, asked: Sequence[Values], rows: Floats, counts: bool) -> None:
        """Predict again those that the stream decided the other way, for their reasons."""
        stream, request = self.stream, self.stream.request
        if self._share is None or self._share.revision != stream.revision:
            self._share = RequestShare(stream)
        is_flagged = rows.view(np.int64)[:, LABEL] == stream.decision_class
        chosen = np.array(self._share.choose(asked, rows, counts))
        if not (is_wrong := chosen != is_flagged).any():
            return
        places = _places([(values, 0, len(values.table.items)) for values in asked])
        share, request.share = request.share, 0.0
        try:
            for is_chosen, request.threshold in THRESHOLDS.items():
                if wrong := np.flatnonzero(is_wrong & (chosen == is_chosen)).tolist():
                    rows[wrong] = self._score([places[row] for row in wrong])
        finally:
            request.share = share


def none_known(known: Collection[str], given: Collection[str]) -> str:
    """Returns the end of a message."""
    return (
        f"none of the model's features: it expects {listed(known)}, "
        f"and was given {listed(given) or 'no value'}"
    )


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _places(spans: list[Span]) -> list[Span]:
    """Returns a span for each record."""
    return [(values, at, at + 1) for values, start, end in spans for at in range(start, end)]
