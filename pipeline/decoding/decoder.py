"""From documents to a table of values that are within the limits."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from granulo.models.arrays import NONE, Flags
from granulo.models.arrays import Records as Rows
from granulo.models.runtime.kernel import as_record
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.decoding import flattening, places
from granulo.pipeline.decoding.flattening import FRAME, NO_ROOM, SEEN, Rules, Walker, flatten
from granulo.pipeline.decoding.memo import Memo
from granulo.pipeline.decoding.places import Places
from granulo.pipeline.decoding.readings import READING, code_of, read_packed
from granulo.pipeline.decoding.values import ITEM, PARTS, REFUSED, VALUE, Lookups, Table, Values
from granulo.pipeline.decoding.words import MOST_BYTES, shortened, spaced_words
from granulo.pipeline.errors import Cause, RefusedError, over_limit, quoted, too_long
from granulo.pipeline.formats.documents import DocumentReader, Documents, label_paths
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.formats.schema import WHOLE_NUMBERS, pack
from granulo.pipeline.inputs.records import Record, Records, stream_name
from granulo.pipeline.settings import ProcessorSettings

BYTE = np.dtype(np.uint8)
USUAL_VALUE_BYTES = 6  # with its name; most take more


def _unset(count: int, kind: np.dtype[Any]) -> Rows:
    """`np.empty` would first look at each of its fields."""
    return np.ndarray(count, kind, np.empty(count * kind.itemsize, BYTE))


@lru_cache(maxsize=16)
def _blank(count: int) -> tuple[Records, Flags]:
    return Records.packed(b"", np.zeros(count, np.int64), None), np.zeros(count, np.bool_)


class Decoder:
    """A decoder turns documents into `Values`. One thread may use it at a time.

    It holds the paths and the values that it has met, only to be quicker.
    """

    def __init__(self, settings: ProcessorSettings) -> None:
        self._settings, limits = settings, settings.limits
        self._always = settings.label_fields.always
        self._form = places.EVENT_PATHS if settings.paths else places.OWN_FORM
        always = code_of(self._always) if self._always else 0
        entity = settings.label_fields.entity
        is_stream = bool(entity) and entity == label_paths(settings).stream
        self._rules = as_record(Rules(limits.features, limits.text_length, always, is_stream))
        readings, scratch = Memo.of(read_packed, READING), np.empty(MOST_BYTES + 8, np.uint8)
        self._lookups = Pinned(Lookups(readings, id(xxh3_64_digest), id(spaced_words), scratch))
        self._forget_places()

    def decode(
        self, records: Records, documents: Documents, is_own_form: bool | None = None
    ) -> Values:
        """Decode as many records as there are documents, and mark those that are refused.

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
            table = Table(data, items, _unset(room + 1, VALUE), self._lookups)
            problems = flatten(self._walker, table, records.table, starts, ends, updates, form)
            if problems != NO_ROOM:
                break
            room *= USUAL_VALUE_BYTES
        if problems:  # long values are cut in place
            table = table._replace(data=data.copy())
        values = Values(records, table, self._places.names, dict(refusals), self._always)
        for position in np.flatnonzero(items["problem"]).tolist() if problems else ():
            try:
                self._check(values, position)
            except RefusedError as refusal:
                values.refusals[position] = refusal.copy()
        if values.refusals:
            items["kind"][list(values.refusals)] = REFUSED
        return values

    def of_own_form(self, documents: list[dict[str, Any]], record: Record) -> Values:
        """Decode documents that Granulo has made, which stand in that record's place."""
        own = (replace(record, value=pack(one), is_label=False) for one in documents)
        records = Records.of(own, is_packed=True)
        return self.decode(records, Documents.of_packed(records))

    def of_packed(self, packed: list[bytes], is_own_form: bool = True) -> Values:
        """Decode documents that were in no record: those of a request, or of a call from Python."""
        records, is_update = _blank(len(packed))
        return self.decode(records, Documents.joined(packed, is_update, {}), is_own_form)

    def _forget_places(self) -> None:
        self._places, most = Places(self._settings), self._settings.limits.features + len(PARTS) + 1
        work = np.zeros(flattening.MOST_DEPTH + 1, FRAME), np.zeros(2 << most.bit_length(), SEEN)
        self._walker = Pinned(Walker(self._rules, self._places.memo, *work))

    def _check(self, values: Values, position: int) -> None:
        item, limits = values.table.items[position], self._settings.limits
        if (problem := item["problem"]) > flattening.INCOMPLETE:
            culprit = values.table.values[item["last"] - 1]
            raise self._refusal(problem, values.names[culprit["name"]])
        # Outputs have to carry the key.
        key = values.records.record(position).key
        if key and len(stream_name(key, 0)) > limits.text_length:
            raise too_long("the key", limits.text_length)
        for _, at in values.features(position):
            self._cut(values, at)
        self._check_length("id", event_id := values.part(position, "id"))
        is_whole = type(event_id) is int and event_id in WHOLE_NUMBERS
        if not (is_whole or type(event_id) in (str, type(None))):
            raise RefusedError(Cause.BAD_FIELD, "id must be text or a whole number within 64 bits")
        for what in ("label", "stream", "entity"):
            self._check_length(what, name := values.part(position, what))
            if type(name) in (list, dict) or name in (math.inf, -math.inf):
                raise RefusedError(Cause.BAD_FIELD, f"{what} must be text, a number or a boolean")
        if problem == flattening.INCOMPLETE:
            raise RefusedError(Cause.BAD_FIELD, self._why_incomplete(item))

    def _cut(self, values: Values, at: int) -> None:
        own, most = values.table.values[at], self._settings.limits.text_length
        if own["end"] - own["start"] > most:
            value = values.value(at)
            if (short := shortened(value, most)) is not value:
                end = own["start"] + len(raw := pack(short))
                values.table.data.data[own["start"] : end] = raw
                own["cut"], own["end"] = own["end"] - end, end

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
        entity = self._settings.label_fields.entity
        if item["form"] != places.LABEL_PATHS:
            ticket = ", or both entity and label" if entity else ""
            return f"features is missing, and a late label needs both id and label{ticket}"
        part = "label" if item["key"] or item["entity"] != NONE else "entity" if entity else "id"
        path = getattr(label_paths(self._settings), part, entity)
        return f"the record has nothing at {path!r}; check label_fields.{part}"


class RecordReader:
    """It turns records into `Values`, for those who read them outside a processor."""

    def __init__(self, settings: ProcessorSettings, readers: Readers | None) -> None:
        self._documents, self._decoder = DocumentReader(settings, readers), Decoder(settings)
        self.readers = self._documents.readers

    def read(self, records: Records) -> Iterator[Values]:
        """Give them all, in as many parts as it takes. Their schemas must have been fetched."""
        while len(records):
            yield (values := self._decoder.decode(records, self._documents.read(records)))
            records = records[len(values.table.items) :]
