"""The least of a row's first `held` values, none of which may be negative or NaN.

The compiler vectorises such a search over integers but not over floats, so these compare a float's
bits, which sort as the number does.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.runtime.kernel import kernel, shared

INFINITE_BITS = int(np.float64(np.inf).view(np.int64))


@shared
def bits_of(value: float) -> int:
    return int(np.float64(value).view(np.int64))


@shared
def float_of(bits: int) -> float:
    return float(np.int64(bits).view(np.float64))


@kernel
def least_of(row: NDArray[Any], held: int) -> float:
    least = INFINITE_BITS
    for slot in range(held):
        least = min(least, bits_of(row[slot]))
    return float_of(least)


@kernel
def first_least(row: NDArray[Any], held: int) -> int:
    least, first = least_of(row, held), held
    for slot in range(held):
        first = min(first, slot if row[slot] == least else held)
    return first


@kernel
def break_tie(scores: NDArray[Any], tied_at: float, costs: NDArray[Any], held: int) -> int:
    """Of the slots with this score, the first with the least cost."""
    least, first = INFINITE_BITS, held
    for slot in range(held):
        cost = bits_of(costs[slot])
        least = min(least, cost if scores[slot] == tied_at else INFINITE_BITS)
    for slot in range(held):
        wins = (scores[slot] == tied_at) & (bits_of(costs[slot]) == least)
        first = min(first, slot if wins else held)
    return first
