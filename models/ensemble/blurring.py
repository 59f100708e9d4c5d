"""Taking single events' values out of the window, before other streams start from it."""

import numpy as np

from granulo.models.arrays import Bytes, Floats
from granulo.models.ensemble.binning import OTHER, Binning
from granulo.models.ensemble.window import Window, bin_again
from granulo.models.scale import BLUR, blurred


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
