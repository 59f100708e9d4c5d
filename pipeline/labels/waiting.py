"""The events that wait for a label, by id and in order of arrival.

The latest are objects in a dict. The rest are packed into segments, and found through an index.
How they are divided depends on batches and checkpoints, and no result depends on it.
"""

from bisect import bisect
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, compress

import numpy as np

from granulo.models.arrays import NONE, Flags, Ints
from granulo.pipeline.labels.index import HashIndex
from granulo.pipeline.labels.segments import (
    FULL_BYTES,
    HEAD,
    NUMBER,
    POSITIONS,
    Change,
    Key,
    Segment,
    Waiting,
    hash_id,
    pack_entry,
    unpack_entry,
)
from granulo.pipeline.quota import Quota

ENTRY_BYTES = 100  # about what an event takes in memory, beyond its row
MOST_UNPACKED = 4096  # events, between two batches; a checkpoint packs them all


def rows_part(segment_id: int) -> str:
    return f"rows{segment_id}"


def labels_part(segment_id: int) -> str:
    return f"labels{segment_id}"


class WaitingEvents:
    """The events of one stream that have no label yet, or that hold one until their wait ends.

    No two have the same id, and every packed event is older than every unpacked one. `size` is
    always counted in the partition's quota too.
    """

    def __init__(self, quota: Quota) -> None:
        self.count = 0
        self.size = 0  # in bytes, as the budgets count it
        self._quota = quota
        self._latest: OrderedDict[str, Waiting] = OrderedDict()
        self._segments: OrderedDict[int, Segment] = OrderedDict()  # by id, oldest first
        self._index = HashIndex()  # from an id's hash to its segment's id and its position there
        self._last_id = 0
        self._stored: set[str] = set()  # the names of parts
        self._needs_compacting = False

    def __contains__(self, event_id: str) -> bool:
        return self.get(event_id) is not None

    def __iter__(self) -> Iterator[Waiting]:
        for segment in self._segments.values():
            yield from (unpack_entry(entry)[1] for entry in segment.entries())
        yield from self._latest.values()

    @property
    def segments(self) -> Iterable[Segment]:
        return self._segments.values()

    def get(self, event_id: str) -> Waiting | None:
        if (event := self._latest.get(event_id)) or not self._segments:
            return event
        place = self._index.get(hash_id(event_id))
        return self._segments[place // POSITIONS].event(place % POSITIONS)[1] if place else None

    def set_label(self, event_id: str, label: int) -> None:
        """For an event that is waiting, and goes on."""
        if event := self._latest.get(event_id):
            event.label = label
        else:
            segment_id, position = divmod(self._index.get(hash_id(event_id)), POSITIONS)
            segment = self._segments[segment_id]
            segment.labels[position], segment.are_labels_stored = label, False

    def add(self, event_id: str, event: Waiting) -> Waiting | None:
        """Returns the one with this id that it replaces, if any."""
        replaced = self.pop(event_id) if self._segments or event_id in self._latest else None
        self._latest[event_id] = event
        self._count(1, len(event.row) + ENTRY_BYTES)
        return replaced

    def pop(self, event_id: str) -> Waiting | None:
        event = self._latest.pop(event_id, None)
        if event is None:
            if not (self._segments and (place := self._index.pop(hash_id(event_id)))):
                return None
            event = self._take(self._segments[place // POSITIONS], place % POSITIONS)[1]
        self._count(-1, -len(event.row) - ENTRY_BYTES)
        return event

    def pop_oldest(self, up_to: int) -> tuple[Key, Waiting] | None:
        """Unless its number is above `up_to`."""
        key: Key
        if self.count > len(self._latest):
            while not (segment := next(iter(self._segments.values()))).count:
                self._segments.popitem(last=False)
            position = segment.live.index(1)
            if segment.number_at(position) > up_to:
                return None
            key, event = self._take(segment, position)
            self._index.pop(key)
        elif self._latest and next(iter(self._latest.values())).number <= up_to:
            key, event = self._latest.popitem(last=False)
        else:
            return None
        self._count(-1, -len(event.row) - ENTRY_BYTES)
        return key, event

    def count_labelled(self) -> int:
        """Of the packed events."""
        return sum(int(np.count_nonzero(s.live_labels() != NONE)) for s in self._segments.values())

    def numbers(self) -> Ints:
        """Oldest first."""
        latest = np.fromiter(map(NUMBER, self._latest.values()), np.int64, len(self._latest))
        return np.concatenate([*(s.numbers() for s in self._segments.values() if s.count), latest])

    def drop(self, goes: Flags) -> None:
        """`goes` is in the order of `numbers`."""
        dropped = []
        for segment in self._segments.values():
            positions, goes = (
                np.flatnonzero(segment.live)[goes[: segment.count]],
                goes[segment.count :],
            )
            for key, event in [self._take(segment, position) for position in positions.tolist()]:
                self._index.pop(key)
                dropped.append(event)
        dropped += map(self._latest.pop, list(compress(self._latest, goes.tolist())))
        self._count(-len(dropped), -sum(len(event.row) + ENTRY_BYTES for event in dropped))

    def pack(self, leaving: int = MOST_UNPACKED) -> None:
        """Call this only when every event has its answers."""
        if self._needs_compacting:
            self._compact()
        if len(self._latest) > leaving:
            self._index.resize(self.count)
            self._append([pack_entry(hash_id(i), event) for i, event in self._latest.items()])
            self._latest.clear()

    def rewrite(self, change: Change) -> None:
        def counted(event: Waiting) -> Waiting:
            changed = change(event)
            self._count(0, len(changed.row) - len(event.row))
            return changed

        self.pack(leaving=0)
        segments, self._segments = self._segments, OrderedDict()
        for segment in segments.values():
            self._append(segment.entries_with(counted))

    @property
    def part_names(self) -> list[str]:
        return sorted(self._stored)

    def take_changes(self) -> tuple[dict[int, bytes], dict[str, bytes | None]]:
        """A bit for each entry that still waits, and the parts that are new, changed or gone."""
        self.pack(leaving=0)
        before, self._stored = self._stored, set()
        live, changes = {}, dict[str, bytes | None]()
        for segment_id, segment in self._segments.items():
            live[segment_id] = segment.live_bits()
            self._stored.add(rows_part(segment_id))
            if not segment.is_stored:
                changes[rows_part(segment_id)] = segment.data
            if segment.labels:
                self._stored.add(labels_part(segment_id))
            if not segment.are_labels_stored:
                changes[labels_part(segment_id)] = segment.label_bytes()
            segment.is_stored = segment.are_labels_stored = True
        return live, dict.fromkeys(sorted(before - self._stored)) | changes

    def restore(self, live: Mapping[int, bytes], parts: Mapping[str, bytes]) -> None:
        for segment_id, bits in live.items():
            rows, labels = names = rows_part(segment_id), labels_part(segment_id)
            segment = Segment.stored(parts[rows], bits, parts.get(labels, b""))
            self._segments[segment_id], heads = segment, segment.heads()
            self._count(len(heads), int(heads["row"].sum()) + len(heads) * ENTRY_BYTES)
            self._index.resize(self.count)
            self._index.put(heads["key"], segment_id * POSITIONS + np.flatnonzero(segment.live))
            self._stored.update(filter(parts.__contains__, names))
        self._last_id = max(live, default=0)

    def _count(self, events: int, size: int) -> None:
        self.count += events
        self.size += size
        self._quota.waiting_bytes += size

    def _take(self, segment: Segment, position: int) -> tuple[int, Waiting]:
        segment.live[position] = 0
        segment.count -= 1
        self._needs_compacting |= segment.is_sparse
        return segment.event(position)

    def _compact(self) -> None:
        """Rewrite the segments that are mostly gaps, and join small ones to their neighbours."""
        segments, self._segments = self._segments, OrderedDict()
        for segment_id, segment in segments.items():
            if segment.is_sparse or (segment.is_small and self._last_has_room(len(segment.data))):
                self._append(segment.entries())
            else:
                self._segments[segment_id] = segment
        self._index.resize(self.count - len(self._latest))
        self._needs_compacting = False

    def _append(self, entries: list[bytes]) -> None:
        ends, done = [0, *accumulate(map(len, entries))], 0
        while done < len(entries):
            if not self._last_has_room(len(entries[done])):
                self._last_id += 1
                self._segments[self._last_id] = Segment()
            segment_id, segment = next(reversed(self._segments.items()))
            end = max(bisect(ends, ends[done] + FULL_BYTES - len(segment.data)) - 1, done + 1)
            first = segment_id * POSITIONS + len(segment.live)
            keys = [HEAD.unpack_from(entry)[0] for entry in entries[done:end]]
            self._index.put(keys, range(first, first + len(keys)))
            segment.extend(entries[done:end])
            done = end

    def _last_has_room(self, size: int) -> bool:
        return bool(self._segments) and next(reversed(self._segments.values())).has_room(size)
