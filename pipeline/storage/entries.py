"""Making the journal's entries, a line of JSON each, and applying them to a stream again."""

import sys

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
from granulo.pipeline.storage.envelope import UnreadableStateError, reading_contents
from granulo.pipeline.storage.journal import Tail
from granulo.pipeline.stream import Stream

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


def entry(stream: Stream, timestamp: int, item: Event | Label | None) -> bytes:
    """Call this once the stream has taken the item."""
    return ENCODER.encode((timestamp, stream.horizon, item)) + b"\n"


class _AsItWas(Quota):
    """Whatever is in the journal was given room."""

    had_room_for_history = False

    def has_room_for_history(self, stream: str, charge: Charge) -> bool:
        return self.had_room_for_history


def replay(stream: Stream, tail: Tail) -> None:
    """Apply the entries again. Their outputs have been published, and are dropped."""
    own, stream.quota = stream.quota, (quota := _AsItWas(sys.maxsize))
    stream.key = tail.key
    stream.update_charge()
    with reading_contents():
        entries = ENTRIES.decode_lines(tail.entries)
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
