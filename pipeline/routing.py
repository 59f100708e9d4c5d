"""Which of a partition's streams each record is for."""

import struct
from collections import OrderedDict
from functools import partial
from operator import getitem
from typing import ClassVar
from weakref import proxy

import numpy as np

from granulo.models.arrays import NONE, Ints
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.admission import (
    BY_FIELD,
    BY_KEY,
    BY_PARTITION,
    Route,
    State,
    first_with_event,
)
from granulo.pipeline.barrier import events_of_ticket
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.decoding.values import Values, name_of
from granulo.pipeline.errors import over_limit, too_long
from granulo.pipeline.inputs.records import stream_name
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.unpacking import Streams
from granulo.pipeline.stream import Stream

ADDRESS = struct.Struct("<q")
NO_ADDRESS = ADDRESS.pack(0)


class Router(dict[bytes, bytes]):
    """The streams, and which of them have records to finish.

    The kernel looks each record's key up in it, and gets the address of its stream. A key is only
    there while that stream is touched.
    """

    _any: ClassVar[Stream | None] = None

    def __init__(self, settings: ProcessorSettings, partition: int) -> None:
        self.streams = Streams()
        self.irregular: set[str] = set()  # the names that are not their keys' text
        self._by_key: dict[bytes, Stream] = {}
        self._addresses: Ints | None = None  # of the streams in `_in_order`
        self._in_order: list[Stream] = []  # of their keys
        self.touched: OrderedDict[Stream, None] = OrderedDict()
        self._settings, self._partition = settings, partition
        by_key = BY_KEY if settings.stream_per == "key" else BY_PARTITION
        self._way = BY_FIELD if settings.stream_path else by_key
        self._find, self._address = partial(getitem, proxy(self)), np.zeros(1, np.int64)

    def __missing__(self, asked: bytes) -> bytes:
        key = _key_named(unpack(asked) if asked else None) if self._way == BY_FIELD else asked
        if key is None or (stream := self._by_key.get(key) or self._adopt(key)) is None:
            return NO_ADDRESS
        self.touch(stream, self._values)
        address = self[asked] = ADDRESS.pack(stream.state.address)
        return address

    @property
    def any_state(self) -> Pinned[State]:
        """It only tells the kernel the type of the others."""
        if Router._any is None:
            Router._any = Stream.blank("", 0, self._settings, Quota(0))
        return Router._any.state

    def route_of(self, values: Values) -> Route:
        self._values, records = values, values.records
        return Route(self._way, id(self._find), records.data, records.table, self._address)

    def key_of(self, values: Values, position: int) -> bytes | None:
        """None for a record that should name its stream in a field, and does not."""
        if self._way == BY_FIELD:
            return _key_named(values.part(position, "stream"))
        table = values.records.table
        start, size = table["stream_key"].item(position), table["stream_key_size"].item(position)
        return values.records.data[start : start + max(size, 0) * (self._way == BY_KEY)].tobytes()

    def stream_at(self, values: Values, position: int) -> Stream | None:
        key = self._key_at(values, position)
        return None if key is None else self._by_key.get(key)

    def unpack_for(self, values: Values, position: int) -> bool:
        """Unpack the record's stream. Returns whether it was packed."""
        key = self._key_at(values, position) if self.streams.packed else None
        return key is not None and self.streams.unpack_one(stream_name(key, self._partition))

    def _key_at(self, values: Values, position: int) -> bytes | None:
        """A field can't name the stream of a record that could not be decoded."""
        is_unread = self._way == BY_FIELD and position in values.refusals
        return None if is_unread else self.key_of(values, position)

    def with_events(self, values: Values, position: int) -> list[Stream]:
        """A label that names no stream goes to the one that has its event, and a ticket to all."""
        self.streams.unpack()
        if self._addresses is None:
            self._in_order = [self._by_key[key] for key in sorted(self._by_key)]
            self._addresses = np.array([one.state.address for one in self._in_order], np.int64)
        items, streams = values.table.items, self._in_order
        if items["entity"].item(position) != NONE:
            return [one for one in streams if len(events_of_ticket(one, values, position)[1])]
        found = first_with_event(self.any_state, self._addresses, items["key"].item(position))
        return [] if found == NONE else [streams[found]]

    def check_key(self, key: bytes | None) -> None:
        """Outputs have to carry it."""
        most = self._settings.limits.text_length
        if key and len(stream_name(key, self._partition)) > most:
            raise too_long("the key", most)

    def check_room(self) -> None:
        """For one more stream."""
        if len(self.streams) >= (most := self._settings.limits.partition_streams):
            problem = (
                "the key would start one stream too many on this partition; where keys are "
                "entities such as customers, set stream_per to partition"
            )
            raise over_limit(problem, "partition_streams", most)

    def add(self, stream: Stream) -> None:
        self.streams[stream.name], self._addresses = stream, None
        if stream.key is not None:
            self._by_key[stream.key] = stream
            if stream.name != stream_name(stream.key, self._partition):
                self.irregular.add(stream.name)

    def remove(self, stream: Stream) -> None:
        del self.streams[stream.name]
        self.irregular.discard(stream.name)
        self._addresses, self._in_order = None, []
        if stream.key is not None:
            del self._by_key[stream.key]

    def touch(self, stream: Stream, values: Values) -> None:
        self.touched[stream] = None
        stream.read_from(values)

    def next_touched(self) -> Stream | None:
        """The one that was touched first, which no longer is."""
        self.clear()
        return self.touched.popitem(last=False)[0] if self.touched else None

    def _adopt(self, key: bytes) -> Stream | None:
        """Format 1 stored only a stream's name, and a command gives no more."""
        stream = self.streams.unpacked.get(stream_name(key, self._partition))
        if stream is None or stream.key is not None:
            return None
        stream.key = key
        self.add(stream)
        return stream


def _key_named(value: object) -> bytes | None:
    return None if (name := name_of(value)) is None else name.encode()
