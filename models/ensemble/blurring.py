"""Taking single events and people out of the window, before other streams start from it."""

import numpy as np

from granulo.models.arrays import Bytes, Floats, Ints
from granulo.models.ensemble.binning import OTHER, Binning
from granulo.models.ensemble.window import Window, bin_again
from granulo.models.scale import BLUR, blurred

NEIGHBOURS = 300  # rows on each side of a value, and any more that have their values
LEAST_EXCESS = 3.0  # standard errors of a class's share among those
LEAST_EVIDENCE = 5.0  # a log likelihood ratio
MOST_END_SHARE = 0.2  # of the rows. A commoner value at one end is a floor or a cap, such as 0


def drop_outstanding(window: Window, number: int) -> bool:
    """Drop each value whose labels are unlike its neighbours' on both sides, as a fraudster's are.

    Returns whether there were any.
    """
    by_row = window.values[: window.cursor.rows, number]
    order = by_row.argsort(kind="stable")[: np.sum(~np.isnan(by_row))]
    values, rows = by_row[order], len(order)
    if len(np.unique(values)) <= 2:  # it is a flag
        return False
    base = window.label[order].astype(np.int64) * rows
    by_label = np.sort(base + np.arange(rows))

    def share(start: Ints, end: Ints) -> Floats:
        """Of each row's own class, in a range of rows."""
        count = by_label.searchsorted(base + end) - by_label.searchsorted(base + start)
        return np.asarray(count / np.maximum(end - start, 1))

    start, end = values.searchsorted(values), values.searchsorted(values, "right")
    first = start.take(start - NEIGHBOURS, mode="clip")
    last = end.take(end + NEIGHBOURS, mode="clip")
    own = share(start, end)
    usual = np.maximum(share(first, start), share(end, last)) + 1 / NEIGHBOURS
    evidence = (end - start) * (own * np.log(own / usual) - own + usual)
    is_bound = ((start == 0) | (end == rows)) & (end - start > MOST_END_SHARE * rows)
    is_above = own > usual + LEAST_EXCESS * np.sqrt(usual * abs(1 - usual) / NEIGHBOURS)
    window.drop(goes := np.isin(by_row, values[is_above & (evidence > LEAST_EVIDENCE) & ~is_bound]))
    return bool(goes.any())


def blur(window: Window, binning: Binning, private: list[int]) -> None:
    """Blank these numbers and merge these categories. Any other number becomes its bin's mean."""
    for column in private:
        window.bins[column] = np.maximum(window.bins[column], OTHER)
    for number, column in enumerate(binning.numbers.tolist()):
        values = window.values[: window.cursor.rows, number]
        if column in private:
            values[:] = np.nan
        known = ~np.isnan(values)
        values[known] = _bin_means(values[known], window.bins[column, : len(values)][known])
        levels = np.unique(values[~np.isnan(values)])
        binning.edges[number] = np.inf  # the old ones are events' values too
        binning.edges[number, : len(levels[1:])] = levels[:-1] / 2 + levels[1:] / 2
    binning.is_used[private] = False
    bin_again(window, binning.numbers, binning)


def _bin_means(values: Floats, bins: Bytes) -> Floats:
    """A bin's only value is rounded instead, by too little to pass the next bin's mean."""
    _, first, own, counts = np.unique(bins, True, True, True)
    if len(counts) < 2:
        return np.full(len(values), np.nan)
    offsets = values - values[first][own]
    means = values[first] + np.bincount(own, offsets) / counts
    gaps = np.diff(means, prepend=-np.inf, append=np.inf)
    span = np.minimum(np.ptp(means), np.minimum(gaps[:-1], gaps[1:]) / BLUR)
    return np.where(np.bincount(own, offsets != 0), means, blurred(means, span))[own]
