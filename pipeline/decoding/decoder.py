"""From documents to a table of values that are within the limits."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from granulo.models.arrays import Flags
from granulo.models.arrays import Records as Rows
from granulo.models.runtime.kernel import as_record
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.decoding import flattening, places
from granulo.pipeline.decoding.flattening import FRAME, NO_ROOM, SEEN, Rules, Walker, flatten
from granulo.pipeline.decoding.memo import Memo
from granulo.pipeline.decoding.places import Places
from granulo.pipeline.decoding.readings import READING, code_of, read_packed, scalar_of
from granulo.pipeline.decoding.values import (
    ITEM,
    PARTS,
    REFUSED,
    VALUE,
    EventId,
    Readers,
    Table,
    Values,
)
from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted, too_long
from granulo.pipeline.formats.documents import Documents, label_paths
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.records import Record, Records, stream_name
from granulo.pipeline.settings import ProcessorSettings

WHOLE_IDS = range(-(2**63), 2**64)
BYTE = np.dtype(np.uint8)
USUAL_VALUE_BYTES = 6  # with its name; most take more


def key_of(event_id: EventId) -> int:
    """What an event is found by."""
    return xxh3_64_intdigest(f"{event_id}".encode()) >> 1


def _unset(count: int, kind: np.dtype[Any]) -> Rows:
    """`np.empty` would first look at each of its fields."""
    return np.ndarray(count, kind, np.empty(count * kind.itemsize, BYTE))


@lru_cache(maxsize=16)
def _blank(count: int) -> tuple[Records, Flags]:
    return Records.packed(b"", np.zeros(count, np.int64), None), np.zeros(count, np.bool_)


class Decoder:
    """It remembers what it has met, only to be quicker. One thread may use it at a time."""

    def __init__(self, settings: ProcessorSettings) -> None:
        self._settings, limits = settings, settings.limits
        self._always = settings.label_fields.always
        self._form = places.EVENT_PATHS if settings.paths else places.OWN_FORM
        always = code_of(self._always) if self._always else 0
        self._rules = as_record(Rules(limits.features, limits.text_length, always))
        readings, scratch = Memo.of(read_packed, READING), np.empty(32, np.uint8)
        self._readers = Pinned(Readers(readings, id(xxh3_64_digest), scratch))
        self._forget_places()

    def decode(
        self, records: Records, documents: Documents, is_own_form: bool | None = None
    ) -> Values:
        """Of as many records as there are documents. Those that are refused are marked.

        By default, packed records are in Granulo's own form, whatever the settings say.
        """
        if self._places.is_full:
            self._forget_places()
        data, starts, ends, updates, refusals = documents
        count, size = len(starts), len(data)
        items = _unset(count, ITEM)
        room = count + (size if count < 2 else int((ends - starts).sum())) // USUAL_VALUE_BYTES
        is_own_form = records.is_packed if is_own_form is None else is_own_form
        form = places.OWN_FORM if is_own_form else self._form
        while True:
            table = Table(data, items, _unset(room + 1, VALUE), self._readers)
            problems = flatten(self._walker, table, records.table, starts, ends, updates, form)
            if problems != NO_ROOM:
                break
            room *= USUAL_VALUE_BYTES
        values = Values(records, table, self._places.names, dict(refusals), self._always)
        for position in np.flatnonzero(items["problem"]).tolist() if problems else ():
            try:
                self._check(values, position)
            except RefusedError as refusal:
                values.refusals[position] = refusal
        if values.refusals:
            items["kind"][list(values.refusals)] = REFUSED
        return values

    def of_own_form(self, documents: list[dict[str, Any]], record: Record) -> Values:
        """Documents that Granulo has made, which stand in that record's place."""
        own = (replace(record, value=pack(one), is_label=False) for one in documents)
        records = Records.of(own, is_packed=True)
        return self.decode(records, Documents.of_packed(records))

    def of_packed(self, packed: list[bytes], is_own_form: bool = True) -> Values:
        """Documents that were in no record: those of a request, or of a call from Python."""
        records, is_update = _blank(len(packed))
        return self.decode(records, Documents.joined(packed, is_update, {}), is_own_form)

    def _forget_places(self) -> None:
        self._places, most = Places(self._settings), self._settings.limits.features + len(PARTS)
        work = np.zeros(flattening.MOST_DEPTH + 1, FRAME), np.zeros(2 << most.bit_length(), SEEN)
        self._walker = Pinned(Walker(self._rules, self._places.memo, *work))

    def _check(self, values: Values, position: int) -> None:
        item, limits = values.table.items[position], self._settings.limits
        if (problem := item["problem"]) > flattening.INCOMPLETE:
            raise self._refusal(
                problem, values.names[values.table.values["name"][item["last"] - 1]]
            )
        # Outputs have to carry the key.
        key = values.records.record(position).key
        if key and len(stream_name(key, 0)) > limits.text_length:
            raise too_long("the key", limits.text_length)
        for name, at in values.features(position) if values.is_event(position) else ():
            self._check_length(f"feature {quoted(name)}", scalar_of(values.value(at)))
        self._check_length("id", event_id := values.part(position, "id"))
        if not (
            type(event_id) in (str, type(None)) or (type(event_id) is int and event_id in WHOLE_IDS)
        ):
            raise RefusedError(Cause.BAD_FIELD, "id must be text or a whole number within 64 bits")
        for what in ("label", "stream"):
            self._check_length(what, name := values.part(position, what))
            if type(name) in (list, dict) or name in (math.inf, -math.inf):
                raise RefusedError(Cause.BAD_FIELD, f"{what} must be text, a number or a boolean")
        if problem == flattening.INCOMPLETE:
            raise RefusedError(Cause.BAD_FIELD, self._why_incomplete(item))

    def _check_length(self, what: str, value: Any) -> None:
        if type(value) is str and len(value) > (most := self._settings.limits.text_length):
            raise too_long(what, most)

    def _refusal(self, problem: int, path: str) -> RefusedError:
        limits = self._settings.limits
        if problem == flattening.TOO_MANY:
            return over_limit("the record has too many features", "features", limits.features)
        if problem == flattening.LONG_NAME:
            return too_long(f"the name of feature {quoted(path)}", limits.text_length)
        if problem == flattening.REPEATED:
            return RefusedError(Cause.BAD_FIELD, f"two fields have the path {quoted(path)}")
        return RefusedError(Cause.BAD_FIELD, "features must be an object or a list")

    def _why_incomplete(self, item: np.void) -> str:
        if item["form"] != places.LABEL_PATHS:
            return "features is missing, and a late label needs both id and label"
        part = "label" if item["key"] else "id"
        path = getattr(label_paths(self._settings), part)
        return f"the record has nothing at {path!r}; check label_fields.{part}"
