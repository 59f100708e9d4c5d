"""From a batch of records, in any format, to one MessagePack map for each."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Bytes, Flags, Ints
from granulo.pipeline.errors import Cause, RefusedError, quoted, too_many_bytes
from granulo.pipeline.formats.changes import INSERTS, MARKS, UPDATE, Unwrapper
from granulo.pipeline.formats.framing import SCHEMA_HEADERS
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.formats.schema import (
    CONTENT_ERRORS,
    Document,
    name_fields,
    pack,
    plain_objects,
)
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.settings import Fields, ProcessorSettings

# At a time, since ten bytes of Avro or Protobuf can take 200 kB, or milliseconds to refuse.
MOST_BYTES, MOST_REFUSALS = 2**23, 256


class Documents(NamedTuple):
    """What records say, without the wrappers that connectors put around it.

    A span is empty where a record has nothing to say: it is dropped, refused or a deletion.
    """

    data: Bytes
    starts: Ints
    ends: Ints
    is_update: Flags  # of a row, which can only bring its label
    refusals: dict[int, RefusedError]  # by position

    @classmethod
    def joined(
        cls, packed: list[bytes], is_update: Flags, refusals: dict[int, RefusedError]
    ) -> "Documents":
        edges = np.array([0, *accumulate(map(len, packed))], np.int64)
        data = np.frombuffer(bytearray().join(packed), np.uint8)
        return cls(data, edges[:-1], edges[1:], is_update, refusals)

    @classmethod
    def of_packed(cls, records: Records) -> "Documents":
        starts = records.table["value"].copy()
        ends, is_update = starts + records.table["whole_size"], np.zeros(len(starts), np.bool_)
        return cls(records.data, starts, ends, is_update, {})


def label_paths(settings: ProcessorSettings) -> Fields:
    """Say where the parts are in a record of a labels topic."""
    fields, own = settings.paths or Fields(), settings.label_fields
    paths = {
        part: getattr(own, part) or getattr(fields, part) for part in ("id", "label", "stream")
    }
    return Fields(features=[], **paths)


class DocumentReader:
    def __init__(self, settings: ProcessorSettings, readers: Readers | None = None) -> None:
        self.readers = readers or Readers(settings)
        self._most_bytes = settings.limits.record_bytes
        self._is_debezium, self._has_paths = settings.format == "debezium", bool(settings.paths)
        self._unwrappers = [  # for events, and for labels
            Unwrapper({f.id, f.label, *f.features}, name_fields(f), self._is_debezium)
            for f in (settings.paths or settings.fields or Fields(), label_paths(settings))
        ]

    def read(self, records: Records, is_dropped: Flags | None = None) -> Documents:
        """Read the first records, at least one, and as many more as there is room for."""
        if records.is_packed:
            return Documents.of_packed(records)
        table, count, view = records.table, len(records.table), records.data.data
        most, readers, is_update = self._most_bytes, self.readers, np.zeros(count, np.bool_)
        headers, sizes = records.headers_named(SCHEMA_HEADERS), table["whole_size"].tolist()
        skips = (bytes(count) if is_dropped is None else is_dropped.tobytes()) + b"\1"
        starts = table["value"].tolist()
        may_be_plain = all(readers.may_be_json) and not headers and max(sizes or [0]) <= most
        packed: list[bytes] = []
        refusals: dict[int, RefusedError] = {}
        topics, size, was_plain = None, 0, True
        while (at := len(packed)) < count and size <= MOST_BYTES and len(refusals) < MOST_REFUSALS:
            if was_plain and may_be_plain:
                run = (view[starts[n] : starts[n] + sizes[n]] for n in range(at, skips.find(1, at)))
                packed += plain_objects(run, MARKS)
                if (at := len(packed)) == count:
                    break
            if topics is None:  # plain JSON needs neither
                topics, kinds = readers.topics_of(records), table["is_label"].tolist()
            document, was_plain = b"", False
            try:
                if not (skips[at] or (self._is_debezium and not sizes[at])):  # or it is a tombstone
                    if sizes[at] > most:
                        raise too_many_bytes(sizes[at], most)
                    if not sizes[at] and table["value_size"][at] < 0:
                        raise RefusedError(Cause.MALFORMED, "the record has no value")
                    value = view[starts[at] : starts[at] + sizes[at]].tobytes()
                    found = readers.read(value, topics[at], kinds[at], headers.get(at, ()))
                    if isinstance(found, bytes):
                        document = found
                    elif self._is_bare(found, kinds[at]):
                        document, was_plain = pack(found), value.startswith(b"{")
                    else:
                        operation, row = self._unwrap(found, kinds[at])
                        document = pack(row) if operation in (None, UPDATE, *INSERTS) else b""
                        is_update[at] = operation == UPDATE
            except RefusedError as refusal:
                refusals[at] = RefusedError(refusal.cause, str(refusal))  # without its frames
            except CONTENT_ERRORS as error:  # which would come again at every start
                problem = f"the record can't be read: {quoted(error)}"
                refusals[at] = RefusedError(Cause.MALFORMED, problem)
            packed.append(document)
            size += len(document)
        return Documents.joined(packed, is_update[: len(packed)], refusals)

    def _is_bare(self, document: Document, is_label: bool) -> bool:
        is_own_form = not (is_label or self._has_paths) and "features" in document
        return is_own_form or document.keys().isdisjoint(MARKS)

    def _unwrap(self, document: Document, is_label: bool) -> tuple[str | None, Document]:
        unwrapper = self._unwrappers[is_label]
        if is_label or self._has_paths:
            return unwrapper.unwrap(document)
        return None, unwrapper.payload_of(document) or {}
