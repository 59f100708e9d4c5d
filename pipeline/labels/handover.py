"""Handing a stream's events over to other models, which have their own columns and classes."""

import numpy as np

from granulo.models.arrays import NONE, Flags, Ints
from granulo.models.state import positions_in
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.labels.answers import Answers, AnswerShape
from granulo.pipeline.labels.join import Rules
from granulo.pipeline.labels.store import WAITING, Events


def handed_over(
    events: Events,
    before: Schema,
    after: Schema,
    shape: AnswerShape,
    labels: Ints,
    is_trusted: Flags,
) -> Events:
    """`shape` is that of the new models' answers, and `labels` has each class's new number.

    Only trusted events keep what was said of them. For the others it came from models that have
    been disowned, and would mislead the calibration, the scores and the alarms.
    """
    heads, cells, answers = events
    targets = [after.index.get((column.feature, column.type), NONE) for column in before.columns]
    columns = np.array(targets, np.int64)[cells["column"]]
    is_kept = columns != NONE
    cells["column"], ends = columns, np.append(0, is_kept.cumsum())
    starts, stops = ends[heads["start"]], ends[heads["start"] + heads["size"]]
    heads["start"], heads["size"] = starts, stops - starts
    for field in ("label", "came_with", "taught"):
        heads[field] = np.append(labels, NONE)[heads[field]]
    new = Answers.blank(len(heads), shape)
    for target, source in enumerate(positions_in(_derived(before), _derived(after))):
        if source is not None:
            new.derived[:, target] = answers.derived[:, source]
    if is_trusted.any():
        old = answers.converted(shape)._replace(derived=new.derived)
        for part in Answers._fields:
            getattr(new, part)[is_trusted] = getattr(old, part)[is_trusted]
    return Events(heads, cells[is_kept], new)


def settle_guesses(events: Events, rules: Rules, is_chosen: Flags | bool = True) -> None:
    """Note what silence will mean for these events, whose published predictions are about to go."""
    heads, guesses = events.heads, events.answers.guesses[:, 0]
    is_silent = is_chosen & (heads["state"] == WAITING) & (heads["label"] == NONE) & (guesses >= 0)
    heads["is_unknown"] |= is_silent & (guesses == rules.blocked)
    is_accepted = is_silent & ~heads["is_unknown"] & rules.accepts
    heads["label"][is_accepted] = guesses[is_accepted]


def _derived(schema: Schema) -> list[object]:
    """An aggregate that has been changed leaves a column of the same name."""
    return [(column.name, column.aggregate) for column in schema.columns if column.derived]
