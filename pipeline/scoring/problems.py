"""The names of what can be wrong with a stream's input, as its alerts and metrics give them."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

import numpy as np

from granulo.models.drift.monitor import Breakage, DriftMonitor
from granulo.models.drift.quality import PROBLEMS
from granulo.pipeline.decoding.readings import NO_CATEGORY, NO_NUMBER, reading_of
from granulo.pipeline.decoding.words import NAMES
from granulo.pipeline.errors import listed, quoted
from granulo.pipeline.features.growth import SPARSITY
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.scoring.batch import ScoredBatch

FEATURE_PROBLEMS = (*PROBLEMS, "wrong_type", "renamed")
MOST_COMPARED = 50  # new names


def about_problem(problem: str, message: str) -> dict[str, Any]:
    """The details of an alert that is not about a feature."""
    return {"problem": problem, "feature": None, "message": message}


def renamings(schema: Schema, monitor: DriftMonitor, given: Collection[str]) -> dict[str, str]:
    """Returns a message for each usual feature that an event lacks, if it has new names instead.

    Where new names are many, as words are, only one that is spelt alike counts.
    """
    # An event that is a bag of words always lacks some and brings others.
    if NAMES in schema.fields.rows or len(schema.fields.features) > SPARSITY * len(given):
        return {}
    if not (new := sorted(name for name in given if name not in schema.fields.rows)):
        return {}
    columns = (schema.columns[index] for index in np.flatnonzero(monitor.steady()).tolist())
    lacking = sorted({c.feature for c in columns if not c.derived and c.feature not in given})
    lower, found = {name.lower(): name for name in new[:MOST_COMPARED]}, {}
    for name in lacking[:MOST_COMPARED]:
        alike = [lower[close] for close in get_close_matches(name.lower(), lower, 1)]
        if alike or len(new) <= len(lacking) + 1:
            found[name] = (
                f"The model knows feature {quoted(name)}, and the event has "
                f"{listed(alike or new)} instead. If it has been renamed, restore its name."
            )
    return found


def problem_of(batch: ScoredBatch, breakage: Breakage) -> str:
    """To the models, a value of another type is a missing one."""
    column = batch.names.columns[breakage.column]
    flags = reading_of(batch.sent(breakage.row, column)).flags
    is_there = not flags & (NO_NUMBER if column.type == "number" else NO_CATEGORY)
    return "wrong_type" if breakage.problem == "missing" and is_there else breakage.problem
