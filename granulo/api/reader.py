"""From Python's dicts and tables to the values that a stream takes."""

from collections.abc import Collection, Iterator
from typing import Any

import msgspec

from granulo.api.values import Features, as_event, time_in
from granulo.api.warning import warn
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.decoding.values import Values
from granulo.pipeline.formats.documents import Documents
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.meanings import DATE_ORDERS
from granulo.pipeline.inputs.time_columns import time_parts
from granulo.pipeline.scoring.problems import renamings
from granulo.pipeline.stream import Stream
from granulo.producers.source import TableReading

BLOCK_BYTES = 2**18  # of dicts, which then stay in the CPU's cache
SAMPLE_DICTS = 1_000  # from which their time is chosen


class Event(msgspec.Struct, eq=False):
    """It holds one dict of features, in Granulo's own form."""

    document: dict[str, Any]  # it may share the caller's dict, so read it only during a call
    packed: bytes
    values: Values


def _with_parts(time: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys([time, *time_parts(time, ())]))


class InputReader:
    """It holds which of a stream's columns is the time, and which are left out.

    It also holds the latest event, since one is often predicted and then learned.
    """

    def __init__(self, stream: Stream, reading: dict[str, Any]) -> None:
        """A saved file has no `reading`, but only the time's name and form."""
        self._stream, self._decoder = stream, Decoder(stream.settings)
        self.decode = self._decoder.of_packed
        self._latest: Event | None = None
        self._renamed: set[str] = set()  # features that there has been a warning of
        if (time := stream.schema.time_name) is not None and not reading:
            form = stream.time_form if stream.time_form in DATE_ORDERS else "unknown"
            reading = {"time": time, "time_form": form, "skipped": _with_parts(time)}
        self._keep(TableReading(**reading))

    def one(self, x: Features) -> Event:
        packed = pack(document := as_event(x, self.reading))
        if (event := self._latest) is None or event.packed != packed:
            if not document["features"].keys() <= self._stream.fields.rows.keys():
                self._check_names(document["features"])
            self._latest = event = Event(document, packed, self.decode([packed]))
        event.document = document
        return event

    def labelled(self, event: Event, name: Any) -> Values:
        """The stream reads only a label's code, unless that starts a class."""
        if name not in self._stream.classes:
            return self.decode([pack(event.document | {"label": name})])
        event.values.table.items["code"][0] = code_of(name)
        return event.values

    def note_time(self, event: dict[str, Any]) -> None:
        """The first time that the stream takes in is found by its name from then on."""
        if (name := event.get("time_name")) and (reading := self.reading).time is None:
            self._keep(reading._replace(time=name, skipped=(*reading.skipped, *_with_parts(name))))

    def blocks(
        self, table: Any, labels: list[Any] | None, names: dict[str, Any] | None = None
    ) -> Iterator[Values]:
        """Give a table's rows, and add its features to the keys of `names`."""
        # pyarrow is slow to import.
        from granulo.api.tables import as_bags, packed_table, positional_rows

        stream = self._stream
        table = as_bags(table, stream.settings.limits.features)
        packed = packed_table(table, self.reading, stream.schema.types, stream.settings.features)
        rows = [] if packed else positional_rows(table)
        length = packed.length if packed else len(rows)
        if labels is not None and length != len(labels):
            raise ValueError(f"there are {length} rows, but {len(labels)} labels")
        if packed is None:
            if names is None and self.reading.time is None and time_in(rows[:1]):
                self.note_time({"time_name": time_in(rows[:SAMPLE_DICTS])})
            yield from map(self.decode, self._packed_dicts(rows, labels, names))
            return
        self._check_names(packed.names)
        if names is None:
            self._keep(packed.reading)
        elif length:
            names |= dict.fromkeys(packed.names)
        for records in packed.records(labels):
            yield self._decoder.decode(records, Documents.of_packed(records))

    def _check_names(self, given: Collection[str]) -> None:
        found = renamings(self._stream.schema, self._stream.models.alarms.monitor, given)
        for name in sorted(found.keys() - self._renamed):
            self._renamed.add(name)
            warn(found[name])

    def _keep(self, reading: TableReading) -> None:
        self.reading, stream = reading, self._stream
        stream.schema.time_name = reading.time
        if stream.time_form == "unknown" and reading.time_form in DATE_ORDERS:
            stream.time_form = reading.time_form

    def _packed_dicts(
        self, rows: list[Features], labels: list[Any] | None, names: dict[str, Any] | None
    ) -> Iterator[list[bytes]]:
        """The rows before a bad one are given first."""
        block, size = list[bytes](), 0
        for number, x in enumerate(rows):
            try:
                event = as_event(x, self.reading)
                if labels:
                    event["label"] = labels[number]
                block.append(packed := pack(event))
            except (ValueError, TypeError) as error:
                yield from [block] if block else []
                kind = TypeError if isinstance(error, TypeError) else ValueError
                raise kind(f"row {number}: {error}") from None
            if not number:
                self._check_names(event["features"])
            if names is None:
                self.note_time(event)
            else:
                names |= event["features"]
            if (size := size + len(packed)) > BLOCK_BYTES or number + 1 == len(rows):
                yield block
                block, size = [], 0
