"""From a batch of records, in any format, to one MessagePack map for each."""

from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Bytes, Flags, Ints
from granulo.models.runtime.buffers import ask, copy_bytes
from granulo.models.runtime.kernel import brief_entry, checked
from granulo.models.runtime.pinning import Pinned, pinned_at
from granulo.models.state import padded
from granulo.pipeline.errors import Cause, RefusedError, quoted, too_many_bytes
from granulo.pipeline.formats.avro_kernel import NO_PLAN, Plan, transcode
from granulo.pipeline.formats.changes import INSERTS, MARKS, UPDATE, Unwrapper
from granulo.pipeline.formats.framing import SCHEMA_HEADERS
from granulo.pipeline.formats.readers import AS_JSON, IN_PYTHON, Readers
from granulo.pipeline.formats.schema import (
    CONTENT_ERRORS,
    Document,
    name_fields,
    pack,
    packed_if_plain,
)
from granulo.pipeline.inputs.records import Records, Table
from granulo.pipeline.settings import Fields, ProcessorSettings

# At a time, since ten bytes of Avro or Protobuf can take 200 kB, or milliseconds to refuse. The
# later stages also find a smaller part in the CPU's cache.
MOST_BYTES, MOST_REFUSALS = 2**21, 256
MOST_GROWTH = 3  # from JSON to MessagePack, where "0.5," takes nine bytes
COLUMNS = "value", "whole_size", "is_label"
_PACK_PLAIN = partial(packed_if_plain, MARKS)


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
    paths["ts"] = own.ts or fields.ts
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
        table, count, most = records.table, len(records.table), self._most_bytes
        headers = records.headers_named(SCHEMA_HEADERS)
        text = int(table["value_size"].sum()) + count  # a null's size is -1
        out = np.empty(MOST_GROWTH * min(text, MOST_BYTES), np.uint8)
        edges, is_update = np.zeros(count + 1, np.int64), np.zeros(count, np.bool_)
        is_dropped = is_update.copy() if is_dropped is None else is_dropped
        refusals: dict[int, RefusedError] = {}
        ways, reached = self.readers.ways(records), np.zeros(1, np.int64)
        if headers:
            ways[list(headers)] = IN_PYTHON
        given = records.data, table, is_dropped, ways, NO_PLAN, id(_PACK_PLAIN), most
        at, size, topics, is_plain = 0, 0, None, True
        while at < count and size <= MOST_BYTES and len(refusals) < MOST_REFUSALS:
            if is_plain:
                reached[0] = at
                with suppress(RefusedError, *CONTENT_ERRORS):  # it comes again below, with words
                    _pack_plain(*given, out, edges, reached)
                size = edges.item(at := reached.item())
                if at == count or size > MOST_BYTES:
                    break
            if topics is None:  # plain records need none of these
                topics, skips = self.readers.topics_of(records), is_dropped.tobytes()
                starts, sizes, kinds = (table[part].tolist() for part in COLUMNS)
                view, room, ends = records.data.data, out.data, edges[1:].data
            start, length, is_label = starts[at], sizes[at], kinds[at]
            document, is_plain = b"", False
            try:
                if not (skips[at] or (self._is_debezium and not length)):  # or it is a tombstone
                    if length > most:
                        raise too_many_bytes(length, most)
                    if not length and table["value_size"][at] < 0:
                        raise RefusedError(Cause.MALFORMED, "the record has no value")
                    value = view[start : start + length].tobytes()
                    found = self.readers.read(value, topics[at], is_label, headers.get(at, ()))
                    if isinstance(found, bytes):
                        document, is_plain = found, not headers
                    elif self._is_bare(found, is_label):
                        document, is_plain = pack(found), not headers and value.startswith(b"{")
                    else:
                        operation, row = self._unwrap(found, is_label)
                        document = pack(row) if operation in (None, UPDATE, *INSERTS) else b""
                        is_update[at] = operation == UPDATE
            except RefusedError as refusal:
                refusals[at] = refusal.copy()
            except CONTENT_ERRORS as error:  # which would come again at every start
                problem = f"the record can't be read: {quoted(error)}"
                refusals[at] = RefusedError(Cause.MALFORMED, problem)
            if (end := size + len(document)) > len(room):
                room = (out := padded(out, 2 * end)).data
            room[size:end] = document
            ends[at], at, size = end, at + 1, end
        return Documents(out[:size], edges[:at], edges[1 : at + 1], is_update[:at], refusals)

    def _is_bare(self, document: Document, is_label: bool) -> bool:
        is_own_form = not (is_label or self._has_paths) and "features" in document
        return is_own_form or document.keys().isdisjoint(MARKS)

    def _unwrap(self, document: Document, is_label: bool) -> tuple[str | None, Document]:
        unwrapper = self._unwrappers[is_label]
        if is_label or self._has_paths:
            return unwrapper.unwrap(document)
        return None, unwrapper.payload_of(document) or {}


@brief_entry
def _pack_plain(
    data: Bytes,
    table: Table,
    skips: Flags,
    ways: Ints,
    like: Pinned[Plan],
    pack: int,
    most: int,
    out: Bytes,
    edges: Ints,
    reached: Ints,
) -> None:
    """Pack records for as long as they are plain JSON or Avro.

    `reached` holds the position of the next, so that a damaged one may raise.
    """
    for at in range(reached[0], len(table)):
        row, room, way, size = table[at], out[edges[at] :], ways[at, 0], 0
        if edges[at] > MOST_BYTES:
            return
        if not skips[at]:
            if way == IN_PYTHON or not 0 < row.whole_size <= min(most, row.value_size):
                return
            value = data[row.value + ways[at, 1] : row.value + row.value_size]
            if way != AS_JSON:
                size = _pack_avro(pinned_at(way, like).value, value, room)
            elif row.value_size <= len(room) // MOST_GROWTH:
                size = ask(pack, data, row.value, row.value + row.value_size, room)
            if not size:
                return
        edges[at + 1], reached[0] = edges[at] + size, at + 1


@checked
def _pack_avro(plan: Plan, value: Bytes, room: Bytes) -> int:
    """Return the size of its MessagePack, or 0 if something is wrong or there is no room."""
    after, end = transcode(plan, value, 0)
    if after != len(value) or end - plan.start > len(room):
        return 0
    return int(copy_bytes(room, 0, plan.out, plan.start, end))
