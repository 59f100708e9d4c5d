"""An event as the additive model and the trees see it: one small number, a bin, for each input.

An input is a column. A number is binned at its quantiles, and a category's bin is its slot.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Bytes, Columns, Flags, Floats, Ints
from granulo.models.runtime.kernel import inlined, kernel
from granulo.models.state import padded

BINS = 64  # so that a set of them is the bits of one integer
MISSING = BINS - 1
OTHER = BINS - 2  # a category that has no bin
QUANTILE_ROWS = 2048

# The quantiles crowd towards both ends, since a rare class is often in a tail.
_EVEN = np.arange(1, MISSING) / MISSING
QUANTILES = _EVEN * _EVEN * (3 - 2 * _EVEN)


class Binning(NamedTuple):
    place: Ints  # these four by input: a number's position among the numbers, or NONE
    feature: Ints
    is_category: Flags
    varies: Flags  # it has had two bins, and so can tell events apart
    edges: Floats  # by number, the highest value of each bin but MISSING

    @classmethod
    def empty(cls) -> "Binning":
        numbers, flags = np.empty(0, np.int64), np.empty(0, np.bool_)
        return cls(numbers, numbers, flags, flags, np.empty((0, MISSING)))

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
            padded(self.varies, len(is_category)),
            padded(self.edges, int(np.sum(~is_category)), fill=np.inf),
        )

    def move_edges(self, values: Floats) -> Ints:
        """To the quantiles of these rows. Returns, by input, the old bin that each is most like."""
        ordered = np.sort(values[:: -(-len(values) // QUANTILE_ROWS)].T)  # NaN sorts last
        counts = (~np.isnan(ordered)).sum(axis=1, keepdims=True)
        edges = np.full_like(self.edges, np.inf)
        edges[:, :-1] = np.take_along_axis(ordered, (counts * QUANTILES).astype(np.int64), axis=1)
        edges = np.where(counts > 0, edges, self.edges)
        sources = np.arange(BINS)[None].repeat(len(self.feature), axis=0)
        sources[self.numbers, :MISSING] = (self.edges[:, None, :] < edges[:, :, None]).sum(axis=2)
        self.edges[:] = edges
        return sources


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
