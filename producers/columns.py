"""A table's column, and what its first rows hold."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, partial

from granulo.pipeline.inputs.meanings import NEVER_NAMES, parse_time, time_form
from granulo.producers.cells import DATE_OR_TIME, Amount, as_amount, is_missing
from granulo.producers.source import SourceError

TimeReader = Callable[[str], float | None]

FEW_VALUES = 20  # as classes and most categories have
STRAY_SHARE = 0.05  # of a numeric column's cells, that can be text and count as damage


class Role(Enum):
    NUMBER = auto()
    CATEGORY = auto()
    TEXT = auto()  # as a format declares it; it turns out a category, a time or a row id
    UNSEEN = auto()  # a feature with no value in the first rows
    LABEL = auto()
    INCUMBENT = auto()
    ROW_ID = auto()
    TIME = auto()  # the event's
    OTHER_TIME = auto()
    IGNORED = auto()


FEATURE_ROLES = (Role.NUMBER, Role.CATEGORY, Role.UNSEEN)


@dataclass
class Column:
    position: int  # from 0
    name: str  # no other column's
    heading: str
    cells: list[str]  # of the first rows
    role: Role | None = None
    is_missing: Callable[[str], bool] = is_missing
    is_verbatim: bool = False  # it is known to be text, so NA is a name
    decimal: str = "point"

    def keep_as_text(self, role: Role) -> None:
        """Call this before looking at the sample."""
        self.role, self.is_missing, self.is_verbatim = role, NEVER_NAMES.__contains__, True

    @cached_property
    def sample(self) -> list[str]:
        """The cells that aren't missing."""
        missing = set(filter(self.is_missing, set(self.cells)))
        return [cell for cell in self.cells if cell not in missing]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(self.sample)

    @cached_property
    def numbers(self) -> dict[str, Amount]:
        """By cell. A word is a unit if nearly all have it, and they are more than a few sizes."""
        amounts = {cell: amount for cell in self.counts if (amount := as_amount(cell))}
        unit = _commonest_unit(amounts)
        with_unit = [cell for cell, amount in amounts.items() if amount.unit == unit]
        is_measured = len(with_unit) > FEW_VALUES or any("." in cell for cell in with_unit)
        is_usual = sum(map(self.counts.__getitem__, with_unit)) >= (1 - STRAY_SHARE) * len(
            self.sample
        )
        word = unit if is_measured and is_usual else None
        return {cell: a for cell, a in amounts.items() if a.is_number or a.unit == word}

    @cached_property
    def unit(self) -> str:
        return _commonest_unit(self.numbers)

    @cached_property
    def read_time(self) -> TimeReader | None:
        form = time_form(self.sample)
        return parse_time if form == "unknown" else form and partial(parse_time, form=form)

    @property
    def is_numeric(self) -> bool:
        return self.is_mostly(self.numbers.__contains__)

    @property
    def has_dates(self) -> bool:
        return self.is_mostly(DATE_OR_TIME.fullmatch)

    def is_mostly(self, test: Callable[[str], object]) -> bool:
        return 2 * sum(n for cell, n in self.counts.items() if test(cell)) > len(self.sample)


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
