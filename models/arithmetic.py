"""Small numerical helpers.

The C library's `exp` and `log` may round differently from one CPU to the next. These use only
operations that IEEE 754 fixes to the last bit, and are within a percent where it matters.
"""

import numpy as np

from granulo.models.arrays import Floats
from granulo.models.kernel import inlined, kernel

HALVINGS = 10


@kernel
def exp(power: float) -> float:
    """For powers of at most 0."""
    result = max(1 + power / (1 << HALVINGS), 0.0)
    for _ in range(HALVINGS):
        result *= result
    return result


@kernel
def log(value: float) -> float:
    for _ in range(HALVINGS):
        value = np.sqrt(value)
    return (value - 1) * (1 << HALVINGS)


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def first_most(row: Floats, length: int) -> int:
    best = 0
    for i in range(1, length):
        if row[i] > row[best]:
            best = i
    return best


@inlined
def softmax(scores: Floats, classes: int) -> None:
    """Turn scores into probabilities, in place."""
    most, total = scores[first_most(scores, classes)], 0.0
    for label in range(classes):
        scores[label] = exp(scores[label] - most)
    for label in range(classes):
        total += scores[label]
    for label in range(classes):
        scores[label] /= total
