"""What every source of events looks like."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import structs

from granulo.pipeline.inputs.events import Event, Label, to_json

if TYPE_CHECKING:  # importing these would double the time that `granulo --help` takes
    from granulo.pipeline.inputs.records import Record
    from granulo.pipeline.inputs.wire import Headers
    from granulo.pipeline.settings import FeatureType, ProcessorSettings


class SourceError(Exception):
    """A source can't be read or sent. The message gives the cause and the fix."""


class Origin(NamedTuple):
    """Of a row that was read from a topic."""

    partition: int
    key: bytes | None
    timestamp: int  # in milliseconds
    headers: "Headers"
    copied: "Record | None" = (
        None  # as the worker would get it, if it is from a source or a labels topic
    )


class Row(NamedTuple):
    line: int  # in a file; a topic's offset; otherwise the event's number
    event: Event | Label | bytes  # bytes are JSON, for the processor to decode
    origin: Origin | None = None
    hidden_label: str | None = None
    is_added: bool = False  # a delayed label, which the source had no row for

    def record(self, offset: int, plain_key: bytes) -> "Record":
        from granulo.pipeline.inputs.records import Record

        if self.origin is None:
            return Record(offset, plain_key, self.event)
        _, key, timestamp, headers, copied = self.origin
        if copied:
            return structs.replace(copied, offset=offset, value=self.event)
        return Record(offset, key, self.event, timestamp, headers)

    @property
    def value(self) -> bytes:
        """As on a topic."""
        return self.event if isinstance(self.event, bytes) else to_json(self.event)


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
    is_verbatim: bool = False  # its records pass as they are, in whatever shape
    numbered_by: str = "Line"  # what a row's number is, in a message
    changes: Callable[[], Iterable[int]] = tuple  # events at which it is known to drift, in order


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. A column is a name, or a number from 1."""

    label: str | None = None
    time: str | None = None
    incumbent: str | None = None
    incumbent_class: str | None = None  # whose probability that column holds
    ignore: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    header: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    # From settings, which hold for any source. So they don't count as options that were given.
    feature_types: Mapping[str, "FeatureType"] = field(default_factory=dict, compare=False)
    expects_labels: bool = field(default=False, compare=False)  # for the rows that have none
    name_fields: frozenset[str] = field(default=frozenset({"id", "label"}), compare=False)

    def under(self, settings: "ProcessorSettings") -> "TableOptions":
        """With what the settings say of the columns."""
        from granulo.pipeline.formats.schema import name_fields

        return replace(
            self,
            incumbent_class=settings.incumbent_class if self.incumbent else None,
            feature_types=settings.features,
            name_fields=name_fields(settings.fields),
            expects_labels=bool(settings.labels.wait or settings.labels.default),
        )


@dataclass(frozen=True)
class Disturbances:
    inject: tuple[str, ...] = ()
    plant_outliers: float = 0
    label_noise: float = 0
    hide_labels: float = 0
    only_labels: tuple[str, ...] = ()
    delay_labels: int | str | None = None
    seed: int = 0

    def __bool__(self) -> bool:
        return replace(self, seed=0) != Disturbances()
