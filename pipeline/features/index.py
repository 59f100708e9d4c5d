"""A hash index over an array of records, each of which has a `key` that is a hash already.

It uses linear probing, and holds only positions. Nothing is ever removed: its owner marks a record
as gone, and builds a new index from time to time.
"""

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import NONE, Ints, Records
from granulo.models.runtime.kernel import brief_entry, inlined

Index = NDArray[np.int32]  # its length is a power of two, and a free place holds NONE
NO_KEY = 0  # of a record that is not to be found


def index_of(keys: Ints, room: int = 0) -> Index:
    """The keys must differ. It has room for that many records in all."""
    index = np.full(2 << max(len(keys), room, 1).bit_length(), NONE, np.int32)
    _fill(index, np.ascontiguousarray(keys))
    return index


@inlined
def place_of(index: Index, records: Records, key: int) -> int:
    """Where the index has the key's record, or else the free place for it."""
    last = len(index) - 1
    place = key & last
    while index[place] != NONE and records[index[place]].key != key:
        place = place + 1 & last
    return place


@inlined
def find(index: Index, records: Records, key: int) -> int:
    """The position of the key's record, or NONE."""
    return int(index[place_of(index, records, key)])


@brief_entry
def _fill(index: Index, keys: Ints) -> None:
    last = len(index) - 1
    for position, key in enumerate(keys):
        if key != NO_KEY:
            place = key & last
            while index[place] != NONE:
                place = place + 1 & last
            index[place] = position
