"""Room for granules, which grows as they are made.

Granules are a named tuple of arrays whose last axis runs over granules, oldest first. Arrays with
a value per column are laid out column by granule, so that inner loops vectorise across granules.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from granulo.models.runtime.kernel import as_record, kernel, shared
from granulo.models.state import Arrays, StoredState, flatten

Granules = TypeVar("Granules", bound=tuple[NDArray[Any], ...])

CACHE_LINE = 64  # bytes
SLOTS_PER_LINE = 16  # of the smallest values, which are float32


@dataclass
class GranuleCounts:
    held: int = 0
    made: int = 0  # also the next granule's id
    evicted: int = 0  # dropped to keep within the budget


class Store(Generic[Granules]):
    def __init__(self, empty: Granules, slots: int, transposed: tuple[int, ...] = ()) -> None:
        """`slots` is the most granules that can exist at once, even within a learning step.

        `transposed` are the positions of planes to hold granule by column, which suits those that
        are only used a granule at a time. The stored state is column by granule all the same.
        """
        self.granules = empty
        self.counts = as_record(GranuleCounts())
        self._most_slots = slots
        self._transposed = transposed

    @property
    def slots(self) -> int:
        return int(self.granules[-1].shape[-1])

    def reserve(self, more: int) -> None:
        needed = min(self.counts.held + more, self._most_slots)
        if needed > self.slots:
            slots = whole_lines(min(max(needed, 2 * self.slots), self._most_slots))
            self._resize(0, slots)

    def widen(self, columns: int) -> None:
        self._resize(columns, 0)

    def most_bytes(self, columns: int) -> int:
        each = sum(a.itemsize * (columns if a.ndim == 2 else 1) for a in self.granules)
        return each * self._most_slots

    def state(self, prefix: str) -> Arrays:
        arrays = flatten(prefix, self._by_column())
        held = {name: array[..., : self.counts.held] for name, array in arrays.items()}
        return held | flatten(f"{prefix}.counts", self.counts)

    def restore(self, prefix: str, stored: StoredState, budget: int, classes: int) -> None:
        self.counts = stored.load(f"{prefix}.counts", self.counts, held=range(budget + 1))
        like = (np.empty((*a.shape[:-1], self.counts.held), a.dtype) for a in self._by_column())
        loaded = stored.load(prefix, type(self.granules)(*like), label=range(classes))
        self.granules = type(loaded)(*(_aligned(a, a.shape) for a in self._turned(loaded)))

    def _by_column(self) -> Granules:
        return type(self.granules)(*self._turned(self.granules))

    def _resize(self, columns: int, slots: int) -> None:
        """Make room for at least that many of each."""
        arrays = []
        for position, array in enumerate(self.granules):
            least = (slots, columns) if position in self._transposed else (columns, slots)
            shape = tuple(map(max, array.shape, least[-array.ndim :]))
            arrays.append(array if shape == array.shape else _aligned(array, shape))
        self.granules = type(self.granules)(*arrays)

    def _turned(self, arrays: Iterable[NDArray[Any]]) -> list[NDArray[Any]]:
        return [array.T if i in self._transposed else array for i, array in enumerate(arrays)]


def _aligned(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Pad a copy that starts on a cache line: a vector that straddles two costs two loads."""
    room = np.zeros(math.prod(shape) * array.itemsize + CACHE_LINE, np.uint8)
    result = np.ndarray(shape, array.dtype, room, -room.ctypes.data % CACHE_LINE)
    if array.size:
        result[tuple(map(slice, array.shape))] = array
    return result


@shared
def whole_lines(slots: int) -> int:
    """Rounded up, so that a row of this length fills whole cache lines and whole vectors."""
    return slots + -slots % SLOTS_PER_LINE


def no_planes(count: int, dtype: type = np.float64) -> list[NDArray[Any]]:
    """Empty arrays for values that each granule has per column."""
    return [np.empty((0, 0), dtype) for _ in range(count)]


def no_rows(count: int, dtype: type = np.float64) -> list[NDArray[Any]]:
    """Empty arrays for values that each granule has once."""
    return [np.empty(0, dtype) for _ in range(count)]


@kernel
def claim_slot(counts: GranuleCounts, ids: NDArray[np.int64]) -> int:
    slot = counts.held
    ids[slot] = counts.made
    counts.held += 1
    counts.made += 1
    return slot


@kernel
def close_gap(row: NDArray[Any], slot: int, held: int) -> None:
    """Remove one granule's value, keeping the others in order of age."""
    tail = row[slot:held]
    for i in range(len(tail) - 1):
        tail[i] = tail[i + 1]


@kernel
def close_gaps(plane: NDArray[Any], slot: int, held: int) -> None:
    for column in range(len(plane)):  # iterating would give rows that numba takes to be strided
        close_gap(plane[column], slot, held)
