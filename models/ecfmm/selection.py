"""Which descriptors the forest is given (§2.5, step 3)."""

import numpy as np

from granulo.models.arrays import Floats, Ints

LEAST_MERIT = 1e-12  # above rounding


def _entropy(counts: Ints) -> Floats:
    """Return it in bits, along the last axis (eq. 27)."""
    shares = counts / counts.sum(axis=-1, keepdims=True)
    entropy: Floats = -(shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)
    return entropy


def gain_and_dependency(values: Ints, labels: Ints) -> tuple[float, float]:
    """Return the gain (eq. 25), and the share of rows whose value fixes the class (eq. 26)."""
    groups = np.unique(values, return_inverse=True)[1]
    counts = np.zeros((groups.max() + 1, labels.max() + 1), np.int64)
    np.add.at(counts, (groups, labels), 1)
    shares = counts.sum(axis=1) / len(labels)
    gain = _entropy(counts.sum(axis=0)) - (shares * _entropy(counts)).sum()
    return float(gain), float(shares[np.count_nonzero(counts, axis=1) == 1].sum())


def select(descriptors: Ints, labels: Ints) -> Ints:
    """Choose the columns that say something about the class, or all if none does."""
    merits = np.array([sum(gain_and_dependency(values, labels)) for values in descriptors.T])
    useful = merits > LEAST_MERIT
    return np.flatnonzero(useful | ~useful.any())
