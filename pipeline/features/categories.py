"""Each category's slot, which is the small number that the models know it by.

Rows hold a category's code, which never changes. Slots are few, and can change hands.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from granulo.models.arithmetic import code_of
from granulo.models.arrays import NONE, Floats, Ints
from granulo.models.runtime.kernel import brief_entry, inlined
from granulo.models.state import padded

# A category keeps its slot for this many events after its last use, and a slot changes hands only
# at a review. Otherwise a feature with many values would pass its slots round too fast for any to
# be learned.
TENURE = 1_000
REVIEW_EVERY = 500  # events
LEAST_SPARSITY = 4  # entries of the hash table for each slot, so that most searches take one step
# A slot whose name has been withheld has this and its code instead. No value starts with a space.
UNNAMED, NO_NAME = " #", "(unnamed)"  # the second is shown for it
TAKEN_UNNAMED = -1  # in `taken_at`, for such a slot


class Vocabulary(NamedTuple):
    """It holds a row of slots for each of a stream's category columns. Times count events."""

    row: Ints  # by column; NONE for one that has no slots
    held: Ints
    codes: Floats  # these three by slot
    used_at: Ints
    taken_at: Ints  # not stored, since only the rows of one batch can come before it
    table: NDArray[np.int32]  # slots by their codes' low bits, with linear probing; or NONE
    budget: int  # the most slots that a feature may take. It may have had more before

    @classmethod
    def empty(cls, budget: int, room: int) -> "Vocabulary":
        row, held = np.empty((2, 0), np.int64)
        used_at, taken_at = np.empty((2, 0, room), np.int64)
        table = np.empty((0, 1 << (LEAST_SPARSITY * room - 1).bit_length()), np.int32)
        return cls(row, held, np.empty((0, room)), used_at, taken_at, table, budget)

    def with_columns(self, is_category: list[bool]) -> "Vocabulary":
        row, count = padded(self.row, len(self.row) + len(is_category), fill=NONE), len(self.held)
        for column in compress(range(len(self.row), len(row)), is_category):
            row[column], count = count, count + 1
        held, codes, used_at, taken_at = (padded(array, count) for array in self[1:5])
        table = padded(self.table, count, fill=NONE)
        return Vocabulary(row, held, codes, used_at, taken_at, table, self.budget)

    @property
    def bytes_per_column(self) -> int:
        return sum(array.itemsize * array.shape[1] for array in self[2:6])

    def idle_slot(self, column: int, now: int) -> int:
        """Returns the slot that can change hands now, or NONE."""
        if now % REVIEW_EVERY:
            return NONE
        row = self.row[column]
        codes, used_at = (array[row, : self.held[row]] for array in (self.codes, self.used_at))
        slot = int(np.lexsort((codes, used_at))[0])
        return slot if now - used_at[slot] > TENURE else NONE

    def put(self, column: int, slot: int, codes: list[int], now: int) -> None:
        """Give the slots from this one on to these codes."""
        row, end = self.row[column], slot + len(codes)
        self.codes[row, slot:end], self.held[row] = codes, max(self.held[row], end)
        self.used_at[row, slot:end] = self.taken_at[row, slot:end] = now
        _index_again(self, column)

    def free(self, column: int) -> None:
        self.held[self.row[column]] = 0
        _index_again(self, column)

    def slots_of(self, column: int, codes: Floats) -> list[int]:
        return list(np.flatnonzero(np.isin(self.codes_of(column), codes)).tolist())

    def codes_of(self, column: int) -> Floats:
        return self.codes[self.row[column], : self.held[self.row[column]]]


def code_in(name: str) -> int:
    """Returns the code of a slot's category."""
    return int(name.removeprefix(UNNAMED)) if name.startswith(UNNAMED) else code_of(name)


def vacant(slot: int) -> str:
    """Returns a name for a slot whose category has been erased. No value has so high a code."""
    return f"{UNNAMED}{2**53 - 1 - slot}"


def shown(name: str) -> str:
    return NO_NAME if name.startswith(UNNAMED) else name


@inlined
def is_unnamed(vocabulary: Vocabulary, column: int, slot: int) -> bool:
    return bool(vocabulary.taken_at[vocabulary.row[column], slot] == TAKEN_UNNAMED)


@inlined
def find_slot(vocabulary: Vocabulary, column: int, code: float) -> int:
    """Returns NONE for a code that has none."""
    row = vocabulary.row[column]
    return int(np.int64(vocabulary.table[row, _place(vocabulary, row, code)]))


@inlined
def has_free_slot(vocabulary: Vocabulary, column: int) -> bool:
    return bool(vocabulary.held[vocabulary.row[column]] < vocabulary.budget)


@inlined
def take_slot(vocabulary: Vocabulary, column: int, code: float, now: int) -> int:
    """There must be a free one, and the code must have none."""
    row = vocabulary.row[column]
    slot = vocabulary.table[row, _place(vocabulary, row, code)] = vocabulary.held[row]
    vocabulary.held[row] += 1
    vocabulary.codes[row, slot] = code
    vocabulary.used_at[row, slot] = vocabulary.taken_at[row, slot] = now
    return int(slot)


@inlined
def note_use(vocabulary: Vocabulary, column: int, slot: int, now: int) -> None:
    vocabulary.used_at[vocabulary.row[column], slot] = now


@inlined
def _place(vocabulary: Vocabulary, row: int, code: float) -> int:
    """Returns where the code is in the hash table, or else where it would go."""
    mask = vocabulary.table.shape[1] - 1
    place = int(code) & mask
    while vocabulary.table[row, place] != NONE:
        if vocabulary.codes[row, vocabulary.table[row, place]] == code:
            break
        place = (place + 1) & mask
    return int(place)


@brief_entry
def _index_again(vocabulary: Vocabulary, column: int) -> None:
    row = vocabulary.row[column]
    vocabulary.table[row] = NONE
    for slot in range(vocabulary.held[row]):
        vocabulary.table[row, _place(vocabulary, row, vocabulary.codes[row, slot])] = slot
