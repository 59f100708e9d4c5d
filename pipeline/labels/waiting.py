"""The events that wait for a label, by id and in order of arrival.

The latest are objects in a dict. The rest are packed into segments, and found through an index.
How they are divided depends on batches and checkpoints, and no result depends on it.
"""

from bisect import bisect
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

import numpy as np

from granulo.pipeline.labels.index import EMPTY, HashIndex
from granulo.pipeline.labels.segments import (
    FULL_BYTES,
    HEAD,
    POSITIONS,
    Segment,
    Waiting,
    hash_id,
    pack_entry,
    unpack_entry,
)
from granulo.pipeline.quota import Quota

ENTRY_BYTES = 100  # about what an event takes in memory, beyond its row
MOST_UNPACKED = 4096  # events, between two batches; a checkpoint packs them all


class WaitingEvents:
    def __init__(self, quota: Quota) -> None:
        self.count = 0
        self.size = 0  # in bytes, as the budgets count it
        self._quota = quota
        self._latest: dict[str, Waiting] = {}
        self._segments: OrderedDict[int, Segment] = OrderedDict()  # by id, oldest first
        self._index = HashIndex()  # from an id's hash to its segment's id and its position there
        self._last_id = 0
        self._stored_ids: set[int] = set()
        self._needs_compacting = False

    def __contains__(self, event_id: str) -> bool:
        return event_id in self._latest or self._index.get(hash_id(event_id)) != EMPTY

    def __iter__(self) -> Iterator[Waiting]:
        for segment in self._segments.values():
            yield from (unpack_entry(entry)[1] for entry in segment.entries())
        yield from self._latest.values()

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

    def drop_oldest(self) -> None:
        if self.count == len(self._latest):
            event = self._latest.pop(next(iter(self._latest)))
        else:
            while not (segment := next(iter(self._segments.values()))).count:
                self._segments.popitem(last=False)
            key, event = self._take(segment, segment.live.index(1))
            self._index.pop(key)
        self._count(-1, -len(event.row) - ENTRY_BYTES)

    def pack(self, leaving: int = MOST_UNPACKED) -> None:
        """Call this only when every event has its answers."""
        if self._needs_compacting:
            self._compact()
        if len(self._latest) > leaving:
            self._index.resize(self.count)
            self._append([pack_entry(hash_id(i), event) for i, event in self._latest.items()])
            self._latest = {}

    def change_answers(self, change: Callable[[bytes], bytes]) -> None:
        self.pack(leaving=0)
        segments, self._segments = self._segments, OrderedDict()
        for segment in segments.values():
            events = list(map(unpack_entry, segment.entries()))
            for _, event in events:
                event.answers = change(event.answers)
            self._append([pack_entry(*pair) for pair in events])

    @property
    def stored_ids(self) -> list[int]:
        return sorted(self._stored_ids)

    def take_changes(self) -> tuple[dict[int, bytes], dict[int, bytes | None]]:
        """A bit for each entry that still waits, and the segments that are new, longer or gone."""
        self.pack(leaving=0)
        changes: dict[int, bytes | None] = dict.fromkeys(self._stored_ids - self._segments.keys())
        self._stored_ids, live = set(self._segments), {}
        for segment_id, segment in self._segments.items():
            live[segment_id] = segment.live_bits()
            if not segment.is_stored:
                changes[segment_id], segment.is_stored = segment.data, True
        return live, changes

    def restore(self, live: Mapping[int, bytes], data: Mapping[int, bytes]) -> None:
        for segment_id, bits in live.items():
            segment = self._segments[segment_id] = Segment.stored(data[segment_id], bits)
            heads = segment.heads()
            self._count(len(heads), int(heads["row"].sum()) + len(heads) * ENTRY_BYTES)
            self._index.resize(self.count)
            self._index.put(heads["key"], segment_id * POSITIONS + np.flatnonzero(segment.live))
        self._stored_ids, self._last_id = set(live), max(live, default=0)

    def packed_answers(self) -> list[bytes]:
        """Those of the events in segments, in runs of one size."""
        return [run for segment in self._segments.values() for run in segment.answers()]

    def _count(self, events: int, size: int) -> None:
        self.count += events
        self.size += size
        self._quota.waiting_bytes += size

    def _take(self, segment: Segment, position: int) -> tuple[int, Waiting]:
        segment.live[position] = 0
        segment.count -= 1
        self._needs_compacting |= segment.is_sparse
        return unpack_entry(segment.data, segment.starts[position])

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
