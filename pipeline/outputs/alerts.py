"""The alerts topic's records about a scored batch."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from granulo.models.arrays import NONE
from granulo.models.drift.monitor import Breakage, Drift, Move
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.pipeline.errors import quoted
from granulo.pipeline.features.schema import Column
from granulo.pipeline.features.values import read_category, read_number
from granulo.pipeline.inputs.events import Event, Interval, Label
from granulo.pipeline.scoring.batch import Notice, ScoredBatch
from granulo.pipeline.scoring.problems import problem_of, sent_value
from granulo.pipeline.scoring.published import DECIMALS

Alert = dict[str, Any]

MESSAGES = {
    "missing": "Feature {feature} has gone missing from far more events than usual.",
    "stuck": "Feature {feature} is stuck at {value}.",
    "new_category": "Feature {feature} has been taken over by the new category {value}.",
    "wrong_type": "Feature {feature} was a {type}, and now has values of another type.",
}


def as_alert(notice: Notice, partition: int) -> Alert:
    return {
        "type": notice.type,
        "stream": notice.stream,
        "id": notice.id,
        "partition": partition,
        "offset": notice.record.offset,
        "event": notice.events,
        **notice.details,
    }


def alerts_of(batch: ScoredBatch) -> Iterator[Notice]:
    if found := sorted(_alerts(batch), key=itemgetter(0)):
        events = batch.events_so_far()
        for row, kind, details in found:
            about = batch.records[row], batch.items[row].id, batch.stream, int(events[row])
            yield Notice(*about, kind, details)


def _alerts(batch: ScoredBatch) -> Iterator[tuple[int, str, Alert]]:
    result = batch.result
    for row in np.flatnonzero(result.outlier_score > FLAG_SCORE).tolist():
        yield row, "outlier", _outlier(batch, row)
    for breakage in result.breakages:
        yield breakage.row, "data_quality", _breakage(batch, breakage)
    for drift in result.drifts:
        yield drift.row, "drift", _drift(batch, drift)


def _outlier(batch: ScoredBatch, row: int) -> Alert:
    result, features = batch.result, []
    for index, median in result.causes[row].tolist():
        if index != NONE:
            column = batch.columns[index]
            usual = float(str(np.float32(median))) if column.type == "number" else None
            value = _value(batch.items[row], column)
            features.append({"feature": column.feature, "value": value, "median": usual})
    score = float(result.outlier_score[row].round(DECIMALS))
    return {"model": batch.predictors[0], "outlier_score": score, "features": features}


def _breakage(batch: ScoredBatch, breakage: Breakage) -> Alert:
    column, problem = batch.columns[breakage.column], problem_of(batch, breakage)
    value = None if breakage.problem == "missing" else _value(batch.items[breakage.row], column)
    shown = f"{value:.10g}" if isinstance(value, float) else quoted(str(value))
    return {
        "problem": problem,
        "feature": column.feature,
        "value": value,
        "reliance": _rounded(breakage.reliance),
        "message": MESSAGES[problem].format(
            feature=quoted(column.feature), value=shown, type=column.type
        ),
    }


def _drift(batch: ScoredBatch, drift: Drift) -> Alert:
    before, after = map(_rounded, drift.error or (None, None))
    return {
        "signal": "input" if drift.model == NONE else "error",
        "model": batch.predictors[max(drift.model, 0)],
        "measure": "ranking" if drift.is_ranking else "accuracy",
        "error_before": before,
        "error_after": after,
        "features": [_move(batch, move) for move in drift.moves],
    }


def _move(batch: ScoredBatch, move: Move) -> Alert:
    column = batch.columns[move.column]
    return {
        "feature": column.feature,
        "category": None if move.slot == NONE else column.categories[move.slot],
        "class": None if move.label == NONE else batch.classes[move.label],
        "statistic": move.statistic,
        "before": move.before,
        "after": move.after,
        "reliance": _rounded(move.reliance),
    }


def _value(event: Event | Label, column: Column) -> float | str | None:
    sent = sent_value(event, column)
    value = read_number(sent) if column.type == "number" else read_category(sent, is_declared=True)
    if isinstance(value, Interval):
        return (value.low + value.high) / 2
    return value if isinstance(value, float | str) else None


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(share, DECIMALS)
