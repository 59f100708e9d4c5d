"""Handing waiting events over to other models, which have their own columns and classes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from msgspec.structs import replace

from granulo.models.arrays import NONE
from granulo.models.state import positions_in
from granulo.pipeline.features.rows import moved_row
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.labels.answers import AnswerShape
from granulo.pipeline.labels.segments import Change, Waiting

DERIVED_BYTES = 4


def handover(
    before: Schema,
    after: Schema,
    shape: AnswerShape,
    label_of: Callable[[int], int],
    is_trusted: Callable[[Waiting], bool],
) -> Change:
    """`shape` is that of the new models' answers.

    Only trusted events keep what was said of them. For the others it came from models that have
    been disowned, and would mislead the calibration, the scores and the alarms.
    """
    targets = positions_in(list(after.index), list(before.index))
    keeps_rows, blank = targets == list(range(len(targets))), shape.blank(1).tobytes()
    sources = positions_in(_derived(before), _derived(after))
    keeps_derived = sources == list(range(len(sources)))

    @cache
    def plan(old: AnswerShape) -> tuple[bool, np.ndarray]:
        """Whether it fits as it is, and else the bytes to pick from a blank and it, end to end."""
        picks = np.arange(len(blank))
        start, old_start = _derived_at(shape), len(blank) + _derived_at(old)
        for target, source in enumerate(sources):
            if source is not None and source < old.derived:
                at = start + DERIVED_BYTES * target
                picks[at : at + DERIVED_BYTES] += old_start + DERIVED_BYTES * source - at
        return keeps_derived and min(np.subtract(shape, old)) >= 0, picks

    def change(event: Waiting) -> Waiting:
        row = event.row if keeps_rows else moved_row(event.row, targets, len(after.index))
        fits, picks = plan(AnswerShape.of(answers := event.answers))
        if not (fits and is_trusted(event)):
            answers = np.frombuffer(blank + answers, np.uint8)[picks].tobytes()
        label = NONE if event.label == NONE else label_of(event.label)
        return replace(event, row=row, answers=answers, label=label)

    return change


def _derived(schema: Schema) -> list[str]:
    return [column.name for column in schema.columns if column.derived]


def _derived_at(shape: AnswerShape) -> int:
    assert shape.dtype.fields
    return int(shape.dtype.fields["derived"][1])
