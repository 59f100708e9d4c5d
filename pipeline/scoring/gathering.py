"""From the store of events to a batch's arrays, and the models' answers back to the store."""

from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Flags, Floats, Ints, Records, Singles
from granulo.models.ensemble.words.tokens import NO_TEXTS, Texts
from granulo.models.runtime.kernel import brief_entry, inlined
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.features.schema import Schema
from granulo.pipeline.labels.join import Join
from granulo.pipeline.labels.store import free_last
from granulo.pipeline.scoring.outcomes import note_flagged


class Sheet(NamedTuple):
    """The arrays of a batch that these kernels read and write. Each is by row."""

    low: Floats  # these two are row by column
    high: Floats
    positions: Ints  # of the record that brought it
    events: Ints  # the number of its event
    now: Ints
    times: Floats
    labels: Ints
    replaced: Ints
    taught: Ints
    untaught: Ints
    heard: Ints
    unheard: Ints
    sent_at: Ints
    source: Ints  # as in `RowContext`
    origin: Ints  # these two are as in `Forecasts`
    numbers: Ints
    is_repeat: Flags
    counts: Flags
    is_preview: Flags
    is_uncounted: Flags  # it is one or the other
    is_empty: Flags
    is_unknown: Flags
    abstains: Flags
    derived: Singles
    incumbent: Records
    guesses: Ints  # these three are by predictor first
    confidences: Floats
    ranks: Records
    forecasters: Ints  # their positions among the predictors
    new_rows: Ints  # working space


@brief_entry
def gather(stream: Pinned[Any], pinned: Pinned[Sheet]) -> bool:
    """Returns whether the rows have intervals."""
    join, sheet, new, has_intervals = stream.value.join, pinned.value, 0, False
    answers, is_text = join.store.events.answers, stream.value.encoder.is_text
    for at, row in enumerate(join.rows[: len(sheet.labels)]):
        has_intervals |= _spread(join, is_text, row.slot, sheet.low[at], sheet.high[at])
        sheet.positions[at], sheet.events[at] = row.position, row.number
        sheet.now[at], sheet.times[at] = row.now, row.time
        sheet.labels[at], sheet.replaced[at] = row.label, row.replaced
        sheet.taught[at], sheet.untaught[at] = row.taught, row.untaught
        sheet.heard[at], sheet.unheard[at], sheet.counts[at] = row.heard, row.unheard, row.counts
        sheet.is_unknown[at], sheet.numbers[at] = row.is_unknown, row.number
        sheet.sent_at[at] = join.store.events.heads[row.slot].sent_at
        sheet.is_repeat[at], sheet.is_preview[at] = row.is_repeat, row.is_preview
        sheet.is_uncounted[at], sheet.abstains[at] = row.is_repeat or row.is_preview, row.abstains
        # A stream that has no features has none to miss.
        has_features = sheet.low.shape[1] > sheet.derived.shape[1]
        sheet.is_empty[at] = has_features and join.store.events.heads[row.slot].size == 0
        _copy(sheet.incumbent[at], answers.incumbent[row.slot])
        if row.first_slot != NONE:
            number = join.store.events.heads[row.first_slot].number
            own = number - sheet.events[sheet.new_rows[0]] if new else NONE
            sheet.source[at] = sheet.new_rows[own] if own >= 0 else at
            if own < 0:  # or its answers are still to come
                _copy(sheet.derived[at], answers.derived[row.first_slot])
        if not row.is_repeat:
            sheet.new_rows[new], new = at, new + (not row.is_preview)
            continue
        sheet.numbers[at] = row.number if row.untaught == NONE else row.now
        sheet.origin[at] = sheet.source[at]
        if sheet.origin[at] == at:
            for forecaster, predictor in enumerate(sheet.forecasters):
                _copy(sheet.ranks[predictor, at], answers.ranks[row.slot, forecaster])
    return has_intervals


def texts_of(stream: Pinned[Any], schema: Schema, classes: int) -> Pinned[Texts]:
    """Those of the rows that a stream has taken."""
    if not len(schema.texts):
        return NO_TEXTS
    join = stream.value.join
    spans = np.zeros((join.progress.rows, len(schema.texts), 2), np.int64)
    most = _find_spans(stream, schema.texts, spans)
    return Pinned(
        Texts.of(join.store.events.cells, spans, schema.texts, schema.names, most, classes)
    )


@brief_entry
def _find_spans(stream: Pinned[Any], columns: Ints, spans: Ints) -> int:
    """Returns the most cells that a row has."""
    join, is_text, most = stream.value.join, stream.value.encoder.is_text, 0
    for at, row in enumerate(join.rows[: len(spans)]):
        head, text, previous = join.store.events.heads[row.slot], 0, NONE
        for place in range(np.int64(head.start), np.int64(head.start + head.size)):
            column = int(np.int64(join.store.events.cells[place].column))
            if is_text[column]:
                if column != previous:  # the first has the count
                    text = 0
                    while columns[text] != column:
                        text += 1
                    spans[at, text, 0] = place + 1
                spans[at, text, 1] = place + 1
            previous = column
        most = max(most, head.size)
    return most


@brief_entry
def exchange(stream: Pinned[Any], pinned: Pinned[Sheet], by_classes: Floats) -> None:
    """End the batch. New events keep what was said of them, and repeats get that back."""
    join, sheet = stream.value.join, pinned.value
    answers, join.progress.rows = join.store.events.answers, 0
    models, predictors = answers.probabilities.shape[1], answers.guesses.shape[1]
    for at, row in enumerate(join.rows[: len(sheet.labels)]):
        by_classes[at] *= not row.abstains  # the classes can't be trusted either
        if sheet.guesses[0, at] == NONE:  # baselines are scored on the published model's events
            sheet.guesses[models - predictors :, at] = NONE
        for kept in range(predictors):  # the incumbent's guess is worked out again
            predictor = kept if kept < models else kept + len(sheet.guesses) - predictors
            if row.is_repeat:
                sheet.guesses[predictor, at] = answers.guesses[row.slot, kept]
            else:
                answers.guesses[row.slot, kept] = sheet.guesses[predictor, at]
        if row.is_repeat:
            _copy(sheet.confidences[:models, at], answers.probabilities[row.slot])
            is_settled = row.label >= 0 and row.replaced == NONE and join.rules.default != NONE
            if is_settled and 0 <= sheet.guesses[0, at] != join.rules.default:
                note_flagged(join.supply, sheet.confidences[0, at], row.is_silent)
            continue
        _copy(answers.probabilities[row.slot], sheet.confidences[:models, at])
        _copy(answers.derived[row.slot], sheet.derived[at])
        for forecaster, predictor in enumerate(sheet.forecasters):
            _copy(answers.ranks[row.slot, forecaster], sheet.ranks[predictor, at])
    free_last(join.store)


@inlined
def _spread(join: Join, is_text: Flags, slot: int, low: Floats, high: Floats) -> bool:
    head, previous, has_intervals = join.store.events.heads[slot], NONE, False
    for column in range(len(low)):
        low[column] = high[column] = np.nan
    for cell in join.store.events.cells[head.start : head.start + head.size]:
        if cell.column != previous:
            low[cell.column] = high[cell.column] = cell.value
        elif not is_text[cell.column]:
            high[cell.column], has_intervals = cell.value, True
        previous = int(cell.column)
    return has_intervals


@inlined
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for position in range(len(target)):
        target[position] = source[position]
