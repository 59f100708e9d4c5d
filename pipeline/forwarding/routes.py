"""Which key a copy gets, and which partitions of the events topic it goes to."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Ints
from granulo.pipeline.decoding.decoder import RecordReader
from granulo.pipeline.decoding.memo import remembered
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.decoding.values import EVENT, LATE_LABEL, Values, name_of
from granulo.pipeline.formats.copies import KEPT_KEY_BYTES
from granulo.pipeline.formats.distinct import distinct
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.kafka.partitioning import HASHES
from granulo.pipeline.settings import ProcessorSettings

FIRST, EVERYWHERE = 0, -1
HASH_BYTES, REMEMBERED_STREAMS = 4, 2**18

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
        self._hash_and_key = remembered(_hash_and_key, REMEMBERED_STREAMS)

    def __call__(self, records: Records, partitions: int) -> Destinations:
        parts = (self._route(values, partitions) for values in self._reader.read(records))
        keys, numbers = zip(*parts, strict=True)
        return np.concatenate(keys).tolist(), np.concatenate(numbers)

    def _route(self, values: Values, partitions: int) -> tuple[NDArray[np.object_], Ints]:
        """Python looks only at each distinct name, and hashes only those that it hasn't met."""
        data, items, found, _ = values.table
        places, is_label = items["stream"], items["kind"] == LATE_LABEL
        is_named = (places != NONE) & (is_label | (items["kind"] == EVENT))
        starts, ends = (np.where(is_named, found[edge][places], 0) for edge in ("start", "end"))
        names, numbers = distinct(data, starts, ends - starts)
        answers = list(map(self._hash_and_key, names))
        keys = np.array([answer[HASH_BYTES:] or None for answer in answers], object)
        hashes = np.array(answers, f"S{HASH_BYTES}").view(">i4").astype(np.int64)
        others = np.where(is_label, EVERYWHERE, FIRST)
        has_key = keys.astype(np.bool_)[numbers]
        return keys[numbers], np.where(has_key, (hashes % partitions)[numbers], others)


def _hash_and_key(packed: bytes) -> bytes:
    """Return a key's hash and then the key, for the MessagePack at `fields.stream`, if any."""
    key = (name_of(unpack(packed) if packed else None) or "").encode()
    return HASHES["murmur2"](key).to_bytes(HASH_BYTES) + key
