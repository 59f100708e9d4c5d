"""What every source of events looks like."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

Event = dict[str, Any]


class SourceError(Exception):
    """A source can't be read or sent. The message gives the cause and the mend."""


class Row(NamedTuple):
    line: int  # in a file; otherwise the event's number
    event: Event | bytes  # bytes go to the processor as they are

    @property
    def value(self) -> bytes:
        return self.event if isinstance(self.event, bytes) else orjson.dumps(self.event)


class Damaged(NamedTuple):
    """A row that could not be made into an event."""

    line: int
    reason: str


Rows = Iterator[Row | Damaged]


@dataclass(frozen=True)
class Source:
    name: str
    rows: Rows  # can be read once
    reading: str  # one line on how it is read
    length: int | None = None
    features: tuple[str, ...] = ()  # in the source's own order, where it has one


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. A column is a name, or a number from 1."""

    label: str | None = None
    ignore: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    header: bool | None = None
    decimal: Literal["point", "comma"] | None = None
