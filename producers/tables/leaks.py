"""Whether one column alone gives the label away, as one that was filled in afterwards does."""

import logging
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

import numpy as np
import pyarrow

from granulo.pipeline.errors import listed
from granulo.producers.tables import values
from granulo.producers.tables.columns import FEATURE_ROLES, FEW_VALUES, Column, Role

log = logging.getLogger(__name__)

LEAST_ROWS, ENOUGH_ROWS = 50, 1_000
LEAST_GROUP = 5  # rows; fewer could share a class by chance
MOST_ERRORS = 0.05  # as a share of those that always guessing the commonest class makes
USUAL_SHARE = 0.3  # a value with more of the rows is a default, and no entity


class LeakCheck:
    """It holds labelled rows until they have enough classes to tell, as a sorted file's may not."""

    def __init__(self, columns: list[Column], label: Column) -> None:
        self._label, self._labels = label, list[str]()
        self._counts = Counter[str]()
        roles = *FEATURE_ROLES, Role.TIME
        self._values: dict[Column, list[Hashable]] = {c: [] for c in columns if c.role in roles}

    def add(self, cells: list[pyarrow.Array]) -> bool:
        """Take a sample of these rows, and return whether that was of use."""
        is_full = len(self._labels) >= ENOUGH_ROWS
        if not self._values or (is_full and self._is_telling):
            return False
        commonest = [name for name, _ in self._counts.most_common(1)]
        names, codes = values.distinct(cells[self._label.position])
        is_class = np.array([not self._label.is_missing(name) for name in names], np.bool_)
        is_other = is_class & np.array([name not in commonest for name in names], np.bool_)
        rows, others = np.flatnonzero(is_class[codes]), np.flatnonzero(is_other[codes])
        if not is_full:
            others = others[:0]
        elif not len(others):
            return False
        rows = np.union1d(
            *(own[:: max(len(own) - 1, 0) // ENOUGH_ROWS + 1] for own in (rows, others))
        )
        self._labels += [names[code] for code in codes[rows]]
        self._counts = Counter(self._labels)
        for column, found in self._values.items():
            sample = values.as_cells(values.taken(cells[column.position], rows))
            found += map({cell: _as_value(column, cell) for cell in set(sample)}.get, sample)
        return True

    @property
    def _is_telling(self) -> bool:
        rows = len(self._labels)
        return rows >= LEAST_ROWS and rows - max(self._counts.values()) >= 2 * LEAST_GROUP

    def judge(self) -> None:
        labels = self._labels
        leaks = [c.name for c, found in self._values.items() if gives_label(found, labels)]
        if leaks:
            log.warning(
                "In a sample of %s labelled rows, %s the label away. If that is known only "
                "afterwards, the scores are too good: leave it out with --ignore.",
                f"{len(labels):,}",
                f"each of {listed(leaks)} gives"
                if leaks[1:]
                else f"column {leaks[0]!r} alone gives",
            )
        if leaks or self._is_telling:
            self._values.clear()


def gives_label(found: Sequence[Hashable], labels: Sequence[Hashable]) -> bool:
    """A missing value is None, and tells as much as any other."""
    counts = Counter(labels)
    baseline_errors, classes = len(labels) - max(counts.values(), default=0), len(counts)
    if len(labels) < LEAST_ROWS or baseline_errors < LEAST_GROUP:
        return False
    if _errors_by_value(found, labels, classes) <= MOST_ERRORS * baseline_errors:
        return True
    return baseline_errors >= 2 * LEAST_GROUP and _has_a_range_for_each(found, labels, classes)


def _as_value(column: Column, cell: str) -> Hashable:
    """Of a time, only whether there is one can be a leak."""
    if column.is_missing(cell):
        return None
    if column.role == Role.NUMBER:
        return values.read_number(column, cell)
    return column.role == Role.TIME or cell


def _errors_by_value(found: Sequence[Hashable], labels: Sequence[Hashable], classes: int) -> int:
    """Count those of giving each value its commonest class. Rare values count as one.

    So do an entity's: a few stolen cards have all of a day's fraud, and are no leak.
    """
    sizes = Counter(found)
    least = USUAL_SHARE * len(found) if len(sizes) > FEW_VALUES + 2 * classes else LEAST_GROUP
    groups = [
        value if sizes[value] >= (least if value else LEAST_GROUP) else ... for value in found
    ]
    pairs = Counter(zip(groups, labels, strict=True)).most_common()
    right = {group: count for (group, _), count in reversed(pairs)}
    return len(labels) - sum(right.values())


def _has_a_range_for_each(
    found: Sequence[Hashable], labels: Sequence[Hashable], classes: int
) -> bool:
    pairs = {(v, label) for v, label in zip(found, labels, strict=True) if type(v) is float}
    if None in found or not LEAST_GROUP * classes <= len(pairs) == len(set(found)):
        return False
    runs = [len(list(run)) for _, run in groupby(label for _, label in sorted(pairs))]
    return len(runs) == classes and sum(runs) - max(runs) >= LEAST_GROUP
