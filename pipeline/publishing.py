"""From a batch's results to prediction and alert records."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from models.arrays import NONE
from models.drift.monitor import Drift, Move
from pipeline.features import Column
from pipeline.panel import Verdict
from pipeline.pending import Pending
from pipeline.records import KeyAndValue

DECIMALS = 4


class Names(NamedTuple):
    """What the numbers in a stream's results stand for."""

    stream: str
    partition: int
    models: list[str]  # the first is published
    classes: list[str]
    columns: list[Column]


def predictions(names: Names, pending: Pending, verdict: Verdict) -> list[KeyAndValue]:
    stream, partition, model = names.stream, names.partition, names.models[0]
    answers, repeats = verdict.published, pending.joins.labelled
    classes = [*names.classes, None]  # NONE is -1
    rows = zip(
        pending.records,
        pending.ids,
        answers.label.tolist(),
        answers.confidence.round(DECIMALS).tolist(),  # orjson writes NaN as null
        answers.granule.tolist(),
        answers.outlier.tolist(),
        answers.outlier_score.round(DECIMALS).tolist(),
        strict=True,
    )
    return [
        (
            record.key,
            orjson.dumps(
                {
                    "stream": stream,
                    "id": event_id,
                    "partition": partition,
                    "offset": record.offset,
                    "model": model,
                    "prediction": classes[label],
                    "confidence": confidence,
                    "granule": granule if granule >= 0 else None,
                    "outlier": outlier,
                    "outlier_score": score,
                }
            ),
        )
        for row, (record, event_id, label, confidence, granule, outlier, score) in enumerate(rows)
        if row not in repeats
    ]


def alerts(names: Names, pending: Pending, verdict: Verdict) -> Iterator[KeyAndValue]:
    for row, kind, details in sorted(_alerts(names, pending, verdict), key=itemgetter(0)):
        record = pending.records[row]
        alert = {
            "type": kind,
            "stream": names.stream,
            "id": pending.ids[row],
            "partition": names.partition,
            "offset": record.offset,
            "event": pending.event_number(row),
        }
        yield record.key, orjson.dumps(alert | details)


def _alerts(
    names: Names, pending: Pending, verdict: Verdict
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    for row in np.flatnonzero(verdict.published.outlier).tolist():
        score = float(verdict.published.outlier_score[row].round(DECIMALS))
        yield row, "outlier", {"model": names.models[0], "outlier_score": score}
    for row, label in pending.new_classes.items():
        yield row, "new_class", {"class": label}
    for drift in verdict.drifts:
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
