"""The alerts topic's records about a scored batch."""

import math
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from granulo.models.arrays import NONE
from granulo.models.drift.monitor import Breakage, Drift, Move
from granulo.models.outliers.ranks import FLAG_SCORE
from granulo.pipeline.decoding.readings import reading_of, scalar_of
from granulo.pipeline.errors import quoted
from granulo.pipeline.features.categories import shown
from granulo.pipeline.features.schema import Column
from granulo.pipeline.inputs.meanings import as_category
from granulo.pipeline.scoring.batch import Notice, ScoredBatch
from granulo.pipeline.scoring.problems import problem_of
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
            position = int(batch.result.positions[row])
            yield Notice.of(batch.values, position, batch.stream, int(events[row]), kind, details)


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
            column = batch.names.columns[index]
            usual = float(str(np.float32(median))) if column.type == "number" else None
            features.append(
                {"feature": column.feature, **_cause(batch, row, index), "median": usual}
            )
    score = float(result.outlier_score[row].round(DECIMALS))
    return {"model": batch.names.predictors[0], "outlier_score": score, "features": features}


def _cause(batch: ScoredBatch, row: int, index: int) -> Alert:
    columns = batch.names.columns
    if not (aggregate := columns[index].aggregate):
        return {"value": _value(batch.sent(row, columns[index]), columns[index])}
    value = batch.result.derived[row, sum(bool(column.derived) for column in columns[:index])]
    return {"value": float(str(value)), "text": aggregate.tell(float(value))}


def _breakage(batch: ScoredBatch, breakage: Breakage) -> Alert:
    column, problem = batch.names.columns[breakage.column], problem_of(batch, breakage)
    is_missing = breakage.problem == "missing"
    value = None if is_missing else _value(batch.sent(breakage.row, column), column)
    text = f"{value:.10g}" if isinstance(value, float) else quoted(str(value))
    return {
        "problem": problem,
        "feature": column.feature,
        "value": value,
        "reliance": _rounded(breakage.reliance),
        "message": MESSAGES[problem].format(
            feature=quoted(column.feature), value=text, type=column.type
        ),
    }


def _drift(batch: ScoredBatch, drift: Drift) -> Alert:
    before, after = map(_rounded, drift.error or (None, None))
    return {
        "signal": "input" if drift.model == NONE else "error",
        "model": batch.names.predictors[max(drift.model, 0)],
        "measure": "ranking" if drift.is_ranking else "accuracy",
        "error_before": before,
        "error_after": after,
        "features": [_move(batch, move) for move in drift.moves],
    }


def _move(batch: ScoredBatch, move: Move) -> Alert:
    column = batch.names.columns[move.column]
    return {
        "feature": column.feature,
        "category": None if move.slot == NONE else shown(column.categories[move.slot]),
        "class": None if move.label == NONE else batch.names.classes[move.label],
        "statistic": move.statistic,
        "before": move.before,
        "after": move.after,
        "reliance": _rounded(move.reliance),
    }


def _value(sent: Any, column: Column) -> float | str | None:
    *_, code, low, high = reading_of(sent)
    if column.type == "category":
        return as_category(scalar_of(sent), column.categories) if code else None
    return None if math.isnan(low) else (low + high) / 2


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(share, DECIMALS)
