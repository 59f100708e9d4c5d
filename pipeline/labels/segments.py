"""The store of events as parts of a snapshot, of which few change from one to the next.

A segment has the events within a range of numbers, and is written once. Its marks say which of them
are still kept, and with what label. It is written again when it is small, or mostly gaps.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from granulo.models.arrays import CELL, NONE, Flags, Ints, Records
from granulo.models.state import PackedArray, StoredState, flatten, packed
from granulo.pipeline.labels.answers import Answers, AnswerShape
from granulo.pipeline.labels.store import EARLY, EVENT_BYTES, HEAD, LEARNED, WAITING, Events, Store

FULL_BYTES, SMALL_BYTES = 2**18, 2**15  # one chunk of a checkpoint; cheap enough to write again
LEAST_KEPT_SHARE = 0.6  # a lower one would take more room, and a higher one more writing
MARKED = "label", "taught", "taught_at", "place", "state", "is_unknown"
FIXED = "key", "sent_at", "size", "time", "came_with"
Part = dict[str, PackedArray]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Key = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Segment(NamedTuple):
    first: int  # these two are events' numbers
    last: int
    events: int

    @property
    def parts(self) -> tuple[str, str]:
        return f"events{self.first}", f"marks{self.first}"


class Contents(msgspec.Struct):
    """What a store holds, apart from its segments' parts."""

    segments: list[Segment] = []
    early: list[tuple[Key, int, Count]] = []  # an id's key, the events by then, a label's code
    learned: Count = 0
    forgotten: Count = 0


class Segments:
    """It holds the list of the segments that a stream's latest snapshot has."""

    def __init__(self) -> None:
        self.are_stale = False  # their events have been changed
        self._stored: list[Segment] = []

    @property
    def part_names(self) -> list[str]:
        return [part for segment in self._stored for part in segment.parts]

    def take_changes(self, store: Store) -> tuple[Contents, dict[str, bytes | None]]:
        """Return the contents, and the parts that may have changed, with None for one now gone."""
        heads, parts = store.heads, dict[str, bytes | None](dict.fromkeys(self.part_names))
        slots = np.flatnonzero(store.is_kept() & (heads["state"] != EARLY))
        numbers, sizes = heads["number"][slots], heads["size"][slots].astype(np.int64)
        ends = np.append(0, (CELL.itemsize * sizes + EVENT_BYTES).cumsum())
        planned = list(self._plan(numbers, ends))
        for segment, start, end, is_new in planned:
            rows, marks = segment.parts
            parts[marks] = _part(heads.take(slots[start:end]), MARKED, {})
            if is_new:
                own = store.events.of(slots[start:end])
                cells = {name: own.cells[name] for name in ("column", "value")}
                parts[rows] = _part(own.heads, FIXED, cells | flatten("answers", own.answers))
            else:
                del parts[rows]
        self._stored, self.are_stale = [segment for segment, *_ in planned], False
        early = heads[["key", "number", "sent_at"]][store.slots(EARLY)].tolist()
        counts = int(store.counts.learned), int(store.counts.forgotten)
        return Contents(self._stored, early, *counts), parts

    def restore(
        self,
        store: Store,
        contents: Contents,
        parts: Mapping[str, bytes],
        is_sent: Flags,
        classes: int,
    ) -> Store:
        """`is_sent` says which columns a row may have. It keeps all until it is given a limit."""
        shape, early = store.events.answers.shape, np.zeros(len(contents.early), HEAD)
        early[["key", "number", "sent_at"]], early["state"] = contents.early, EARLY
        own = [_read([parts[n] for n in s.parts], shape, classes) for s in contents.segments]
        labels = Events(early, np.zeros(0, CELL), Answers.blank(len(early), shape))
        events = Events.joined([*own, labels])
        numbers = events.heads["number"][: len(events.heads) - len(early)]
        if (np.diff(numbers) <= 0).any() or not is_sent[events.cells["column"]].all():
            raise ValueError("its waiting events are out of order, or have the wrong columns")
        if not np.isfinite(events.cells["value"]).all():
            raise ValueError("a waiting event has a value that is not finite")
        self._stored, counts = contents.segments, store.counts
        counts.learned, counts.forgotten = contents.learned, contents.forgotten
        counts.most_learned = max(counts.most_learned, contents.learned - contents.forgotten)
        return store.holding(events, len(events.heads)).with_room(0, 0)

    def _plan(self, numbers: Ints, ends: Ints) -> Iterator[tuple[Segment, int, int, bool]]:
        """Each segment, the span of its events, and whether it is new. `ends` sums their bytes."""
        done, staying = 0, list[tuple[Segment | None, int, int]]()
        for stored in [] if self.are_stale else self._stored:
            start, end = numbers.searchsorted([stored.first, stored.last + 1]).tolist()
            is_large = ends[end] - ends[start] >= SMALL_BYTES
            if is_large and end - start >= LEAST_KEPT_SHARE * stored.events:
                staying.append((stored, start, end))
        for segment, start, end in [*staying, (None, len(numbers), len(numbers))]:
            while done < start:
                cut = min(max(int(ends.searchsorted(ends[done] + FULL_BYTES)) - 1, done + 1), start)
                new = Segment(int(numbers[done]), int(numbers[cut - 1]), cut - done)
                yield new, done, cut, True
                done = cut
            if segment:
                yield segment, start, end, False
            done = end


def _part(heads: Records, fields: tuple[str, ...], more: Mapping[str, np.ndarray]) -> bytes:
    """By column, and with the numbers as steps, since that compresses well."""
    arrays = {"steps": np.diff(heads["number"], prepend=0)} | {name: heads[name] for name in fields}
    return msgspec.msgpack.encode(packed({**arrays, **more}))


def _heads(stored: StoredState, fields: tuple[str, ...]) -> Records:
    heads, labels = np.zeros(stored.length("steps"), HEAD), range(NONE, stored.classes)
    ranges = dict.fromkeys(("label", "taught", "came_with"), labels)
    ranges["state"] = range(WAITING, LEARNED + 1)
    heads["number"] = stored.array("steps", heads["number"], None).cumsum()
    for name in fields:
        heads[name] = stored.array(name, heads[name], ranges.get(name))
    return heads


def _read(parts: list[bytes], shape: AnswerShape, classes: int) -> Events:
    stored, marked = (
        StoredState.unpacked(msgspec.msgpack.decode(part, type=Part), classes) for part in parts
    )
    heads, kept = _heads(stored, FIXED), _heads(marked, MARKED)
    heads["start"] = heads["size"].cumsum() - heads["size"]
    cells = np.zeros(heads["size"].sum(), CELL)
    for name in ("column", "value"):
        cells[name] = stored.array(name, cells[name])
    slots = heads["number"].searchsorted(kept["number"])
    stored.require((heads["number"][slots] == kept["number"]).all(), "a mark", "has no event")
    events = Events(heads, cells, Answers.restored(stored, len(heads), shape)).of(slots)
    events.heads[list(MARKED)] = kept[list(MARKED)]
    return events
