"""The latest events that were learned with an id, kept so that their labels can be corrected.

Few of them are ever asked for, so adding one only appends it to a list. In a backlog most are
forgotten again before a checkpoint has to pack them.
"""

from collections.abc import Iterable, Mapping
from itertools import count

from granulo.pipeline.labels.index import HashIndex
from granulo.pipeline.labels.segments import Change, Key, Segment, Waiting, hash_id, pack_entry

SEGMENT_EVENTS = 128
LEAST_KEPT = 1_000  # whatever their size


def learned_part(segment_id: int) -> str:
    return f"learned{segment_id}"


class LearnedEvents:
    """Each has a place, from 0. An event that is added again hides its earlier self."""

    def __init__(self, most: int = LEAST_KEPT) -> None:
        self._most = most
        self._forgotten = 0  # places, when `_most` last changed
        self._segments: dict[int, Segment] = {}  # by place over SEGMENT_EVENTS
        self._index = HashIndex()  # from an id's hash to its place plus 1
        self._packed = 0  # the place of the first that is still in the lists
        self._keys: list[Key] = []
        self._events: list[Waiting] = []
        self._places: dict[Key, int] = {}  # of those in the lists; filled in when it is needed
        self._placed = 0
        self._stored: set[int] = set()

    @property
    def span(self) -> tuple[int, int]:
        """The first place that is kept, and the next to be given."""
        end = self._packed + len(self._events)
        return max(self._forgotten, end - self._most), end

    @property
    def segments(self) -> Iterable[Segment]:
        return self._segments.values()

    @property
    def part_names(self) -> list[str]:
        return list(map(learned_part, sorted(self._stored)))

    def set_limit(self, most: int) -> None:
        self._forgotten, self._most = self.span[0], most

    def add(self, key: Key, event: Waiting) -> None:
        self._keys.append(key)
        self._events.append(event)

    def get(self, event_id: str) -> Waiting | None:
        (first, end), start = self.span, max(self._placed, self._packed)
        self._places.update(zip(self._keys[start - self._packed :], count(start)))
        self._placed, key = end, hash_id(event_id)
        place = max(self._places.get(event_id, -1), self._places.get(key, -1))
        if place < self._packed and self._segments:
            place = self._index.get(key) - 1
        return self._at(place)[1] if place >= first else None

    def by_key(self) -> dict[int, Waiting]:
        return dict(map(self._at, range(*self.span)))

    def tidy(self, has_time: bool) -> None:
        """It changes no result. With time to spare, it packs, so that a checkpoint is brief."""
        first = self.span[0] - self.span[0] % SEGMENT_EVENTS
        if has_time and len(self._events) >= 2 * SEGMENT_EVENTS:
            self._pack()
        elif first - self._packed > self._most // 2:
            self._drop_before(first)

    def rewrite(self, change: Change) -> None:
        self._pack()
        for segment_id, old in self._segments.items():
            self._segments[segment_id] = Segment()
            self._segments[segment_id].extend(old.entries_with(change))

    def take_changes(self) -> dict[str, bytes | None]:
        """The parts that are new, longer or gone."""
        self._pack()
        gone, self._stored = self._stored - self._segments.keys(), set(self._segments)
        changes: dict[str, bytes | None] = dict.fromkeys(map(learned_part, sorted(gone)))
        for segment_id, segment in self._segments.items():
            if not segment.is_stored:
                changes[learned_part(segment_id)], segment.is_stored = segment.data, True
        return changes

    def restore(self, span: tuple[int, int], parts: Mapping[str, bytes]) -> None:
        """It keeps all that were stored, until it is given a limit."""
        first, end = self._forgotten, self._packed = span
        if not 0 <= end - first <= SEGMENT_EVENTS * len(parts):
            raise ValueError("some learned events are missing")
        self._most = max(self._most, end - first)
        self._index.make_room(end - first + SEGMENT_EVENTS, first + 1)
        for start in range(first - first % SEGMENT_EVENTS, end, SEGMENT_EVENTS):
            segment_id = start // SEGMENT_EVENTS
            segment = self._segments[segment_id] = Segment.stored(parts[learned_part(segment_id)])
            if segment.count != min(end - start, SEGMENT_EVENTS):
                raise ValueError("a segment of learned events has the wrong length")
            self._index.put(segment.heads()["key"], range(start + 1, start + 1 + segment.count))
        self._stored = set(self._segments)

    def _at(self, place: int) -> tuple[int, Waiting]:
        if place < self._packed:
            return self._segments[place // SEGMENT_EVENTS].event(place % SEGMENT_EVENTS)
        return _hashed(self._keys[place - self._packed]), self._events[place - self._packed]

    def _drop_before(self, first: int) -> None:
        self._segments = {i: s for i, s in self._segments.items() if i >= first // SEGMENT_EVENTS}
        if first > self._packed:
            self._leave_lists(first - self._packed)

    def _leave_lists(self, events: int) -> None:
        del self._keys[:events], self._events[:events]
        self._packed += events
        self._places, self._placed = {}, 0

    def _pack(self) -> None:
        first, end = self.span
        self._drop_before(first - first % SEGMENT_EVENTS)
        keys, start = list(map(_hashed, self._keys)), self._packed
        if keys:
            self._index.make_room(len(keys), first + 1)
            self._index.put(keys, range(start + 1, end + 1))
        entries = list(map(pack_entry, keys, self._events))
        for place in range(start - start % SEGMENT_EVENTS, end if keys else 0, SEGMENT_EVENTS):
            segment = self._segments.setdefault(place // SEGMENT_EVENTS, Segment())
            segment.extend(entries[max(place - start, 0) : place - start + SEGMENT_EVENTS])
        self._leave_lists(len(keys))


def _hashed(key: Key) -> int:
    return key if isinstance(key, int) else hash_id(key)
