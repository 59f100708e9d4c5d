"""A journal's entries: the records that a stream has taken, and what other streams had a say in.

An entry is a head and the record's document, with the values that the settings ignore left out.
"""

import struct
import sys
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from granulo.models.arrays import NONE, Bytes
from granulo.models.arrays import Records as Rows
from granulo.models.runtime.buffers import copy_bytes
from granulo.models.runtime.kernel import brief_entry
from granulo.pipeline import barrier
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.packed import NIL
from granulo.pipeline.decoding.places import IGNORED, LABEL_PATHS
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.documents import Documents
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.quota import Charge, Quota
from granulo.pipeline.storage.envelope import FORMAT_VERSION, UnreadableStateError, reading_contents
from granulo.pipeline.storage.journal import Tail
from granulo.pipeline.storage.migrations.journal_from_2 import entries_from_2
from granulo.pipeline.stream import Stream

HEAD = struct.Struct("<qIi")  # a record's timestamp, its document's size, and the bits below
HEADS = np.dtype([("timestamp", "<i8"), ("size", "<u4"), ("kind", "<i4")])
HEAD_BYTES = HEAD.size
IS_LABEL, IS_UPDATE = 1, 2  # from a topic of labels, and from a change record
# These have no record. In place of a timestamp, the first has a horizon and the last a size.
IS_GRANT, IS_SHED, IS_ROOM = 4, 8, 16
SHED = HEAD.pack(0, 0, IS_SHED)  # some waiting events had to make room
Entry = tuple[int, int, bytes]


def grant(horizon: int, entity_room: int) -> bytes:
    return HEAD.pack(horizon, 0, IS_GRANT) + HEAD.pack(entity_room, 0, IS_ROOM)


def of_taken(stream: Stream) -> bytes:
    """Of the records that lead on from its `intake.first`."""
    if (first := int(stream.intake.first)) == NONE:
        return b""
    data, items, values, _ = stream.values.table
    out = np.empty(len(data) + HEAD_BYTES * len(items), np.uint8)
    return out[: _write(out, np.empty(1, HEADS), data, items, values, first)].tobytes()


@brief_entry
def _write(out: Bytes, head: Rows, data: Bytes, items: Rows, values: Rows, position: int) -> int:
    at = 0
    while position != NONE:
        item, start = items[position], at + HEAD_BYTES
        at, done = start, np.int64(item.start)
        for value in values[item.first : item.last]:
            if value.role == IGNORED:
                at, done = copy_bytes(out, at, data, done, value.start + 1), np.int64(value.end)
                out[at - 1] = NIL
            elif value.cut:
                at, done = (
                    copy_bytes(out, at, data, done, value.end),
                    np.int64(value.end + value.cut),
                )
        at = copy_bytes(out, at, data, done, item.end)
        head[0].timestamp, head[0].size = item.sent_at, at - start
        head[0].kind = IS_LABEL * (item.form == LABEL_PATHS) | IS_UPDATE * item.is_update
        copy_bytes(out, start - HEAD_BYTES, head, 0, HEAD_BYTES)
        position = item.next
    return at


class _AsItWas(Quota):
    """Whatever is in the journal was given room."""

    def __init__(self) -> None:
        super().__init__(sys.maxsize)
        self.granted = dict.fromkeys((IS_GRANT, IS_ROOM, IS_SHED), 0)

    def has_room_for_history(self, stream: str, charge: Charge, allowance: tuple[int, int]) -> bool:
        return allowance[0] <= self.granted[IS_GRANT] and allowance[1] <= self.granted[IS_ROOM]


def replay(stream: Stream, tail: Tail) -> None:
    """Apply the entries again. Their outputs have been published, and are dropped."""
    own, stream.quota = stream.quota, (quota := _AsItWas())
    stream.key, is_old = tail.key, tail.version < FORMAT_VERSION
    decoder = Decoder(stream.settings)
    stream.update_charge()
    with reading_contents():
        entries = _split(entries_from_2(tail.entries) if is_old else tail.entries)
        for kind, run in groupby(entries, lambda entry: entry[1] & (IS_GRANT | IS_SHED | IS_ROOM)):
            if not kind:
                _apply(stream, decoder, list(run), is_own_form=is_old)
            for amount, *_ in run if kind else ():
                quota.granted[kind] = max(quota.granted[kind], amount)
                if kind == IS_SHED and stream.waiting:
                    barrier.shed_waiting(stream)
    stream.quota = own


def _split(entries: bytes) -> Iterator[Entry]:
    at = 0
    while at < len(entries):
        timestamp, size, kind = HEAD.unpack_from(entries, at)
        at += HEAD_BYTES + size
        yield timestamp, kind, entries[at - size : at]


def _apply(stream: Stream, decoder: Decoder, entries: list[Entry], is_own_form: bool) -> None:
    own = (Record(0, None, document, timestamp) for timestamp, _, document in entries)
    records, kinds = Records.of(own, is_packed=True), np.array([entry[1] for entry in entries])
    records.table["is_label"] = kinds & IS_LABEL
    documents = Documents.of_packed(records)._replace(is_update=kinds & IS_UPDATE > 0)
    try:
        barrier.take(stream, decoder.decode(records, documents, is_own_form), 0, len(entries))
    except RefusedError as refusal:
        raise UnreadableStateError(f"its journal has a record that is refused: {refusal}") from None
    stream.finish_batch()
