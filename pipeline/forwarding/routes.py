"""Which key a copy gets, and which partitions of the events topic it goes to."""

from collections.abc import Callable, Sequence
from typing import Protocol

from granulo.pipeline.decoding.records import RecordDecoder
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.copies import KEPT_KEY_BYTES
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.events import Label
from granulo.pipeline.inputs.records import Copy, InputRecord, SourcePlace
from granulo.pipeline.kafka.partitioning import HASHES
from granulo.pipeline.settings import ProcessorSettings

FIRST = (0,)

Destination = tuple[bytes | None, Sequence[int]]


class Route(Protocol):
    readers: Readers | None  # if it decodes records, and so needs their schemas

    def __call__(
        self, record: InputRecord, is_label: bool, number: int, partitions: int
    ) -> Destination:
        """`number` is of the record's own partition. It must answer the same for a repeat."""


class ByKey:
    """To where a producer would have sent it, under its own key or a given one."""

    readers: Readers | None = None

    def __init__(self, key: bytes | None, hash_of: Callable[[bytes], int]) -> None:
        self._key, self._hash_of = key, hash_of

    def __call__(
        self, record: InputRecord, is_label: bool, number: int, partitions: int
    ) -> Destination:
        key = self._key or record.key
        partition = (self._hash_of(key) if key else number) % partitions
        return key and key[:KEPT_KEY_BYTES], (partition,)


class ToOneStream:
    """On the first partition, so that it stays where it is when the topic grows."""

    readers: Readers | None = None

    def __init__(self, name: str) -> None:
        self._destination = name.encode(), FIRST

    def __call__(
        self, record: InputRecord, is_label: bool, number: int, partitions: int
    ) -> Destination:
        return self._destination


class ByField:
    """By `fields.stream`. A label that names no stream goes everywhere, to look for its event."""

    def __init__(self, settings: ProcessorSettings, readers: Readers) -> None:
        self.readers: Readers | None = readers
        self._decoder = RecordDecoder(settings, readers)

    def __call__(
        self, record: InputRecord, is_label: bool, number: int, partitions: int
    ) -> Destination:
        place = SourcePlace(self._decoder.readers.topic_of(record), 0, 0)  # it chooses the schema
        try:
            item = self._decoder.decode(
                Copy(0, None, record.value, 0, record.headers, place, is_label, None)
            )
        except RefusedError:
            item = None  # the first partition's worker makes the dead letter
        if item is None or item.stream is None:
            return None, range(partitions) if type(item) is Label else FIRST
        key = item.stream.encode()
        return key, (HASHES["murmur2"](key) % partitions,)
