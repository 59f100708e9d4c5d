"""Whether several methods differ over several data sets."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from granulo.models.arrays import Floats

LEVEL = 0.05
TIE_DECIMALS = 10  # equal accuracies can differ by rounding once they are averaged


class Friedman(NamedTuple):
    mean_ranks: Floats  # 1 is best
    chi_squared: float  # eq. 35
    iman_davenport: float  # eq. 36
    critical_value: float
    p_value: float
    critical_difference: float  # Nemenyi's, between two mean ranks


def friedman(scores: Floats) -> Friedman:
    """`scores` is data set by method, and higher is better."""
    sets, methods = scores.shape
    ranks = stats.rankdata(-scores.round(TIE_DECIMALS), axis=1).mean(axis=0)
    chi_squared = 12 * sets / (methods * (methods + 1)) * np.sum((ranks - (methods + 1) / 2) ** 2)
    unexplained = sets * (methods - 1) - chi_squared
    statistic = np.inf if np.isclose(unexplained, 0) else (sets - 1) * chi_squared / unexplained
    null = stats.f(methods - 1, (methods - 1) * (sets - 1))
    widest_range = stats.studentized_range.isf(LEVEL, methods, np.inf)
    difference = widest_range * np.sqrt(methods * (methods + 1) / (12 * sets))
    return Friedman(ranks, chi_squared, statistic, null.isf(LEVEL), null.sf(statistic), difference)
