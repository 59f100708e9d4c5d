"""What every source of events looks like."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from granulo.pipeline.errors import listed
from granulo.pipeline.inputs.meanings import TimeForm

if TYPE_CHECKING:  # importing them would double the time that `granulo --help` takes
    from granulo.pipeline.settings import FeatureType, Fields, ProcessorSettings
    from granulo.producers.blocks import Block

DateOrder = Literal["day", "month", "year"]
DecimalMark = Literal["point", "comma"]
Quotes = Literal["doubled", "backslash"]


class SourceError(Exception):
    """A source can't be read or sent. The message gives the cause and the fix."""


@contextmanager
def errors_in(place: str) -> Iterator[None]:
    """Put a file's or a setting's name before the message of any SourceError."""
    try:
        yield
    except SourceError as error:
        raise SourceError(f"{place}: {error}") from error


def unreadable(error: Exception, kind: str = "", unit: str = "", done: int = 0) -> SourceError:
    """Explain a library's error, which came after that many lines, rows or records."""
    how, place = kind and f" as {kind}", f" after {unit} {done}" if done else ""
    return SourceError(f"it can't be read{how}{place}: {getattr(error, 'strerror', None) or error}")


class Damaged(NamedTuple):
    """It stands for a row that could not be made into an event."""

    line: int
    reason: str


class TableReading(NamedTuple):
    """It holds what was made of a table's columns, so that its model can read later ones alike."""

    time: str | None = None  # a column's name, or two as in date+time
    time_form: TimeForm = "unknown"
    skipped: tuple[str, ...] = ()  # all that are no features, the time among them
    numbers: Mapping[str, tuple[str, str]] = {}  # the decimal mark and the unit of each


class StoredColumns(NamedTuple):
    """It holds what a model has stored of its features, which wins over any guess."""

    types: Mapping[str, "FeatureType"] = {}
    time: str | None = None


class LabelColumns(NamedTuple):
    """It says where a table of labels has each of their parts."""

    needed: dict[str, str]
    optional: dict[str, str]


@dataclass
class LabelNotes:
    """It holds what a replay has found out about a file of labels so far."""

    name: str
    labels: int = 0  # that have been sent
    delays: list[float] = field(default_factory=list)  # seconds, from each event to its first label


@dataclass(frozen=True)
class Source:
    """It holds the rows of a file, a topic or a generator, and what is known of them."""

    name: str
    blocks: Iterator["Block"]  # can be read once, and none is empty
    reading: str  # one line on how it is read
    length: int | None = None
    features: tuple[str, ...] = ()  # in the source's own order, where it has one
    is_verbatim: bool = False  # its records pass as they are, in whatever shape
    numbered_by: str = "Line"  # what a row's number is, in a message
    # Where it is known to drift, in order: the first event, and for how many more that goes on.
    changes: Callable[[], Iterable[tuple[int, float]]] = tuple
    table: TableReading = field(default_factory=TableReading)
    categories: tuple[str, ...] = ()  # the columns that the user named as such
    label_column: int | None = None  # its position
    id_column: str | None = None
    label_file: LabelNotes | None = None
    is_newest_first: bool = False

    @property
    def is_unlabelled(self) -> bool:
        """It is a table with no label, neither in a column nor in a file."""
        return bool(self.features) and self.label_column is None and not self.label_file


@dataclass(frozen=True)
class TableOptions:
    """It says how to read a table. A column is a name, or a number from 1."""

    label: str | None = None
    time: str | None = None
    incumbent: str | None = None
    incumbent_class: str | None = field(default=None, compare=False)  # whose probability that is
    ignore: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    no_label: bool = False
    header: bool | None = None
    decimal: DecimalMark | None = None
    # These two also hold for a file of labels, so either file may be JSON.
    date_order: DateOrder | None = field(default=None, compare=False)
    quotes: Quotes | None = field(default=None, compare=False)
    # From settings, which hold for any source. So they don't count as options that were given.
    feature_types: Mapping[str, "FeatureType"] = field(default_factory=dict, compare=False)
    fields: "Fields | None" = field(default=None, compare=False)
    has_label_file: bool = field(default=False, compare=False)
    label_columns: LabelColumns | None = field(default=None, compare=False)  # if it is that file
    expects_labels: bool = field(default=False, compare=False)  # for the rows that have none
    name_fields: frozenset[str] = field(default=frozenset({"id", "label"}), compare=False)
    # By the source's name, of the model that its stream starts from.
    stored: Callable[[str], StoredColumns] = field(default=lambda _: StoredColumns(), compare=False)

    def __post_init__(self) -> None:
        for name, kind in ("date_order", DateOrder), ("decimal", DecimalMark), ("quotes", Quotes):
            if (given := getattr(self, name)) not in (None, *get_args(kind)):
                raise ValueError(
                    f"{name} must be one of {listed(get_args(kind))}, and not {given!r}"
                )

    @property
    def least_columns(self) -> int:
        return 1 if self.no_label or self.label_columns else 2

    def under(self, settings: "ProcessorSettings") -> "TableOptions":
        """With what the settings say of the columns."""
        from granulo.pipeline.formats.schema import name_fields

        return replace(
            self,
            incumbent_class=settings.incumbent_class,
            fields=settings.paths,
            feature_types=settings.feature_types,
            name_fields=name_fields(settings.fields),
            expects_labels=bool(
                self.has_label_file or settings.labels.wait or settings.labels.settle_silence
            ),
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
