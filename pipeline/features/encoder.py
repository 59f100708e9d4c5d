"""From an event's values to its row, which has a cell for each value that is not missing.

A cell holds a number, or the code of a category. An interval takes two cells of one column,
and a text as many as `text_cells.py` needs.
`encode` changes nothing, so that an event can still be refused or only previewed. `commit` then
counts its values' votes on their types.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Flags, Records, Struct
from granulo.models.extremes import bits_of
from granulo.models.runtime.buffers import ask
from granulo.models.runtime.kernel import inlined, shared
from granulo.pipeline.decoding import packed, readings
from granulo.pipeline.decoding.flattening import hash_of
from granulo.pipeline.decoding.memo import MULTIPLIER, recall
from granulo.pipeline.decoding.places import FEATURE
from granulo.pipeline.decoding.readings import (
    COLLECTION,
    NO_CATEGORY,
    NO_NUMBER,
    PLACEHOLDER,
    SENTENCE,
)
from granulo.pipeline.decoding.values import VALUE, Table
from granulo.pipeline.features.categories import (
    REVIEW_EVERY,
    Vocabulary,
    find_slot,
    has_free_slot,
    note_use,
    take_slot,
)
from granulo.pipeline.features.fields import (
    CATEGORY,
    ID,
    NUMBER,
    REMEMBERED_VALUES,
    SETTLED_LEAD,
    TEXT,
    UNKNOWN,
)
from granulo.pipeline.features.index import Index, find
from granulo.pipeline.features.text_cells import MOST_TEXT_CELLS, is_count, write_names, write_words

MISSING_BY_KIND = NO_CATEGORY, NO_NUMBER, NO_NUMBER | PLACEHOLDER, NO_NUMBER, NO_CATEGORY
ZERO, ONE = float(readings.code_of("0")), float(readings.code_of("1"))
TELLING_REPEATS = 3  # of an id's values
YOUNG_EVENTS = 1_000  # after these, a feature with few values is known by those, and not by words
VALUE_BYTES = VALUE.itemsize
# What becomes of a value. Those after TAKEN need Python first.
MISSING, UNREADABLE, LEFT_OUT, ONLY_WORDS, TAKEN = range(5)
NEEDS_SLOT, NEEDS_WORDS, NEEDS_COLUMN, NEEDS_KIND, TOO_LARGE = range(5, 10)
VERDICT = np.dtype(
    [
        ("code", "<f8"),
        ("stray", "<f8"),
        ("field", "<i4"),
        ("slot", "<i4"),  # of a category
        ("outcome", "i1"),
        ("kind", "i1"),  # these two and `stray` are its field's vote, with this value
        ("lead", "i1"),
        ("has_words", "?"),
    ],
    align=True,
)


@dataclass
class Notes:
    magnitude: float = 0.0  # the limit
    reviewed_at: int = 0  # the event for which categories last had the chance of a slot
    crowded_out: int = 0  # categories that lost their slot, or found none
    on_unreadable: int = 0  # these two are the addresses of functions that are given a value
    on_category: int = 0
    finds_text: bool = False  # among categories
    has_text: bool = False
    names: int = NONE  # the column whose words are the names of an event's features


class Encoder(NamedTuple):
    """It holds the arrays of a stream's `Fields` and its categories' slots, for kernels to use."""

    notes: Notes
    fields: Records
    names: Index
    watches: Records
    seen: NDArray[np.uint32]
    vocabulary: Vocabulary
    verdicts: Records  # on each value of the latest event
    is_text: Flags  # by column


@shared
def most_cells(values: int, size: int, has_text: bool) -> int:
    """Of the row of a record that has this many values and bytes."""
    return 2 * values + has_text * (2 * values + min(size, MOST_TEXT_CELLS))


@inlined
def encode(
    encoder: Encoder, table: Table, item: Struct, now: int, cells: Records, start: int
) -> tuple[int, int]:
    """Write the row from that cell on. Returns its size, and its values' worst outcome."""
    end, worst, names, room = start, MISSING, encoder.notes.names, MOST_TEXT_CELLS
    for position in range(item.last - item.first):
        value, verdict = table.values[item.first + position], encoder.verdicts[position]
        verdict.outcome = MISSING
        if value.role != FEATURE:
            continue
        verdict.field = max(find(encoder.names, encoder.fields, value.name), 0)
        if names != NONE and not verdict.field and is_count(table.data, value):
            continue
        field, verdict.has_words = encoder.fields[verdict.field], False
        low, high = _read(encoder, table, field, value, verdict)
        if verdict.outcome == TAKEN:
            column = field.number if verdict.kind == NUMBER else field.category
            verdict.outcome = _outcome(encoder, field, verdict, column, now, max(-low, high))
            if column != NONE:
                cells[end].column, cells[end].value = column, low
                cells[end + 1].column, cells[end + 1].value = column, high
                end += 1 + (low != high)
        if verdict.outcome != ONLY_WORDS and now > YOUNG_EVENTS and not field.has_statistics:
            verdict.has_words = False
        if verdict.has_words and field.text == NONE:
            verdict.outcome = max(verdict.outcome, NEEDS_WORDS)
        elif verdict.has_words:
            size = write_words(table, value, field.text, cells[end:], room, field.kind == TEXT)
            end, room = end + size, room - size
            if not size and verdict.outcome == ONLY_WORDS:
                verdict.outcome = MISSING
        worst = max(worst, verdict.outcome)
    if names != NONE:
        end += write_names(table, item, names, cells[end:])
    return end - start, worst


@inlined
def commit(encoder: Encoder, table: Table, item: Struct, now: int) -> None:
    notes, vocabulary, scratch = encoder.notes, encoder.vocabulary, table.lookups.value.scratch
    for position in range(item.last - item.first):
        verdict, at = encoder.verdicts[position], item.first + position
        if verdict.outcome == MISSING:
            continue
        field, tell = encoder.fields[verdict.field], 0
        field.kind, field.lead, field.stray = verdict.kind, verdict.lead, verdict.stray
        if table.values[at].cut and UNREADABLE != verdict.outcome != LEFT_OUT:
            ask(
                notes.on_unreadable, table.values, at * VALUE_BYTES, (at + 1) * VALUE_BYTES, scratch
            )
        if verdict.outcome == UNREADABLE:
            tell = notes.on_unreadable
        elif verdict.outcome == ONLY_WORDS:
            continue
        elif field.kind == ID:
            _watch(encoder, table, field.watch, table.values[at], item.key)
        elif field.kind == CATEGORY and verdict.slot != NONE:
            note_use(vocabulary, field.category, verdict.slot, now)
        elif field.kind == CATEGORY and has_free_slot(vocabulary, field.category):
            take_slot(vocabulary, field.category, verdict.code, now)
            tell = notes.on_category
        elif field.kind == CATEGORY:
            notes.crowded_out += 1
        if tell:
            ask(tell, table.values, at * VALUE_BYTES, (at + 1) * VALUE_BYTES, scratch)


@inlined
def digest_of(cells: Records, start: int, size: int) -> np.uint64:
    """The same for two rows with the same values, in whatever order."""
    digest = np.uint64(0)
    for cell in cells[start : start + size]:
        mixed = (np.uint64(bits_of(cell.value)) ^ np.uint64(cell.column) * MULTIPLIER) * MULTIPLIER
        digest += (mixed ^ mixed >> np.uint64(32)) * MULTIPLIER
    return digest


@inlined
def _read(
    encoder: Encoder, table: Table, field: Struct, value: Struct, verdict: Struct
) -> tuple[float, float]:
    """Returns the two ends of what it means, if it is taken."""
    verdict.kind, verdict.lead, verdict.stray = field.kind, field.lead, field.stray
    flags, code, low, high = readings.LIKE_NUMBER, 0.0, value.low, value.high
    if field.kind >= ID:
        has_repeated = field.kind == ID and encoder.watches[field.watch].repeats >= TELLING_REPEATS
        verdict.outcome = NEEDS_KIND if has_repeated else LEFT_OUT
        return low, high
    if field.kind == TEXT:
        verdict.outcome, verdict.has_words = ONLY_WORDS, True
        return low, high
    is_free = encoder.notes.finds_text and not field.is_fixed  # to be read as text too
    if field.kind != NUMBER or value.kind > packed.PAIR:
        memo = table.lookups.value.readings
        reading = memo.answers[recall(memo, table.data, value.start, value.end, 0, 0)]
        flags, code, low, high = reading.flags, reading.code, reading.low, reading.high
        if flags & COLLECTION and field.kind < NUMBER:
            is_new = field.kind == UNKNOWN or flags & SENTENCE > 0
            verdict.outcome = NEEDS_KIND if is_new else UNREADABLE
            return low, high
        if flags & COLLECTION and flags & SENTENCE and field.kind == CATEGORY and is_free:
            verdict.outcome, verdict.has_words = ONLY_WORDS, True
            return low, high
        if flags & (readings.UNREADABLE | MISSING_BY_KIND[field.kind]):
            verdict.outcome = UNREADABLE if flags & readings.UNREADABLE else MISSING
            return low, high
        if field.kind < NUMBER:
            verdict.outcome = NEEDS_KIND
            return low, high
        if flags & readings.BOOLEAN:
            code = field.true if low else field.false
    verdict.code, verdict.slot, is_word = code, NONE, value.kind == packed.TEXT
    if code and field.category != NONE:
        verdict.slot = find_slot(encoder.vocabulary, field.category, code)
        if field.kind == CATEGORY and low in (0.0, 1.0):
            flags = _respell(encoder, field, verdict, flags, low > 0)
            code = verdict.code
    if not (field.is_fixed or (is_word and code == field.stray)):
        _vote(verdict, flags, is_word)
    if verdict.kind == CATEGORY:
        is_name = code and (field.is_fixed or not flags & readings.FRACTION)
        low = high = code if is_name else np.nan
        verdict.has_words = is_free and (field.text != NONE or flags & SENTENCE > 0)
    verdict.outcome = UNREADABLE if np.isnan(low) else TAKEN
    return low, high


@inlined
def _respell(encoder: Encoder, field: Struct, verdict: Struct, flags: int, is_true: bool) -> int:
    """Take 1 for a category's true, and true for its 1. Returns the value's flags."""
    vocabulary = encoder.vocabulary
    if verdict.slot != NONE:  # a flag stays one, though its 0 and 1 are no longer quoted
        return readings.BOOLEAN if vocabulary.held[vocabulary.row[field.category]] <= 2 else flags
    other = field.true if is_true else field.false
    if flags & readings.BOOLEAN:
        other = ONE if is_true else ZERO
    verdict.slot = find_slot(vocabulary, field.category, other)
    if verdict.slot == NONE:
        return flags
    verdict.code = other
    return readings.BOOLEAN


@inlined
def _vote(verdict: Struct, flags: int, is_word: bool) -> None:
    is_number = verdict.kind == NUMBER
    if is_number:
        is_against = flags & readings.LIKE_CATEGORY > 0
    else:
        is_against = flags & readings.LIKE_NUMBER > 0 and not (is_word and verdict.slot != NONE)
    if not is_against:
        verdict.lead = min(verdict.lead + 1, SETTLED_LEAD)
    # A tie goes to numbers: text among them is common, and measurements among names are not.
    elif verdict.lead <= (not is_number):
        verdict.kind, verdict.lead, verdict.stray = CATEGORY if is_number else NUMBER, 1, 0.0
    else:
        verdict.lead -= 1
        verdict.stray = verdict.code if is_number and is_word else 0.0


@inlined
def _outcome(
    encoder: Encoder, field: Struct, verdict: Struct, column: int, now: int, size: float
) -> int:
    if verdict.kind == NUMBER and size > encoder.notes.magnitude:
        return TOO_LARGE
    if column == NONE:
        return NEEDS_COLUMN
    if verdict.kind == NUMBER or verdict.slot != NONE or has_free_slot(encoder.vocabulary, column):
        return TAKEN
    is_review = now % REVIEW_EVERY == 0 and encoder.notes.reviewed_at != now
    return NEEDS_SLOT if is_review or not field.has_statistics else TAKEN


@inlined
def _watch(encoder: Encoder, table: Table, row: int, value: Struct, key: int) -> None:
    """Count it if another of the latest events had it. A retry is no repeat."""
    watch, seen, lookups = encoder.watches[row], encoder.seen[row], table.lookups.value
    own, event = np.uint32(hash_of(lookups, table.data, value.start, value.end)), np.uint32(key)
    others = 0
    for place in range(REMEMBERED_VALUES):
        others += (seen[0, place] == own) & ((seen[1, place] != event) | (key == 0))
    if others:
        found = recall(lookups.readings, table.data, value.start, value.end, 0, 0)
        if lookups.readings.answers[found].flags & (PLACEHOLDER | NO_NUMBER | readings.UNREADABLE):
            return
        watch.repeats += 1
    place = watch.values % REMEMBERED_VALUES
    seen[0, place], seen[1, place], watch.values = own, event, watch.values + 1
