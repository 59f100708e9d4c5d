"""Which key a copy gets, and which partitions of the events topic it goes to."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

import numpy as np

from granulo.models.arrays import Ints
from granulo.pipeline.decoding.decoder import RecordReader
from granulo.pipeline.decoding.values import EVENT, LATE_LABEL
from granulo.pipeline.formats.copies import KEPT_KEY_BYTES
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.kafka.partitioning import HASHES
from granulo.pipeline.settings import ProcessorSettings

FIRST, EVERYWHERE = 0, -1

Destinations = tuple[Sequence[bytes | None], Ints]  # each record's key, and its partition


class Route(Protocol):
    readers: Readers | None  # if it decodes records, and so needs their schemas

    def __call__(self, records: Records, partitions: int) -> Destinations:
        """The records have their sources. It must answer the same for a repeat."""


class ByKey:
    """To where a producer would have sent it, under its own key or a given one."""

    readers: Readers | None = None

    def __init__(self, key: bytes | None, hash_of: Callable[[bytes], int]) -> None:
        self._key, self._hash_of = key, hash_of

    def __call__(self, records: Records, partitions: int) -> Destinations:
        keys = [self._key] * len(records) if self._key else records.spans("key")
        own = zip(keys, records.table["source"].tolist(), strict=True)
        numbers = [self._hash_of(key) if key else records.sources[source][1] for key, source in own]
        return [key and key[:KEPT_KEY_BYTES] for key in keys], np.array(numbers) % partitions


class ToOneStream:
    """On the first partition, so that it stays where it is when the topic grows."""

    readers: Readers | None = None

    def __init__(self, name: str) -> None:
        self._key = name.encode()

    def __call__(self, records: Records, partitions: int) -> Destinations:
        return [self._key] * len(records), np.full(len(records), FIRST)


class ByField:
    """By `fields.stream`. A label that names no stream goes everywhere, to look for its event.

    A record that is refused goes to the first partition, whose worker makes the dead letter.
    """

    def __init__(self, settings: ProcessorSettings, readers: Readers) -> None:
        self.readers: Readers | None = readers
        self._reader = RecordReader(settings, readers)

    def __call__(self, records: Records, partitions: int) -> Destinations:
        keys, numbers, hash_of = list[bytes | None](), [], HASHES["murmur2"]
        for name, is_label in self._streams(records):
            keys.append(key := name.encode() if name else None)
            numbers.append(hash_of(key) % partitions if key else EVERYWHERE if is_label else FIRST)
        return keys, np.array(numbers)

    def _streams(self, records: Records) -> Iterator[tuple[str | None, bool]]:
        """Give the name of each record's stream, and whether it is a label."""
        for values in self._reader.read(records):
            for position, kind in enumerate(values.table.items["kind"].tolist()):
                name = values.stream(position) if kind in (EVENT, LATE_LABEL) else None
                yield name, kind == LATE_LABEL
