"""Finding the least of many values without a branch for each.

The bits of a positive float32 sort as the number does. With its position below them they make a
key that no other value has, and the least of integers is something that the compiler can vectorise.
"""

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Ints, Singles
from granulo.models.runtime.kernel import inlined, kernel

ShortKeys = NDArray[np.uint32]

SLOT_BITS = 24
KEY_BITS = SLOT_BITS + 31
NO_KEY = 1 << KEY_BITS
SHORT_SLOTS = 1024  # in a key of 32 bits, whose value is cut short to make room for them
FEW_LABELS = 4  # up to here, a vectorised pass for each is quicker than one plain pass


@kernel
def key_of(value: float | np.float32, slot: int) -> int:
    return int(np.float32(value).view(np.int32)) << SLOT_BITS | slot


@kernel
def slot_of(key: int) -> int:
    return NONE if key >= NO_KEY else key & ((1 << SLOT_BITS) - 1)


@kernel
def least_slots(values: Singles, short_keys: ShortKeys, out: Ints) -> None:
    """Where the least values are, in order, the first on a tie. There must be enough."""
    if not (len(out) < len(values) <= SHORT_SLOTS and _try_short_keys(values, short_keys, out)):
        key = -1
        for rank in range(len(out)):
            key = _next_key(values, key)
            out[rank] = slot_of(key)


@kernel
def least_by_label(values: Singles, labels: Ints, leading: Ints, out: Ints) -> None:
    """Where each label's least value is, or NONE. `leading` is from `least_slots`."""
    if len(out) > FEW_LABELS:
        out[:] = NO_KEY
        for i in range(len(values)):
            index = np.uint64(labels[i])  # unsigned, to spare the check for a negative one
            out[index] = min(out[index], key_of(values[i], i))
        for label in range(len(out)):
            out[label] = slot_of(out[label])
        return
    out[:] = NONE
    for slot in leading[::-1]:
        out[labels[slot]] = slot
    for label in range(len(out)):
        if out[label] == NONE:
            least = NO_KEY
            for i in range(len(values)):  # other labels' keys are lifted above NO_KEY
                least = min(least, key_of(values[i], i) | (labels[i] ^ label) << KEY_BITS)
            out[label] = slot_of(least)


@inlined
def _try_short_keys(values: Singles, keys: ShortKeys, out: Ints) -> bool:
    """They are searched three times as fast. Returns whether they told the values apart."""
    for i in range(len(values)):
        keys[i] = np.float32(values[i]).view(np.int32) & -SHORT_SLOTS | i
    short, previous, is_in_order = -1, -1, True
    for rank in range(len(out)):
        short = _next_short_key(keys, len(values), short)
        out[rank] = slot = short % SHORT_SLOTS
        is_in_order &= key_of(values[slot], slot) > previous
        previous = key_of(values[slot], slot)
    following = _next_short_key(keys, len(values), short)
    return is_in_order and following // SHORT_SLOTS > short // SHORT_SLOTS


@inlined
def _next_short_key(keys: ShortKeys, count: int, previous: int) -> int:
    floor, least = np.uint32(previous + 1), np.uint32(0xFFFFFFFF)
    for i in range(count):
        least = min(least, np.uint32(keys[i] - floor))
    return int(np.int64(np.uint32(least + floor)))


@kernel
def _next_key(values: Singles, previous: int) -> int:
    """The least key above `previous`. There must be one."""
    floor, least = np.uint64(previous + 1), np.uint64(NO_KEY)
    for i in range(len(values)):
        least = min(least, np.uint64(key_of(values[i], i)) - floor)  # a lower one wraps round
    return int(np.int64(least + floor))
