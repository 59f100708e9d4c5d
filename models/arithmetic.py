"""Small numerical helpers.

The C library's `exp` and `log` may round differently from one CPU to the next. These use only
operations that IEEE 754 fixes to the last bit.
"""

import math

import numpy as np
from xxhash import xxh3_64_intdigest

from granulo.models.arrays import Floats, Ints
from granulo.models.extremes import bits_of, float_of
from granulo.models.runtime.kernel import inlined, kernel, shared

HALVINGS = 10
FRACTION_BITS = 52  # of a float64
LOG_OF_2 = 0.6931471805599453
ROOT_OF_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
GOLDEN_RATIO = (5**0.5 - 1) / 2
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def code_of(name: str) -> int:
    """What stands for a name in a row: a hash that a float64 holds exactly, and never 0."""
    return (xxh3_64_intdigest(name.encode()) >> 12) + 1


@kernel
def mixed(key: int, code: float) -> int:
    """Returns a hash of an earlier one and a whole number. It is always odd."""
    bits = (np.uint64(key) ^ np.uint64(code)) * MULTIPLIER
    return int(np.int64((bits ^ bits >> np.uint64(29)) * MULTIPLIER | np.uint64(1)))


@kernel
def exp(power: float) -> float:
    """Within 0.1% for powers from -10 to 10, and never negative."""
    step = power / (1 << HALVINGS)
    result = 1 + step + step * step / 2 if step > -0.5 else 0.0
    for _ in range(HALVINGS):
        result *= result
    return result


@shared
def log(value: float) -> float:
    """Of a positive number, to seven decimals."""
    exponent = (bits_of(value) - ROOT_OF_HALF_BITS) >> FRACTION_BITS
    near_1 = float_of(bits_of(value) - (exponent << FRACTION_BITS))
    ratio = (near_1 - 1) / (near_1 + 1)
    square = ratio * ratio
    return exponent * LOG_OF_2 + ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * 2 / 7)))


@shared
def scattered(count: int) -> float:
    """From 0 to 1. Successive counts spread evenly, whatever period the data have."""
    turns = count * GOLDEN_RATIO
    return float(turns - math.floor(turns))


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def first_most(row: Floats | Ints, length: int) -> int:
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
