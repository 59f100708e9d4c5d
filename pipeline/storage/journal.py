"""The events and labels that streams have taken since their snapshots.

A snapshot is as large as hundreds of events, so with many streams a checkpoint stores the events
instead, as one more segment. Loading a stream applies them again, which gives the same state.
"""

import sys
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from granulo.pipeline.errors import RefusedError
from granulo.pipeline.inputs.events import (
    UNREADABLE,
    Category,
    Event,
    EventId,
    Interval,
    Label,
    Value,
)
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.quota import Charge, Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import PartName
from granulo.pipeline.storage.envelope import UnreadableStateError, reading_contents, seal, unseal
from granulo.pipeline.stream import Stream

PART = "journal"
BATCH_ENTRIES = 4096

StoredValue = float | int | bool | str | Interval | dict[str, str] | None


class Item(msgspec.Struct, gc=False):
    """An `Event` as JSON gives it back, or with no names a `Label`."""

    id: EventId | None
    label: str | None
    names: tuple[str, ...] | None = None
    values: list[StoredValue] = []
    ts: float | int | str | None = None
    incumbent: str | dict[str, float] | None = None


# A record's timestamp, the stream's horizon after it, and its item. With no item, the stream had
# to drop some waiting events. The last two are all that other streams have a say in.
ENTRIES = msgspec.json.Decoder(tuple[int, int, Item | None])
ENCODER = msgspec.json.Encoder()


class Tail(msgspec.Struct, array_like=True):
    """One stream's entries, a line each."""

    key: bytes | None
    lines: bytearray


class Segment(msgspec.Struct):
    settings: bytes  # that the entries were applied with, as JSON
    cleared: list[str]  # the streams whose entries in earlier segments no longer count
    tails: dict[str, Tail]


def is_journal(name: PartName) -> bool:
    return not name[0] and name[1].startswith(PART)


class StoredJournal(NamedTuple):
    settings: bytes  # empty if there are no segments
    segments: range
    tails: dict[str, Tail]
    first_segments: dict[str, int]  # by stream, oldest first

    @classmethod
    def read(cls, parts: Mapping[PartName, bytes], only: str | None = None) -> "StoredJournal":
        """Of every stream, or `only` of one."""
        settings, tails, firsts = b"", dict[str, Tail](), dict[str, int]()
        with reading_contents():
            numbers = [int(name[1].removeprefix(PART)) for name in parts if is_journal(name)]
            segments = range(min(numbers, default=0), max(numbers, default=-1) + 1)
            for number in segments:
                segment = msgspec.msgpack.decode(unseal(parts[_part(number)]), type=Segment)
                settings = segment.settings
                for name in tails.keys() & segment.cleared:
                    del tails[name], firsts[name]
                for name in segment.tails if only is None else segment.tails.keys() & {only}:
                    tail = segment.tails[name]
                    firsts.setdefault(name, number)
                    if (earlier := tails.setdefault(name, tail)) is not tail:
                        earlier.key = tail.key
                        earlier.lines += tail.lines
        return cls(settings, segments, tails, firsts)

    def applied_with(self) -> ProcessorSettings:
        with reading_contents():
            return ProcessorSettings.model_validate_json(self.settings or b"{}")


class Journal:
    def __init__(self, settings: ProcessorSettings) -> None:
        self.size = 0  # of all that has been added, in bytes
        self._settings = settings.stream_json()
        self._segments = range(0)  # that are stored
        self._first_segments: dict[str, int] = {}
        self._tails: dict[str, Tail] = {}  # these two are for the next segment
        self._cleared: list[str] = []

    @property
    def has_changes(self) -> bool:
        return bool(self._tails or self._cleared)

    def follow(self, stored: StoredJournal) -> None:
        self._segments, self._first_segments = stored.segments, dict(stored.first_segments)

    def add(self, stream: Stream, timestamp: int, item: Event | Label | None) -> int:
        """Returns the size of the stream's entries since the last checkpoint."""
        if (tail := self._tails.get(stream.name)) is None:
            tail = self._tails[stream.name] = Tail(stream.key, bytearray())
        tail.key, line = stream.key, ENCODER.encode((timestamp, stream.horizon, item))
        tail.lines += line + b"\n"
        self.size += len(line)
        return len(tail.lines)

    def clear(self, name: str) -> None:
        """For a stream that has a new snapshot, or is gone."""
        self._tails.pop(name, None)
        if self._first_segments.pop(name, None) is not None:
            self._cleared.append(name)

    def take_changes(self) -> dict[PartName, bytes | None]:
        """A new segment, and None for those at the start that no stream needs."""
        stored, changes = self._segments, dict[PartName, bytes | None]()
        for name in self._tails:
            self._first_segments.setdefault(name, stored.stop)
        first = min(self._first_segments.values(), default=stored.stop)
        if self._first_segments and self.has_changes:
            segment = Segment(self._settings, self._cleared, self._tails)
            changes[_part(stored.stop)] = seal(msgspec.msgpack.encode(segment))
        self._segments, self._tails, self._cleared = (
            range(first, stored.stop + len(changes)),
            {},
            [],
        )
        return dict.fromkeys(map(_part, range(stored.start, first))) | changes


class _AsItWas(Quota):
    """Whatever is in the journal was given room."""

    had_room_for_history = False

    def has_room_for_history(self, stream: str, charge: Charge) -> bool:
        return self.had_room_for_history


def replay(stream: Stream, tail: Tail) -> None:
    """Its outputs have been published, and are dropped."""
    own, stream.quota = stream.quota, (quota := _AsItWas(sys.maxsize))
    stream.key = tail.key
    stream.update_charge()
    with reading_contents():
        entries = ENTRIES.decode_lines(tail.lines)
    try:
        for number, (timestamp, horizon, item) in enumerate(entries, start=1):
            quota.had_room_for_history = horizon > stream.horizon
            _apply(stream, Record(0, stream.key, None, timestamp), item)
            if number % BATCH_ENTRIES == 0:
                stream.finish_batch()
    except RefusedError as refusal:
        raise UnreadableStateError(f"its journal has a record that is refused: {refusal}") from None
    stream.finish_batch()
    stream.quota = own


def _apply(stream: Stream, record: Record, item: Item | None) -> None:
    if item is None:
        stream.join.shed(stream.events)
    elif item.names is not None:
        answer = UNREADABLE if item.incumbent == {} else item.incumbent
        values = list(map(_typed, item.values))
        stream.accept_event(record, Event(item.names, values, item.id, item.label, item.ts, answer))
    elif item.id is not None and item.label is not None:
        stream.accept_label(record, Label(item.id, item.label))


def _typed(value: StoredValue) -> Value:
    if isinstance(value, dict):
        return Category(value["category"]) if value else UNREADABLE
    return value


def _part(segment: int) -> PartName:
    return "", f"{PART}{segment}"
