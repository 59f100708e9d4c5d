"""From a batch's results to prediction and alert records."""

from collections.abc import Iterable, Iterator
from itertools import compress, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec

from granulo.models.arrays import NONE
from granulo.models.drift.monitor import Drift, Move
from granulo.pipeline.decoding.events import EventId
from granulo.pipeline.features.schema import Column
from granulo.pipeline.records import KeyAndValue, Trace
from granulo.pipeline.scoring.batch import Pending
from granulo.pipeline.scoring.model_set import BatchResult

DECIMALS = 4
ENCODER = msgspec.json.Encoder()  # orjson would keep 4 kB of memory for each short record


class Names(NamedTuple):
    """What the numbers in a stream's results stand for."""

    stream: str
    partition: int
    models: list[str]  # the first is published
    classes: list[str]
    columns: list[Column]


class Prediction(msgspec.Struct, gc=False):
    """A record of the predictions topic."""

    stream: str
    id: EventId | None
    partition: int
    offset: int
    model: str
    prediction: str | None
    confidence: float  # NaN is written as null
    granule: int | None
    outlier: bool
    outlier_score: float


def predictions(names: Names, pending: Pending, result: BatchResult) -> Iterable[KeyAndValue]:
    """Built column by column, so that no Python code runs for each event."""
    records = pending.records
    classes = [*names.classes, None]  # NONE is -1
    granules = result.granule.tolist()
    rows: Iterable[Prediction] = map(
        Prediction,
        repeat(names.stream),
        pending.ids,
        repeat(names.partition),
        map(attrgetter("offset"), records),
        repeat(names.models[0]),
        map(classes.__getitem__, result.label.tolist()),
        result.confidence.round(DECIMALS).tolist(),
        map({NONE: None}.get, granules, granules),
        result.outlier.tolist(),
        result.outlier_score.round(DECIMALS).tolist(),
    )
    keys: Iterable[bytes | None] = map(attrgetter("key"), records)
    if late_labels := pending.joins.labelled:
        is_event = [row not in late_labels for row in range(len(records))]
        keys, rows = compress(keys, is_event), compress(rows, is_event)
    return zip(keys, map(ENCODER.encode, rows), strict=True)


def alerts(
    names: Names, pending: Pending, result: BatchResult, trace: Trace
) -> Iterator[KeyAndValue]:
    found = sorted(_alerts(names, pending, result), key=itemgetter(0))
    if not found:
        return
    events = trace.events_so_far()
    for row, kind, details in found:
        record = pending.records[row]
        alert = {
            "type": kind,
            "stream": names.stream,
            "id": pending.ids[row],
            "partition": names.partition,
            "offset": record.offset,
            "event": int(events[row]),
        }
        yield record.key, ENCODER.encode(alert | details)


def _alerts(
    names: Names, pending: Pending, result: BatchResult
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    for row in result.outlier.nonzero()[0].tolist():
        score = float(result.outlier_score[row].round(DECIMALS))
        yield row, "outlier", {"model": names.models[0], "outlier_score": score}
    for row, label in pending.new_classes.items():
        yield row, "new_class", {"class": label}
    for drift in result.drifts:
        yield drift.row, "drift", _drift(names, drift)


def _drift(names: Names, drift: Drift) -> dict[str, Any]:
    before, after = (round(rate, DECIMALS) for rate in drift.error) if drift.error else (None, None)
    return {
        "signal": "input" if drift.model == NONE else "error",
        "model": names.models[max(drift.model, 0)],
        "error_before": before,
        "error_after": after,
        "features": [_move(names, move) for move in drift.moves],
    }


def _move(names: Names, move: Move) -> dict[str, Any]:
    return names.columns[move.column]._asdict() | {
        "class": None if move.label == NONE else names.classes[move.label],
        "statistic": move.statistic,
        "before": move.before,
        "after": move.after,
    }
