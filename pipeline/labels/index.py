"""A hash table from 63-bit keys to positive numbers, in 16 bytes a slot.

A dict would take about 130 bytes for each entry. This one uses linear probing, and a removal closes
its gap (Knuth, The Art of Computer Programming, §6.4, algorithm R).
"""

import numpy as np
from numpy.typing import ArrayLike

from granulo.models.arrays import Ints
from granulo.models.runtime.kernel import brief_entry, entry, kernel

KEY, VALUE = range(2)
EMPTY = 0  # in place of a value
LEAST_LOAD, NEW_LOAD, MOST_LOAD = 0.3, 0.6, 0.8


class HashIndex:
    def __init__(self) -> None:
        self._slots: Ints = np.zeros((1, 2), np.int64)

    def get(self, key: int) -> int:
        return _look_up(self._slots, key, False)

    def pop(self, key: int) -> int:
        return _look_up(self._slots, key, True)

    def put(self, keys: ArrayLike, values: ArrayLike) -> None:
        """There must be room."""
        _put(self._slots, np.column_stack([np.array(keys, np.int64), np.array(values, np.int64)]))

    def resize(self, entries: int) -> None:
        """Make room for this many in all, and give back what is far too much."""
        if not LEAST_LOAD * (len(self._slots) - 1) <= entries <= MOST_LOAD * len(self._slots):
            old, self._slots = self._slots, np.zeros((int(entries / NEW_LOAD) + 1, 2), np.int64)
            _put(self._slots, old)

    def make_room(self, more: int, least_value: int) -> None:
        """For a table whose entries are not removed one by one, but go stale below some value."""
        if np.count_nonzero(self._slots[:, VALUE]) + more > MOST_LOAD * len(self._slots):
            kept = self._slots[self._slots[:, VALUE] >= least_value]
            self._slots = np.zeros((int((len(kept) + more) / NEW_LOAD) + 1, 2), np.int64)
            _put(self._slots, kept)


@kernel
def _slot_of(slots: Ints, key: int) -> int:
    """The key's, or else the empty one where it belongs."""
    slot = key % len(slots)
    while slots[slot, VALUE] != EMPTY and slots[slot, KEY] != key:
        slot = (slot + 1) % len(slots)
    return slot


@entry
def _put(slots: Ints, pairs: Ints) -> None:
    for key, value in pairs:
        if value != EMPTY:
            slot = _slot_of(slots, key)
            slots[slot, KEY], slots[slot, VALUE] = key, value


@brief_entry
def _look_up(slots: Ints, key: int, remove: bool) -> int:
    gap = slot = _slot_of(slots, key)
    value = int(slots[slot, VALUE])
    if remove and value != EMPTY:
        slot = (slot + 1) % len(slots)
        while slots[slot, VALUE] != EMPTY:
            if (slot - slots[slot, KEY]) % len(slots) >= (slot - gap) % len(slots):
                slots[gap, KEY], slots[gap, VALUE] = slots[slot, KEY], slots[slot, VALUE]
                gap = slot
            slot = (slot + 1) % len(slots)
        slots[gap, VALUE] = EMPTY
    return value
