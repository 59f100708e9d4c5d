"""Finding the distinct spans of a batch, so that Python looks at each only once."""

import struct
from collections import defaultdict
from itertools import count

import numpy as np

from granulo.models.arrays import Bytes, Ints
from granulo.models.runtime.buffers import ask
from granulo.models.runtime.kernel import brief_entry, checked

NUMBER = struct.Struct("=q")


def distinct(data: Bytes, starts: Ints, sizes: Ints) -> tuple[list[bytes], Ints]:
    """Return the different contents of these spans, and each span's position among those."""
    found = defaultdict[bytes, bytes](map(NUMBER.pack, count()).__next__)
    number_of, numbers = found.__getitem__, np.empty(len(starts), np.int64)
    _number(data, starts.astype(np.int64), sizes.astype(np.int64), id(number_of), numbers)
    return list(found), numbers


@brief_entry
def _number(data: Bytes, starts: Ints, sizes: Ints, number_of: int, numbers: Ints) -> None:
    for at, start in enumerate(starts):
        if at and sizes[at] == sizes[at - 1] and _are_equal(data, start, starts[at - 1], sizes[at]):
            numbers[at] = numbers[at - 1]
        else:
            ask(number_of, data, start, start + sizes[at], numbers[at:])


@checked
def _are_equal(data: Bytes, first: int, second: int, size: int) -> bool:
    while size and data[first + size - 1] == data[second + size - 1]:
        size -= 1
    return not size
