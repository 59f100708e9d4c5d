"""The one store of a stream's events: those in a batch, those that wait, and those just learned.

Events lie in order of arrival, each in a slot, and are found by the hashes of their ids. One that
leaves is only marked, so its row can still be read until room is made, which is between batches.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import CELL, NONE, Bytes, Flags, Ints, Records
from granulo.models.runtime.buffers import copy_bytes
from granulo.models.runtime.kernel import as_record, brief_entry, inlined
from granulo.models.state import spare_for
from granulo.pipeline.features.index import NO_KEY, Index, find, index_of, place_of
from granulo.pipeline.labels.answers import Answers, AnswerShape
from granulo.pipeline.quota import WaitingRoom

GONE, WAITING, LEARNED, EARLY = range(4)  # the last is a label that has come before its event
HEAD = np.dtype(
    [
        ("key", "<i8"),  # with a million waiting, one label in 9 × 10¹² finds the wrong event
        ("number", "<i8"),  # of the event in its stream, from 1; for a label, the events by then
        ("sent_at", "<i8"),  # in milliseconds; for a label, its code
        ("taught_at", "<i8"),  # the stream's events when the models got its label; 0 if they didn't
        ("place", "<i8"),  # among the learned events, from 1
        ("time", "<f8"),  # NaN if it has none
        ("start", "<u4"),  # these two are of its cells
        ("size", "<u2"),
        ("label", "<i2"),  # that it holds until its wait ends, or that it was scored with
        ("came_with", "<i2"),  # the label in its own record
        ("taught", "<i2"),  # the models' label, which differs after a pause; the histories' if held
        ("state", "i1"),
        ("is_unknown", "?"),  # it has been told that its outcome will never be known
    ]
)
VALUE_BYTES, EVENT_BYTES = 8, 100  # what the budgets count for a waiting event
LEAST_LEARNED = 1_000  # that are kept, whatever their size
LEAST_SPARE = 32  # slots


@dataclass
class Counts:
    end: int = 0  # these two are the first free slot and cell
    cells_end: int = 0
    waiting: int = 0
    used: int = 0  # bytes, by those, as the budgets count them
    early: int = 0
    oldest: int = 0  # no event waits in an earlier slot
    oldest_early: int = 0
    learned: int = 0  # places that have been given
    forgotten: int = 0  # the events up to this place can no longer be corrected
    most_learned: int = LEAST_LEARNED


class Events(NamedTuple):
    """Some events, with their cells end to end."""

    heads: Records
    cells: Records
    answers: Answers

    @classmethod
    def joined(cls, parts: Sequence["Events"]) -> "Events":
        """They must have no spare room, and answers of one shape."""
        heads, cells = (np.concatenate([part[at] for part in parts]) for at in range(2))
        heads["start"] = heads["size"].cumsum() - heads["size"]
        by_array = zip(*(part.answers for part in parts), strict=True)
        return cls(heads, cells, Answers._make(map(np.concatenate, by_array)))

    def of(self, slots: Ints, spare: int = 0, spare_cells: int = 0) -> "Events":
        """A copy of some, with room for more after them."""
        slots, length = np.ascontiguousarray(slots, np.int64), len(slots) + spare
        heads, *answers = (_copied(array, slots, length) for array in (self.heads, *self.answers))
        cells = np.zeros(int(heads["size"].sum()) + spare_cells, CELL)
        _copy_cells(cells, self.cells, heads[: len(slots)])
        return Events(heads, cells, Answers._make(answers))


class Store(NamedTuple):
    """It holds a stream's events, and an index of their ids.

    No two slots have the same key, and `used` is always counted in the partition's room too.
    """

    counts: Counts
    room: WaitingRoom
    events: Events
    ids: Index

    @classmethod
    def empty(cls, room: WaitingRoom, shape: AnswerShape) -> "Store":
        events = Events(np.zeros(0, HEAD), np.zeros(0, CELL), Answers.blank(0, shape))
        return cls(as_record(Counts()), room, events, index_of(events.heads["key"]))

    @property
    def heads(self) -> Records:
        return self.events.heads[: self.counts.end]

    def slots(self, state: int) -> Ints:
        return np.flatnonzero(self.heads["state"] == state)

    def is_owed(self) -> Flags:
        """By slot, whether it was corrected in a pause, and the models have yet to learn that."""
        heads = self.heads
        is_taught: Flags = (heads["state"] == LEARNED) & (heads["taught_at"] > 0)
        is_owed: Flags = is_taught & (heads["taught"] != heads["label"])
        return is_owed

    def is_kept(self) -> Flags:
        heads = self.heads
        is_forgotten = (heads["state"] == LEARNED) & (heads["place"] <= self.counts.forgotten)
        heads["key"][is_forgotten] = NO_KEY
        return np.where(is_forgotten, self.is_owed(), heads["state"] != GONE)

    def keep_learned(self, most: int) -> None:
        counts = self.counts
        counts.most_learned, counts.forgotten = most, max(counts.forgotten, counts.learned - most)

    def drop_waiting(self, slots: Ints) -> None:
        self.heads["state"][slots] = GONE
        freed = _size_of(self.heads, slots)
        self._count(self.counts.waiting - len(slots), self.counts.used - freed)

    def with_room(self, events: int, width: int) -> "Store":
        """Make room for that many more events, the next with that many cells. Slots move."""
        kept = np.flatnonzero(self.is_kept())
        usual = self.counts.cells_end // max(self.counts.end, 1)
        spare = max(spare_for(len(kept)), events, LEAST_SPARE) + min(3 * events, len(kept) // 2)
        own = self.events.of(kept, spare, width + spare * (usual + 1 if self.counts.end else width))
        return self.holding(own, len(kept))

    def holding(self, events: Events, count: int) -> "Store":
        """Return a store that has the first of these events in place of its own."""
        counts, heads = self.counts, events.heads[:count]
        store = Store(counts, self.room, events, index_of(heads["key"], len(events.heads)))
        counts.end, counts.cells_end = count, heads["size"].sum()
        waiting, counts.early = store.slots(WAITING), len(store.slots(EARLY))
        counts.oldest = counts.oldest_early = 0
        self._count(len(waiting), _size_of(heads, waiting))
        return store

    def _count(self, waiting: int, size: int) -> None:
        self.room.used += size - self.counts.used
        self.counts.waiting, self.counts.used = waiting, size


def _size_of(heads: Records, slots: Ints) -> int:
    return VALUE_BYTES * int(heads["size"][slots].sum()) + EVENT_BYTES * len(slots)


def _copied(array: NDArray[Any], rows: Ints, length: int) -> NDArray[Any]:
    """These of its rows, and then zeros. numpy would copy records a field at a time."""
    copy = np.zeros((length, *array.shape[1:]), array.dtype)
    if copy.size and len(rows):
        target, source = (own.reshape(-1).view(np.uint8) for own in (copy, array))
        _copy_rows(target, source, rows, copy.nbytes // length)
    return copy


@brief_entry
def _copy_rows(target: Bytes, source: Bytes, rows: Ints, size: int) -> None:
    at, start = 0, rows[0]
    for position, row in enumerate(rows):
        if position + 1 == len(rows) or rows[position + 1] != row + 1:  # a run of neighbours ends
            at = copy_bytes(target, at, source, size * start, size * (row + 1))
            start = rows[min(position + 1, len(rows) - 1)]


@brief_entry
def _copy_cells(target: Records, source: Records, heads: Records) -> None:
    """Lay these events' cells end to end, and point the heads at them."""
    at, size = 0, target.itemsize
    for head in heads:
        start, head.start = size * np.int64(head.start), at // size
        at = copy_bytes(target, at, source, start, start + size * np.int64(head.size))


@inlined
def slot_of(store: Store, key: int) -> int:
    """Of the event or the early label that has this key, or NONE."""
    slot = NONE if key == NO_KEY else find(store.ids, store.events.heads, key)
    if slot == NONE:
        return NONE
    head = store.events.heads[slot]
    is_forgotten = head.state == LEARNED and head.place <= store.counts.forgotten
    return NONE if head.state == GONE or is_forgotten else slot


@inlined
def append(store: Store, number: int, sent_at: int, size: int) -> int:
    """Take the next slot, and the cells that have been written after the last. It is not kept."""
    counts, slot = store.counts, store.counts.end
    head = store.events.heads[slot]
    head.key, head.number, head.sent_at, head.state = NO_KEY, number, sent_at, GONE
    head.start, head.size = counts.cells_end, size
    head.label = head.came_with = head.taught = NONE
    head.taught_at, head.place, head.time, head.is_unknown = 0, 0, np.nan, False
    counts.end, counts.cells_end = slot + 1, counts.cells_end + size
    return slot


@inlined
def free_last(store: Store) -> None:
    """Take back the last slots if nothing leads to them, so that previews need no more room."""
    counts, heads = store.counts, store.events.heads
    while (
        counts.end and heads[counts.end - 1].state == GONE and heads[counts.end - 1].key == NO_KEY
    ):
        counts.end -= 1
        counts.cells_end = heads[counts.end].start
    counts.oldest = min(counts.oldest, counts.end)
    counts.oldest_early = min(counts.oldest_early, counts.end)


@inlined
def give_key(store: Store, slot: int, key: int) -> None:
    """The slot that had it before can no longer be found."""
    heads = store.events.heads
    if key != NO_KEY:
        place = place_of(store.ids, heads, key)
        if store.ids[place] != NONE:
            heads[store.ids[place]].key, heads[store.ids[place]].place = NO_KEY, 0
        store.ids[place], heads[slot].key = slot, key


@inlined
def set_state(store: Store, slot: int, state: int) -> None:
    counts, head = store.counts, store.events.heads[slot]
    more = int(state == WAITING) - int(head.state == WAITING)
    size = more * (VALUE_BYTES * head.size + EVENT_BYTES)
    counts.waiting, counts.used = counts.waiting + more, counts.used + size
    store.room.used += size
    counts.early += int(state == EARLY) - int(head.state == EARLY)
    head.state = state
    if state == LEARNED:
        counts.learned += 1
        head.place = 0 if head.key == NO_KEY else counts.learned
        counts.forgotten = max(counts.forgotten, counts.learned - counts.most_learned)


@inlined
def first_from(store: Store, slot: int, state: int) -> int:
    """The first slot that is in this state, or else the end."""
    while slot < store.counts.end and store.events.heads[slot].state != state:
        slot += 1
    return slot
