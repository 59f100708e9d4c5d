"""The names of what can be wrong with a stream's input, as its alerts and metrics give them."""

from typing import Any

from granulo.models.drift.monitor import Breakage
from granulo.models.drift.quality import PROBLEMS
from granulo.pipeline.features.schema import Column
from granulo.pipeline.features.values import is_missing
from granulo.pipeline.inputs.events import Event, Label, Value
from granulo.pipeline.scoring.batch import ScoredBatch

FEATURE_PROBLEMS = (*PROBLEMS, "wrong_type")


def about_problem(problem: str, message: str) -> dict[str, Any]:
    """The details of an alert that is not about a feature."""
    return {"problem": problem, "feature": None, "message": message}


def problem_of(batch: ScoredBatch, breakage: Breakage) -> str:
    """To the models, a value of another type is a missing one."""
    column = batch.columns[breakage.column]
    is_there = not is_missing(sent_value(batch.items[breakage.row], column), column.type)
    return "wrong_type" if breakage.problem == "missing" and is_there else breakage.problem


def sent_value(event: Event | Label, column: Column) -> Value:
    if isinstance(event, Event) and column.feature in event.names:
        return event.values[event.names.index(column.feature)]
    return None
