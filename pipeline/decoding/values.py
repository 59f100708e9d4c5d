"""A batch of records as one table of values, whatever format they came in."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes
from granulo.models.arrays import Records as Rows
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.decoding.memo import Memo
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.decoding.places import FEATURE, LABEL_PATHS
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.inputs.meanings import as_name
from granulo.pipeline.inputs.records import Records

EventId = str | int
SKIPPED, EVENT, LATE_LABEL, REFUSED = range(4)
VALUE = np.dtype(
    [
        ("name", "<i8"),  # its path's code
        ("low", "<f8"),  # these two are of a number or a pair
        ("high", "<f8"),
        ("start", "<i4"),  # these two are of its MessagePack
        ("end", "<i4"),
        ("cut", "<i4"),  # the bytes after those that were over the limit, and now mean nothing
        ("role", "i1"),
        ("kind", "i1"),
    ],
    align=True,
)
PARTS = "id", "label", "stream", "ts", "incumbent"  # in the order of their roles
ITEM = np.dtype(
    [
        ("key", "<i8"),  # its id's hash, or 0
        ("code", "<i8"),  # its label's, or 0
        ("sent_at", "<i8"),
        *((name, "<i4") for name in ("start", "end")),  # of its document
        *((name, "<i4") for name in ("first", "last")),  # of its values
        *((part, "<i4") for part in PARTS),  # each one's position among the values, or NONE
        ("entity", "<i4"),  # the same, for the one that a ticket names in place of an id
        ("next", "<i4"),  # the next record that its stream took
        ("kind", "i1"),
        ("form", "i1"),
        ("is_update", "?"),
        ("problem", "i1"),
    ],
    align=True,
)


class Label(NamedTuple):
    id: EventId | None
    label: str
    entity: Any = None  # these two are of a ticket
    ts: Any = None


class Lookups(NamedTuple):
    """Kernels need these to make sense of a value."""

    readings: Memo
    hash: int  # these two are the addresses of the functions for ids and for text
    words: int
    scratch: Bytes


class Table(NamedTuple):
    """A table is what kernels read of a batch: its documents' bytes, and where each value lies."""

    data: Bytes
    items: Rows  # one for each record
    values: Rows
    lookups: Pinned[Lookups]


class Values(NamedTuple):
    """It holds a batch's table, and all that Python needs for the rare record that it looks at."""

    records: Records
    table: Table
    names: dict[int, str]  # by code
    refusals: dict[int, RefusedError]  # by position
    always: str | None  # the class of every record from a topic of labels

    def value(self, position: int) -> Any:
        data, _, values, _ = self.table
        return unpack(data.data[values["start"].item(position) : values["end"].item(position)])

    def part(self, position: int, part: str) -> Any:
        """Return one of a record's `PARTS`, or None."""
        found = self.table.items[part].item(position)
        return None if found == NONE else self.value(found)

    def label(self, position: int) -> str | None:
        item = self.table.items[position]
        if self.always and item["form"] == LABEL_PATHS:
            return self.always
        return as_name(self.part(position, "label")) if item["code"] else None

    def stream(self, position: int) -> str | None:
        """Return the name that a record has at `fields.stream`."""
        return name_of(self.part(position, "stream"))

    def is_event(self, position: int) -> bool:
        return bool(self.table.items["kind"].item(position) == EVENT)

    def positions(self, position: int) -> range:
        """Return those of a record's values."""
        items = self.table.items
        return range(items["first"].item(position), items["last"].item(position))

    def features(self, position: int) -> Iterator[tuple[str, int]]:
        """Give the name of each of a record's features, and its position among the values."""
        places = self.positions(position)
        own = self.table.values[places.start : places.stop]
        for at, name, role in zip(places, own["name"].tolist(), own["role"].tolist(), strict=True):
            if role == FEATURE:
                yield self.names[name], at

    def feature(self, position: int, name: str) -> Any:
        return next((self.value(at) for own, at in self.features(position) if own == name), None)

    def document(self, position: int) -> dict[str, Any]:
        """Return a record in Granulo's own form, with the name of any stream."""
        parts = {part: self.part(position, part) for part in (*PARTS, "entity")}
        parts |= {"label": self.label(position), "stream": self.stream(position)}
        if self.is_event(position):
            parts["features"] = {name: self.value(at) for name, at in self.features(position)}
        return {name: part for name, part in parts.items() if part is not None}


_NO_TABLE = Table(np.empty(0, np.uint8), np.empty(0, ITEM), np.empty(0, VALUE), Pinned[Any](()))
NO_VALUES = Values(Records.joined([]), _NO_TABLE, {}, {}, None)


def name_of(value: Any) -> str | None:
    """NaN is how data frames say that there is none."""
    return None if value is None or value != value else as_name(value) or None
