"""Sliding windows over each entity's past, as a feature store computes them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from granulo.models.arrays import Floats, Ints
from granulo.pipeline.inputs.spans import parse_span


@dataclass(frozen=True)
class Windows:
    """It holds a table whose oldest row is first, and the entity of each row.

    A method gives a value for each row, from only what was known when that row came. A span is
    such as "7d", and None is all the past.
    """

    table: pd.DataFrame
    seconds: Ints
    delay: float  # of the labels, in seconds
    owners: Ints  # the entity that each row adds to
    askers: Ints  # and the one that it is told about

    @classmethod
    def of(cls, table: pd.DataFrame, delay: str) -> Self:
        """Take the whole stream as one entity."""
        seconds = table.time.to_numpy("datetime64[s]").astype(np.int64)
        return cls(table, seconds, parse_span(delay).length, 0 * seconds, 0 * seconds)

    def by(self, *names: str) -> Self:
        groups = self.table.groupby([*names] or (0 * self.seconds), dropna=False).ngroup()
        return self.across(groups, groups)

    def across(self, owners: pd.Series, askers: pd.Series) -> Self:
        codes, _ = pd.concat([owners, askers]).factorize()
        return replace(self, owners=codes[: len(owners)], askers=codes[len(owners) :])

    @property
    def known(self) -> Ints:
        """How many labels have come."""
        return self._rows_older_than(self.delay)

    def total(self, values: Any, span: str | None = None) -> Floats:
        """It includes the row itself."""
        return self._between(values, self._rows_older_than(_length(span)), self._rows() + 1)

    def count(self, span: str | None = None) -> Floats:
        return self.total(1, span)

    def count_before(self) -> Floats:
        return self._between(1, 0 * self._rows(), self._rows())

    def mean(self, values: Any, span: str | None = None) -> Floats:
        return self.total(values, span) / self.count(span)

    def earlier(self, values: Any, events: int) -> Floats:
        return np.array(self._grouped(values).shift(events))

    def gap(self) -> Floats:
        return self.seconds - self.earlier(self.seconds, 1)

    def age(self) -> Floats:
        return np.array(self.seconds - self._grouped(self.seconds).cummin())

    def labels(self, span: str | None = None) -> Floats:
        """How many have come within the span."""
        return self._of_labelled(1, span)

    def positives(self, span: str | None = None) -> Floats:
        return self._of_labelled(self.table.label, span)

    def label_rate(self, span: str | None = None, prior: float = 0) -> Floats:
        """The stream's own rate counts as `prior` more labels."""
        overall = self.by().positives() / np.maximum(self.known, 1)
        weight = np.maximum(self.labels(span) + prior, 1e-9)
        return np.array((self.positives(span) + prior * overall) / weight)

    def latest_labels(self, count: int) -> Floats:
        """The mean of that many."""
        means = self._grouped(self.table.label).rolling(count, min_periods=1).mean()
        return self._as_of(means.droplevel(0).sort_index(), self.known)

    def _of_labelled(self, values: Any, span: str | None) -> Floats:
        return self._between(values, self._rows_older_than(self.delay + _length(span)), self.known)

    def _between(self, values: Any, starts: Ints, ends: Ints) -> Floats:
        totals = self._grouped(values).cumsum()
        before, after = (np.nan_to_num(self._as_of(totals, rows)) for rows in (starts, ends))
        return np.array(after - before)

    def _as_of(self, values: pd.Series, ends: Ints) -> Floats:
        """The value in the entity's last row before each end."""
        asked = pd.DataFrame({"entity": self.askers, "row": ends})
        past = pd.DataFrame({"entity": self.owners, "row": self._rows() + 1, "value": values})
        return np.array(pd.merge_asof(asked, past, on="row", by="entity").value)

    def _grouped(self, values: Any) -> Any:
        return pd.Series(values, self.table.index).astype(float).groupby(self.owners)

    def _rows(self) -> Ints:
        return np.arange(len(self.seconds))

    def _rows_older_than(self, seconds: float) -> Ints:
        return self.seconds.searchsorted(self.seconds - seconds)


def _length(span: str | None) -> float:
    return parse_span(span).length if span else np.inf
