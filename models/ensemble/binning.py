"""An event as the additive model and the trees see it: one small number, a bin, for each input.

A number is an input, binned at its quantiles. So are all the columns of one feature's categories.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Bytes, Columns, Flags, Floats, Ints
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
    input: Ints  # by column
    place: Ints  # by column: a category's bin, or a number's position among the numbers
    feature: Ints  # by input
    is_category: Flags  # by input
    varies: Flags  # by input: it has had two bins, and so can tell events apart
    edges: Floats  # by number, the highest value of each bin but MISSING

    @classmethod
    def empty(cls) -> "Binning":
        numbers, flags = np.empty(0, np.int64), np.empty(0, np.bool_)
        return cls(numbers, numbers, numbers, flags, flags, np.empty((0, MISSING)))

    @property
    def numbers(self) -> Ints:
        """The inputs that are."""
        return np.flatnonzero(~self.is_category)

    def with_columns(self, columns: Columns) -> "Binning":
        """A column that passes to another category keeps its input and its bin."""
        inputs, places, features, is_category = (array.tolist() for array in self[:4])
        categorical = {features[i]: i for i in np.flatnonzero(self.is_category).tolist()}
        sizes, numbers = np.bincount(self.input, minlength=len(features)).tolist(), len(self.edges)
        new = zip(*(array.tolist() for array in columns[:3]), strict=True)
        for _, is_indicator, feature in sorted(c for c in new if c[0] >= len(self.input)):
            input_id = (
                categorical.setdefault(feature, len(features)) if is_indicator else len(features)
            )
            if input_id == len(features):
                features.append(feature)
                is_category.append(is_indicator)
                sizes.append(0)
            inputs.append(input_id)
            places.append(min(sizes[input_id], OTHER) if is_indicator else numbers)
            sizes[input_id] += 1
            numbers += not is_indicator
        return Binning(
            np.array(inputs, np.int64),
            np.array(places, np.int64),
            np.array(features, np.int64),
            np.array(is_category, np.bool_),
            padded(self.varies, len(features)),
            padded(self.edges, numbers, fill=np.inf),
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
    bins[:] = MISSING
    for column, value in enumerate(values):
        input_id, place = binning.input[column], binning.place[column]
        if not binning.is_category[input_id]:
            bins[input_id] = bin_of(binning.edges[place], value)
        elif value == 1:
            bins[input_id] = place
        elif value == 0 and bins[input_id] == MISSING:
            bins[input_id] = OTHER


@kernel
def bin_of(edges: Floats, value: float) -> int:
    below = 0
    for step in (32, 16, 8, 4, 2, 1):
        below += step * (edges[below + step - 1] < value)
    return MISSING if np.isnan(value) else below
