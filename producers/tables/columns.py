"""A table's column, and what its first rows hold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from granulo.pipeline.inputs import meanings
from granulo.pipeline.inputs.time_columns import are_versions, time_form
from granulo.producers.source import SourceError
from granulo.producers.tables.cells import Amount, as_amount, is_missing

FEW_VALUES = 20  # as classes and most categories have
STRAY_SHARE = 0.05  # of a numeric column's cells, that can be text and count as damage


class Role(Enum):
    NUMBER = auto()
    CATEGORY = auto()
    TEXT = auto()  # as a format declares it; it turns out a category, a time or a row id
    PROSE = auto()  # free text, which the stream judges
    NESTED = auto()  # lists of tags, or dicts
    UNSEEN = auto()  # a feature with no value in the first rows
    LABEL = auto()
    INCUMBENT = auto()
    STREAM = auto()
    ROW_ID = auto()
    TIME = auto()  # the event's
    TIME_OF_DAY = auto()  # the event's, where TIME has only its date
    OTHER_TIME = auto()
    IGNORED = auto()


FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY, Role.PROSE, Role.NESTED, Role.UNSEEN)


@dataclass(eq=False)
class Column:
    """It holds a column's first cells, and its role once that has been decided."""

    position: int  # from 0
    name: str  # no other column's
    heading: str
    cells: list[str]  # of the first rows
    role: Role | None = None
    is_missing: Callable[[str], bool] = is_missing
    is_verbatim: bool = False  # it is known to be text, so NA is a name
    is_forced: bool = False  # the user has named it as a category
    is_id: bool = False  # it gives the events their ids
    decimal: str = "point"

    def keep_as_text(self, role: Role) -> None:
        """Call this before looking at the sample."""
        self.role, self.is_verbatim = role, True
        self.is_missing = lambda cell: cell.lower() in meanings.NEVER_NAMES

    @cached_property
    def sample(self) -> list[str]:
        """These are the cells that aren't missing."""
        missing = set(filter(self.is_missing, set(self.cells)))
        return [cell for cell in self.cells if cell not in missing]

    @cached_property
    def filled(self) -> list[str]:
        """These are the cells that aren't missing even if it holds numbers."""
        gaps = {c for c in self.counts if not c[-1:].isdecimal() and meanings.is_no_number(c)}
        return [cell for cell in self.sample if cell not in gaps]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.sample)

    @cached_property
    def numbers(self) -> dict[str, Amount]:
        """These are by cell. A word is a unit if nearly all have it, in more than a few sizes."""
        amounts = {cell: amount for cell in self.counts if (amount := as_amount(cell))}
        unit = _commonest_unit(amounts)
        with_unit = [cell for cell, amount in amounts.items() if amount.unit == unit]
        is_measured = len(with_unit) > FEW_VALUES or any("." in cell for cell in with_unit)
        is_usual = sum(self.counts[c] for c in with_unit) >= (1 - STRAY_SHARE) * len(self.filled)
        word = unit if is_measured and is_usual else None
        return {cell: a for cell, a in amounts.items() if a.is_number or a.unit == word}

    @cached_property
    def unit(self) -> str:
        return _commonest_unit(self.numbers)

    @cached_property
    def time_form(self) -> meanings.TimeForm | None:
        return time_form(self.filled)

    @cached_property
    def times(self) -> list[float | None]:
        read = {
            cell: meanings.parse_time(cell, self.time_form or "unknown") for cell in self.counts
        }
        return list(map(read.get, self.cells))

    @property
    def may_be_ids(self) -> bool:
        return all(meanings.may_be_id(self.name, cell) for cell in self.counts)

    @property
    def identifies_rows(self) -> bool:
        return self.name.lower() == "id" and len(self.counts) == len(self.sample)

    @property
    def is_numeric(self) -> bool:
        return self.is_mostly(self.numbers.__contains__)

    @cached_property
    def has_dates(self) -> bool:
        is_dated = self.is_mostly(meanings.looks_like_time)
        return is_dated and not are_versions(self.name, self.sample)

    def is_mostly(self, test: Callable[[str], object]) -> bool:
        passed = failed = 0
        for cell, count in self.counts.items():
            passed, failed = (passed + count, failed) if test(cell) else (passed, failed + count)
            if 2 * max(passed, failed) > len(self.sample):
                break
        return passed > failed


def _commonest_unit(amounts: dict[str, Amount]) -> str:
    units = Counter(amount.unit for amount in amounts.values() if amount.unit)
    return max(units, key=units.__getitem__, default="")


def find_column(columns: list[Column], reference: str) -> Column:
    matches = (
        [column for column in columns if column.name == reference]
        or [column for column in columns if column.name.lower() == reference.lower()]
        or [column for column in columns if str(column.position + 1) == reference]
    )
    if len(matches) != 1:
        names = ", ".join(column.name for column in columns[:30])
        raise SourceError(
            f"{reference!r} is not one column; give a number from 1 to {len(columns)}, "
            f"or a name: {names}{', …' if len(columns) > 30 else ''}"
        )
    return matches[0]
