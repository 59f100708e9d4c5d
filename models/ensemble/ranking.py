"""Finding the least of many values without a branch for each.

The bits of a positive float32 sort as the number does. With the slot below them they make a key
that no other granule has, and the least of integers is something that the compiler can vectorise.
"""

import numpy as np

from granulo.models.arrays import Ints
from granulo.models.kernel import kernel

SLOT_BITS = 24
KEY_BITS = SLOT_BITS + 31
NO_KEY = 1 << KEY_BITS
FEW_LABELS = 8  # up to here, a vectorised pass for each is quicker than one plain pass


@kernel
def key_of(value: float | np.float32, slot: int) -> int:
    return int(np.float32(value).view(np.int32)) << SLOT_BITS | slot


@kernel
def slot_of(key: int) -> int:
    return key & ((1 << SLOT_BITS) - 1)


@kernel
def least_by_label(keys: Ints, labels: Ints, out: Ints) -> None:
    """Each label's least key, or `NO_KEY`, above which other labels' keys are lifted."""
    if len(out) <= FEW_LABELS:
        for label in range(len(out)):
            least = NO_KEY
            for i in range(len(keys)):
                least = min(least, keys[i] | (labels[i] ^ label) << KEY_BITS)
            out[label] = least
    else:
        out[:] = NO_KEY
        for i in range(len(keys)):
            index = np.uint64(labels[i])  # unsigned, to spare the check for a negative one
            out[index] = min(out[index], keys[i])


@kernel
def next_key(keys: Ints, previous: int) -> int:
    """The least key above `previous`. There must be one."""
    floor, least = np.uint64(previous + 1), np.uint64(NO_KEY)
    for i in range(len(keys)):
        least = min(least, np.uint64(keys[i]) - floor)  # a lower key wraps round to a huge one
    return int(np.int64(least + floor))
