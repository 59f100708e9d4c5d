"""An event as the additive model and the trees see it: one small number, a bin, for each input.

An input is a column. A number is binned at its quantiles, and a category's bin is its slot.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Columns, Flags, Floats, Ints
from granulo.models.runtime.kernel import entry, inlined, kernel
from granulo.models.state import padded

BINS = 64  # so that a set of them is the bits of one integer
MISSING = BINS - 1
OTHER = BINS - 2  # a category that has no bin
QUANTILE_ROWS = 2048

# The quantiles crowd towards both ends, since a rare class is often in a tail.
_EVEN = np.arange(1, MISSING) / MISSING
QUANTILES = _EVEN * _EVEN * (3 - 2 * _EVEN)


class Binning(NamedTuple):
    place: Ints  # these five by input: a number's position among the numbers, or NONE
    feature: Ints
    is_category: Flags
    is_candidate: Flags
    is_used: Flags  # it has had two bins, and so can tell events apart; or it has earned its place
    edges: Floats  # by number, the highest value of each bin but MISSING

    @classmethod
    def empty(cls) -> "Binning":
        numbers, flags = np.empty(0, np.int64), np.empty(0, np.bool_)
        return cls(numbers, numbers, flags, flags, flags, np.empty((0, MISSING)))

    @property
    def numbers(self) -> Ints:
        """The inputs that are."""
        return np.flatnonzero(~self.is_category)

    def with_columns(self, columns: Columns) -> "Binning":
        is_category = np.append(self.is_category, columns.is_category)
        return Binning(
            np.where(is_category, NONE, np.cumsum(~is_category) - 1),
            np.append(self.feature, columns.feature),
            is_category,
            np.append(self.is_candidate, columns.is_candidate),
            padded(self.is_used, len(is_category)),
            padded(self.edges, int(np.sum(~is_category)), fill=np.inf),
        )

    def move_edges(self, values: Floats) -> Ints:
        """To the quantiles of these rows. Returns, by input, the old bin that each is most like."""
        ordered = values[:: -(-len(values) // QUANTILE_ROWS)].T.copy()
        ordered.sort()  # NaN sorts last
        sources = np.arange(BINS)[None].repeat(len(self.feature), axis=0)
        _move_edges(self.edges, self.numbers, ordered, sources, np.empty(MISSING))
        return sources

    def lower_edges(self, number: int, goes: Flags, values: Floats) -> None:
        """Move these edges of a number to values that stay, so that none of those changes bin."""
        edges = self.edges[number]
        others = np.unique([*values[~np.isnan(values)], *edges[~goes]])
        lowest = np.nextafter(others[0], -np.inf) if others[0] < np.inf else np.inf
        edges[goes] = np.append(lowest, others)[others.searchsorted(edges[goes])]


@entry
def _move_edges(edges: Floats, numbers: Ints, ordered: Floats, sources: Ints, new: Floats) -> None:
    """A number that has no value keeps its edges."""
    for number, input_id in enumerate(numbers):
        count, new[-1] = 0, np.inf
        for value in ordered[number]:
            count += not np.isnan(value)
        for found, share in enumerate(QUANTILES):
            new[found] = ordered[number, int(count * share)] if count else edges[number, found]
        for found in range(MISSING):
            sources[input_id, found] = bin_of(edges[number], new[found])
        for found in range(MISSING):
            edges[number, found] = new[found]


@inlined
def find_bins(binning: Binning, values: Floats, bins: Bytes) -> None:
    for column, value in enumerate(values):
        if binning.is_category[column]:
            bins[column] = MISSING if np.isnan(value) else bin_of_slot(int(value))
        else:
            bins[column] = bin_of(binning.edges[binning.place[column]], value)


@kernel
def bin_of_slot(slot: int) -> int:
    return slot if 0 <= slot < OTHER else OTHER


@kernel
def bin_of(edges: Floats, value: float) -> int:
    below = 0
    for step in (32, 16, 8, 4, 2, 1):
        below += step * (edges[below + step - 1] < value)
    return MISSING if np.isnan(value) else below
