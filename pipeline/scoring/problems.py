"""The names of what can be wrong with a stream's input, as its alerts and metrics give them."""

from typing import Any

from granulo.models.drift.monitor import Breakage
from granulo.models.drift.quality import PROBLEMS
from granulo.pipeline.decoding.readings import NO_CATEGORY, NO_NUMBER, reading_of
from granulo.pipeline.scoring.batch import ScoredBatch

FEATURE_PROBLEMS = (*PROBLEMS, "wrong_type")


def about_problem(problem: str, message: str) -> dict[str, Any]:
    """The details of an alert that is not about a feature."""
    return {"problem": problem, "feature": None, "message": message}


def problem_of(batch: ScoredBatch, breakage: Breakage) -> str:
    """To the models, a value of another type is a missing one."""
    column = batch.names.columns[breakage.column]
    flags = reading_of(batch.sent(breakage.row, column)).flags
    is_there = not flags & (NO_CATEGORY if column.type == "category" else NO_NUMBER)
    return "wrong_type" if breakage.problem == "missing" and is_there else breakage.problem
