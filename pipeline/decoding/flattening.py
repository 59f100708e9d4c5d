"""The kernel that walks documents, and fills in the table of values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Flags, Ints, Records, Struct
from granulo.models.runtime.buffers import ask
from granulo.models.runtime.kernel import brief_entry, checked
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.decoding import places
from granulo.pipeline.decoding.memo import Memo, recall
from granulo.pipeline.decoding.packed import (
    LIST,
    MAP,
    NULL,
    NUMBER,
    OTHER,
    PAIR,
    TEXT,
    WHOLE,
    end_of,
    number_of,
    read_head,
    spell_whole,
)
from granulo.pipeline.decoding.readings import NO_NUMBER
from granulo.pipeline.decoding.values import EVENT, LATE_LABEL, SKIPPED, Lookups, Table

MOST_DEPTH = 16
FRAME = np.dtype([("branch", "<i8"), ("left", "<i8"), ("position", "<i8"), ("is_list", "<i8")])
SEEN = np.dtype([("name", "<i8"), ("record", "<i8")])
# What may be wrong with a record. With the first, Python has a closer look.
DOUBTFUL, INCOMPLETE, TOO_MANY, LONG_NAME, REPEATED, BAD_FEATURES = range(1, 7)
NO_ROOM = -1


@dataclass
class Rules:
    features: int = 0  # these two are the limits
    text_length: int = 0
    always: int = 0  # the code of the class of every record from a topic of labels, or 0
    stream_is_entity: bool = False  # in a ticket from there
    records: int = 0  # so far, so that `seen` need not be cleared


class Walker(NamedTuple):
    rules: Rules
    places: Memo
    frames: Records  # these two are working space
    seen: Records


@brief_entry
def flatten(
    walker: Pinned[Walker],
    table: Table,
    records: Records,
    starts: Ints,
    ends: Ints,
    updates: Flags,
    form: int,
) -> int:
    """Returns how many records have a problem, or NO_ROOM if there are too many values.

    `form` is that of the records that are not from a topic of labels.
    """
    rules, used, problems = walker.value.rules, 0, 0
    for position, item in enumerate(table.items):
        record = records[position]
        item.start, item.end, item.sent_at = starts[position], ends[position], record.timestamp
        item.id = item.label = item.stream = item.ts = item.incumbent = item.next = NONE
        item.key = item.code = item.problem = 0
        item.entity = NONE
        item.first, item.last, item.kind, item.is_update = used, used, SKIPPED, updates[position]
        item.form = places.LABEL_PATHS if record.is_label else form
        if item.end > item.start:
            has_features = _walk(walker.value, table, item)
            if item.last == len(table.values):
                return NO_ROOM
            if item.problem <= DOUBTFUL:
                _identify(rules, table, item, has_features)
            if not item.problem and 4 * record.key_size > rules.text_length:
                item.problem = DOUBTFUL
            used, problems = item.last, problems + (item.problem > 0)
    return problems


@checked
def _walk(walker: Walker, table: Table, item: Struct) -> bool:
    """Returns whether it has features. It stops at a value that is to blame, which is its last."""
    rules, frames, data = walker.rules, walker.frames, table.data
    rules.records += 1
    _, count, at = read_head(data, item.start)
    depth, features, given, has_own = _enter(frames, NONE, item.form, MAP, count), 0, 0, False
    while depth >= 0 and item.last < len(table.values):
        frame, start = frames[depth], at
        if not frame.left:
            depth -= 1
            continue
        frame.left, frame.position = frame.left - 1, frame.position + frame.is_list
        if not frame.is_list:
            _, count, start = read_head(data, at)
            at = start + count
        found = recall(walker.places, data, start, at, frame.branch, frame.position)
        place, start = walker.places.answers[found], at
        kind, count, at = read_head(data, at)
        is_tags = kind == LIST and place.may_be_tags > 0 and _has_word(table, at, count)
        if kind >= LIST and place.branch != places.NO_BRANCH and depth < MOST_DEPTH and not is_tags:
            if count or place.role != places.FEATURE:
                depth = _enter(frames, depth, place.branch, kind, count)
                has_own |= place.role == places.FEATURES
                continue
            kind = NULL  # so that empty ones count towards the limit
        value = table.values[item.last]
        value.name, value.role, value.kind, value.start = place.name, place.role, kind, start
        value.end, value.cut = end_of(data, kind, count, at), 0
        _read_numbers(data, value, count, at)
        at, features = value.end, features + (value.role == places.FEATURE)
        problem = _problem_with(walker, value, features)
        item.problem = max(item.problem, problem)
        if kind != NULL or problem:
            _note_part(item, value.role)
            item.last, given = item.last + 1, given + (value.role == places.FEATURE)
        if problem > DOUBTFUL:
            break
    if item.form == places.OWN_FORM:
        return has_own
    # A producer with a fixed schema sends a late label with every feature null.
    return given > 0 or (features > 0 and (item.id == NONE or item.label == NONE))


@checked
def _has_word(table: Table, start: int, count: int) -> bool:
    """Whether a list starts with texts, of which one is no number."""
    readings = table.lookups.value.readings
    for _ in range(count):
        kind, size, at = read_head(table.data, start)
        if kind != TEXT:
            break
        reading = readings.answers[recall(readings, table.data, start, at + size, 0, 0)]
        if np.isnan(reading.low) and not reading.flags & NO_NUMBER:
            return True
        start = at + size
    return False


@checked
def _enter(frames: Records, depth: int, branch: int, kind: int, count: int) -> int:
    frame = frames[depth + 1]
    frame.branch, frame.left, frame.position, frame.is_list = branch, count, 0, kind == LIST
    return depth + 1


@checked
def _read_numbers(data: Bytes, value: Struct, count: int, at: int) -> None:
    """Any that is not finite, or not in order, is left to Python."""
    if value.kind == LIST and count == 2:
        kind, bits, second = read_head(data, at)
        if kind in (WHOLE, NUMBER):
            value.low = number_of(data, at, kind, bits)
            kind, bits, _ = read_head(data, second)
            value.high = number_of(data, second, kind, bits)
            if kind in (WHOLE, NUMBER) and -np.inf < value.low <= value.high < np.inf:
                value.kind = PAIR
    elif value.kind in (WHOLE, NUMBER):
        value.low = value.high = number_of(data, value.start, value.kind, count)
        if not np.isfinite(value.low):
            value.kind = OTHER


@checked
def _problem_with(walker: Walker, value: Struct, features: int) -> int:
    rules, seen = walker.rules, walker.seen
    if value.role == places.IGNORED:
        return 0
    if value.role == places.TOO_LONG or features > rules.features:
        return LONG_NAME if value.role == places.TOO_LONG else TOO_MANY
    if value.role == places.FEATURES:
        return 0 if value.kind == NULL else BAD_FEATURES
    name = value.name ^ value.role  # an own feature may be called id
    place = name & len(seen) - 1
    while seen[place].record == rules.records:
        if seen[place].name == name:
            return REPEATED
        place = place + 1 & len(seen) - 1
    seen[place].name, seen[place].record = name, rules.records
    is_odd = value.kind not in (NULL, WHOLE, TEXT) and value.role in (places.ID, places.STREAM)
    return DOUBTFUL if is_odd or value.end - value.start > rules.text_length else 0


@checked
def _note_part(item: Struct, role: int) -> None:
    if role == places.ID:
        item.id = item.last
    elif role == places.LABEL:
        item.label = item.last
    elif role == places.STREAM:
        item.stream = item.last
    elif role == places.TIME:
        item.ts = item.last
    elif role == places.INCUMBENT:
        item.incumbent = item.last
    elif role == places.ENTITY:
        item.entity = item.last


@checked
def _identify(rules: Rules, table: Table, item: Struct, has_features: bool) -> None:
    lookups = table.lookups.value
    if item.id != NONE:
        item.key = _key_of(lookups, table.data, table.values[item.id])
        if not item.key and table.values[item.id].kind == TEXT:  # it is empty
            item.id = NONE
    if item.label != NONE:
        label = table.values[item.label]
        found = recall(lookups.readings, table.data, label.start, label.end, 0, 0)
        item.code = lookups.readings.answers[found].name
        if not item.code and label.kind != TEXT:
            item.problem = DOUBTFUL
    if item.is_update and not item.code:  # it can only bring a label
        return
    if item.form == places.LABEL_PATHS and rules.always:
        item.code = rules.always
    item.kind = EVENT if has_features and not item.is_update else LATE_LABEL
    if item.form == places.LABEL_PATHS and rules.stream_is_entity:
        item.entity = item.stream
    item.entity = item.entity if item.kind == LATE_LABEL else NONE
    if item.kind == LATE_LABEL and not (item.code and (item.key or item.entity != NONE)):
        item.problem = INCOMPLETE


@checked
def _key_of(lookups: Lookups, data: Bytes, value: Struct) -> int:
    """Return what an event is found by. It is the same for 7 and "7", and 0 for no id."""
    if value.kind == WHOLE:
        end = spell_whole(data, value.start, lookups.scratch, 0)
        return hash_of(lookups, lookups.scratch, 0, end)
    _, size, start = read_head(data, value.start)
    return hash_of(lookups, data, start, start + size) if value.kind == TEXT and size else 0


@checked
def hash_of(lookups: Lookups, data: Bytes, start: int, end: int) -> int:
    """Return a hash of 63 bits."""
    ask(lookups.hash, data, start, end, lookups.scratch)
    hashed = np.uint64(0)
    for position in range(8):
        hashed = hashed << np.uint64(8) | lookups.scratch[position]
    return int(np.int64(hashed >> np.uint64(1)))
