"""The kernel that takes each record to its stream, encodes it, and joins it with its label.

Where a stream must grow or do upkeep, it stops before the record has changed anything. `barrier.py`
does that, and the record is taken again.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Floats, Ints, Records, Struct
from granulo.models.entities.table import mixed
from granulo.models.runtime.buffers import ask
from granulo.models.runtime.kernel import brief_entry, inlined
from granulo.models.runtime.pinning import Pinned, pinned_at
from granulo.pipeline.decoding.packed import NUMBER, TEXT, WHOLE, read_head
from granulo.pipeline.decoding.values import EVENT, REFUSED, SKIPPED, Table
from granulo.pipeline.features.categories import is_unnamed
from granulo.pipeline.features.encoder import TAKEN, TOO_LARGE, Encoder, commit, encode, most_cells
from granulo.pipeline.features.fields import CATEGORY
from granulo.pipeline.features.index import Index, find
from granulo.pipeline.inputs.meanings import LAST_DATE, LATEST_EPOCH, LEAST_COUNT
from granulo.pipeline.labels import joining
from granulo.pipeline.labels.join import Join
from granulo.pipeline.labels.joining import Arrival
from granulo.pipeline.labels.label_records import UsualFields, is_unlike_events, note_fields
from granulo.pipeline.labels.store import slot_of
from granulo.pipeline.labels.tickets import label_by_ticket

# Why it stops, as bits. With NEWS the record has been taken, and with the others it has not.
ROOM, FEATURES, CLASS, DEFAULT_CLASS, TIME, UPKEEP, INCUMBENT, NEWS, NO_STREAM, REFUSAL, TICKET = (
    1 << bit for bit in range(11)
)
NAME = 1 << 11  # it has a category whose name the stream lacks
TO_ONE, BY_PARTITION, BY_KEY, BY_FIELD = range(4)  # how a record finds its stream
UPKEEP_EVERY = 256  # events
CLASS_ROW = np.dtype([("key", "<i8"), ("number", "<i8")])


@dataclass
class Intake:
    """It holds what the kernel and Python tell each other about one stream."""

    has_paths: bool = False
    has_time: bool = False
    has_all_classes: bool = False  # that the limit allows
    has_unnamed: bool = False  # categories
    most_rows: int = 0  # in a batch
    kept_up_at: int = NONE  # the events by then
    on_time: int = 0  # these two are the addresses of functions that are given a value
    on_answer: int = 0
    first: int = NONE  # these two are the records that it has taken, which lead to each other
    last: int = NONE
    # These tell Python of the record at which it has stopped.
    is_event: bool = False
    code: int = 0  # of its label, if that is of no class yet
    unnamed: int = NONE  # the position, among its values, of one whose slot has no name
    has_new_time_form: bool = False
    has_new_answer: bool = False  # from the incumbent, for which the stream has no place yet


class State(NamedTuple):
    """It holds all of a stream that a record can change before the models run."""

    intake: Intake
    encoder: Encoder
    usual: UsualFields
    join: Join
    classes: Records
    class_index: Index
    time: Floats  # one value: the latest event's


class Route(NamedTuple):
    way: int
    find: int  # the address of a function from a key, or a name, to its stream's address or 0
    keys: Bytes
    records: Records
    address: Ints


@brief_entry
def admit(
    only: Pinned[State], route: Route, table: Table, start: int, end: int, is_preview: bool
) -> tuple[int, int]:
    """Returns the record at which it has stopped and why, or else the end and 0."""
    for position in range(start, end):
        item = table.items[position]
        if item.kind == SKIPPED:
            continue
        if item.kind == REFUSED:
            return position, REFUSAL
        stream = only
        if route.way != TO_ONE:
            _find_stream(route, table, item, route.records[position])
            if not route.address[0]:
                return position, NO_STREAM
            stream = pinned_at(route.address[0], only)
        stop = _take(stream.value, table, item, position, is_preview)
        if stop:
            return position, stop
    return end, 0


@brief_entry
def knows(stream: Pinned[State], key: int) -> bool:
    """Whether it has the event with that key."""
    return _has_event(stream.value.join, key)


@brief_entry
def first_with_event(like: Pinned[State], addresses: Ints, key: int) -> int:
    """Returns the position of the first of these streams that has the event, or NONE."""
    for position, address in enumerate(addresses):
        if _has_event(pinned_at(address, like).value.join, key):
            return position
    return NONE


@brief_entry
def take_ticket(
    stream: Pinned[State], table: Table, position: int, slots: Ints, label: int
) -> None:
    """Give its label to these events, for whose rows there must be room."""
    join, sent_at = stream.value.join, table.items[position].sent_at
    for slot in slots:
        joining.take_label(join, Arrival(position, sent_at, 0, slot, label, np.nan, 0))


@brief_entry
def link(stream: Pinned[State], table: Table, position: int) -> None:
    """Note that it has taken a record which Python dealt with."""
    _link(stream.value.intake, table, position)


@inlined
def _has_event(join: Join, key: int) -> bool:
    return joining.has_event(join, slot_of(join.store, key))


@inlined
def _key_of_number(number: int) -> int:
    return mixed(0, number) & 0x7FFF_FFFF_FFFF_FFFF


@inlined
def _find_stream(route: Route, table: Table, item: Struct, record: Struct) -> None:
    data, start = route.keys, record.stream_key
    size = record.stream_key_size * (route.way == BY_KEY)
    if route.way == BY_FIELD:
        name = table.values[max(item.stream, 0)]
        data, start, size = table.data, name.start, (name.end - name.start) * (item.stream != NONE)
    ask(route.find, data, start * (size > 0), start + size if size > 0 else 0, route.address)


@inlined
def _take(state: State, table: Table, item: Struct, position: int, is_preview: bool) -> int:
    intake, join, store = state.intake, state.join, state.join.store
    now = join.progress.events + 1
    if item.entity != NONE and not is_preview:
        return TICKET
    known, size, worst = slot_of(store, item.key), 0, TAKEN
    ends_waits = item.kind == EVENT and not is_preview
    if not _has_room(state, item) or (ends_waits and joining.needs_guesses(join, known)):
        return ROOM
    intake.is_event, early = item.kind == EVENT, 0
    if intake.is_event:
        cells = store.events.cells
        size, worst = encode(state.encoder, table, item, now, cells, store.counts.cells_end)
        intake.is_event = is_preview or not _is_label(state, item, known)
        early = 0 if item.code or is_preview else joining.early_code(join, known)
    code, label, time, needs = item.code or early, NONE, np.nan, 0
    if code and not is_preview:
        found = find(state.class_index, state.classes, code)
        label = NONE if found == NONE else state.classes[found].number
    intake.code = code if label == NONE and not is_preview else 0
    if intake.code and (
        intake.is_event or intake.has_all_classes or joining.has_event(join, known)
    ):
        needs = CLASS
    if intake.is_event:
        time = _time_of(state, table, item)
        needs |= FEATURES * (worst == TOO_LARGE) if is_preview else _needs(state, worst, time)
        needs = needs or _read_answer(state, table, item)
        if intake.has_unnamed and not (needs or is_preview):
            needs = _find_unnamed(state, item.last - item.first)
    if needs:
        return needs
    key, new = item.key, Arrival(position, item.sent_at, item.key, known, label, time, size)
    is_again = intake.is_event and not is_preview and joining.is_sent_again(join, new)
    if join.tickets.rules.horizon and intake.is_event and not is_preview:
        key = key or _key_of_number(now)  # so that it waits, and can be corrected
        if label == NONE and not is_again:
            cells = store.events.cells[store.counts.cells_end :][:size]
            label = label_by_ticket(
                join.tickets, cells, item.sent_at / 1000 if np.isnan(time) else time
            )
            early = label != NONE
    new = Arrival(position, item.sent_at, key, known, label, time, size)
    if is_preview:
        joining.add_event(join, new, True, joining.is_sent_again(join, new))
        return 0
    _link(intake, table, position)
    is_label = not intake.is_event or _take_event(state, table, item, new, early > 0, is_again)
    if is_label and joining.has_event(join, known):
        joining.take_label(join, new)
    elif is_label:
        joining.keep_early(join, new, code)
    has_news = join.supply.news or join.clock.state.news or intake.code
    is_full = joining.is_over_budget(join) or store.room.used > store.room.limit
    return NEWS * bool(has_news or is_full or (intake.is_event and intake.has_new_time_form))


@inlined
def _take_event(
    state: State, table: Table, item: Struct, new: Arrival, is_early: bool, is_again: bool
) -> bool:
    """Returns whether it has been sent again with a new label, which is for its first self."""
    join, progress = state.join, state.join.progress
    commit(state.encoder, table, item, progress.events + 1)
    joining.take_event(join, new, is_early, is_again)
    if is_again:
        return new.label != NONE and new.label != join.store.events.heads[new.known].came_with
    if item.key:
        kind, size, _ = read_head(table.data, table.values[item.id].start)
        longest = progress.longest_id * (join.store.counts.waiting > 1)
        progress.longest_id = max(longest, size if kind == TEXT else 0)
        if state.intake.has_paths:
            note_fields(state.usual, state.encoder, item.last - item.first, item.code > 0)
    return False


@inlined
def _has_room(state: State, item: Struct) -> bool:
    values = item.last - item.first
    cells = most_cells(values, item.end - item.start, state.encoder.notes.has_text)
    join, counts, events = state.join, state.join.store.counts, state.join.store.events
    return (
        counts.end < len(events.heads)
        and counts.cells_end + cells <= len(events.cells)
        and values <= len(state.encoder.verdicts)
        and join.progress.rows + joining.most_rows(join) <= len(join.rows)
        and join.progress.rows < state.intake.most_rows
    )


@inlined
def _is_label(state: State, item: Struct, known: int) -> bool:
    """Of a record that has features."""
    if not (state.intake.has_paths and item.key and item.code):
        return False
    is_known = joining.has_event(state.join, known)
    if is_known and state.join.store.events.heads[known].came_with == NONE:
        return True
    return is_unlike_events(state.usual, state.encoder, item.last - item.first, is_known)


@inlined
def _time_of(state: State, table: Table, item: Struct) -> float:
    state.intake.has_new_time_form, state.time[0] = False, np.nan
    if item.ts != NONE:
        value = table.values[item.ts]
        is_plain = LAST_DATE < value.low <= LATEST_EPOCH or 0 <= value.low < LEAST_COUNT
        if is_plain and value.kind in (WHOLE, NUMBER):  # which can only be seconds
            state.time[0] = value.low
        else:
            ask(state.intake.on_time, table.data, value.start, value.end, state.time)
    return float(state.time[0])


@inlined
def _needs(state: State, worst: int, time: float) -> int:
    intake, rules, events = state.intake, state.join.rules, state.join.progress.events
    return (
        FEATURES * (worst > TAKEN)
        | DEFAULT_CLASS * (rules.holds_labels and not rules.accepts and rules.default == NONE)
        | TIME * (not (intake.has_time or np.isnan(time)))
        | UPKEEP * (events % UPKEEP_EVERY == 0 and intake.kept_up_at != events)
    )


@inlined
def _find_unnamed(state: State, values: int) -> int:
    encoder = state.encoder
    for position, verdict in enumerate(encoder.verdicts[:values]):
        has_slot = verdict.outcome == TAKEN and verdict.kind == CATEGORY and verdict.slot != NONE
        column = encoder.fields[verdict.field].category if has_slot else NONE
        if has_slot and is_unnamed(encoder.vocabulary, column, verdict.slot):
            state.intake.unnamed = position
            return NAME
    return 0


@inlined
def _read_answer(state: State, table: Table, item: Struct) -> int:
    """The incumbent's, into the slot that the event will take."""
    ranks = state.join.store.events.answers.incumbent[state.join.store.counts.end]
    state.intake.has_new_answer = False
    for rank in ranks:
        rank.label, rank.probability = NONE, 0
    if item.incumbent != NONE:
        value = table.values[item.incumbent]
        ask(state.intake.on_answer, table.data, value.start, value.end, ranks)
    return INCUMBENT * state.intake.has_new_answer


@inlined
def _link(intake: Intake, table: Table, position: int) -> None:
    if intake.first == NONE:
        intake.first = position
    else:
        table.items[intake.last].next = position
    intake.last = position
