"""From a batch of records, in any format, to one MessagePack map for each."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Bytes, Flags, Ints
from granulo.pipeline.errors import Cause, RefusedError, quoted, too_many_bytes
from granulo.pipeline.formats.changes import INSERTS, MARKS, UPDATE, Unwrapper
from granulo.pipeline.formats.framing import SCHEMA_HEADERS
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.formats.schema import CONTENT_ERRORS, Document, json_object, name_fields, pack
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.settings import Fields, ProcessorSettings

# At a time, since ten bytes of Avro or Protobuf can take 200 kB, or milliseconds to refuse.
MOST_BYTES, MOST_REFUSALS = 2**23, 256
JSON_START = ord("{")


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
        table, is_update = records.table, np.zeros(len(records), np.bool_)
        data, bounds, refusals = bytearray(), [0], {}
        view, most, readers = records.data.data, self._most_bytes, self.readers
        headers, topics = records.headers_named(SCHEMA_HEADERS), readers.topics_of(records)
        may_be_json = (False, False) if headers else readers.may_be_json
        is_own_form = not self._has_paths, False  # of events, and of labels
        skips = bytes(len(table)) if is_dropped is None else is_dropped.tobytes()
        columns = (table[name].tolist() for name in ("value", "whole_size", "is_label"))
        for at, (start, size, is_label, is_skipped) in enumerate(zip(*columns, skips, strict=True)):
            try:
                found: Document | bytes
                if is_skipped or (not size and self._is_debezium):  # a tombstone
                    found = b""
                elif size > most:
                    raise too_many_bytes(size, most)
                elif size and may_be_json[is_label] and view[start] == JSON_START:
                    found = json_object(view[start : start + size])
                elif size or table["value_size"][at] == 0:
                    value = view[start : start + size].tobytes()
                    found = readers.read(value, topics[at], is_label, headers.get(at, ()))
                else:
                    raise RefusedError(Cause.MALFORMED, "the record has no value")
                if isinstance(found, bytes):
                    data += found
                elif (is_own_form[is_label] and "features" in found) or found.keys().isdisjoint(
                    MARKS
                ):
                    data += pack(found)
                else:
                    operation, row = self._unwrap(found, is_label)
                    data += pack(row) if operation in (None, UPDATE, *INSERTS) else b""
                    is_update[at] = operation == UPDATE
            except RefusedError as refusal:
                refusals[at] = RefusedError(refusal.cause, str(refusal))  # without its frames
            except CONTENT_ERRORS as error:  # which would come again at every start
                problem = f"the record can't be read: {quoted(error)}"
                refusals[at] = RefusedError(Cause.MALFORMED, problem)
            bounds.append(size := len(data))
            if size > MOST_BYTES or (refusals and len(refusals) == MOST_REFUSALS):
                break
        edges, is_update = np.array(bounds), is_update[: len(bounds) - 1]
        return Documents(np.frombuffer(data, np.uint8), edges[:-1], edges[1:], is_update, refusals)

    def _unwrap(self, document: Document, is_label: bool) -> tuple[str | None, Document]:
        unwrapper = self._unwrappers[is_label]
        if is_label or self._has_paths:
            return unwrapper.unwrap(document)
        return None, unwrapper.payload_of(document) or {}
