"""Room for granules, which grows as they are made.

Granules are a named tuple of arrays whose last axis runs over granules, oldest first. Arrays with
a value per column are laid out column by granule, so that inner loops vectorise across granules.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from models.kernel import as_record, kernel
from models.state import Arrays, flatten, padded, unflatten

Granules = TypeVar("Granules", bound=tuple[NDArray[Any], ...])


@dataclass
class Census:
    held: int = 0
    made: int = 0  # also the next granule's id
    evicted: int = 0  # dropped to keep within the budget


class Store(Generic[Granules]):
    def __init__(self, empty: Granules, slots: int) -> None:
        """`slots` is the most granules that can exist at once, even within a learning step."""
        self.granules = empty
        self.census = as_record(Census())
        self._most_slots = slots

    @property
    def slots(self) -> int:
        return int(self.granules[0].shape[-1])

    def reserve(self, more: int) -> None:
        needed = min(self.census.held + more, self._most_slots)
        if needed > self.slots:
            slots = min(max(needed, 2 * self.slots), self._most_slots)
            self._replace([padded(array, slots, axis=-1) for array in self.granules])

    def widen(self, columns: int) -> None:
        self._replace([padded(a, columns) if a.ndim == 2 else a for a in self.granules])

    def most_bytes(self, columns: int) -> int:
        each = sum(a.itemsize * (columns if a.ndim == 2 else 1) for a in self.granules)
        return each * self._most_slots

    def state(self, prefix: str) -> Arrays:
        held = {k: a[..., : self.census.held] for k, a in flatten(prefix, self.granules).items()}
        return held | flatten(f"{prefix}.census", self.census)

    def restore(self, prefix: str, arrays: Arrays) -> None:
        self.granules = unflatten(prefix, self.granules, arrays)
        self.census = unflatten(f"{prefix}.census", self.census, arrays)

    def _replace(self, arrays: list[NDArray[Any]]) -> None:
        self.granules = type(self.granules)(*arrays)


def no_planes(count: int, dtype: type = np.float64) -> list[NDArray[Any]]:
    """Empty arrays for values that each granule has per column."""
    return [np.empty((0, 0), dtype) for _ in range(count)]


def no_rows(count: int, dtype: type = np.float64) -> list[NDArray[Any]]:
    """Empty arrays for values that each granule has once."""
    return [np.empty(0, dtype) for _ in range(count)]


@kernel
def claim_slot(census: Census, ids: NDArray[np.int64]) -> int:
    slot = census.held
    ids[slot] = census.made
    census.held += 1
    census.made += 1
    return slot


@kernel
def close_gap(row: NDArray[Any], slot: int, held: int) -> None:
    """Remove one granule's value, keeping the others in order of age."""
    tail = row[slot:held]
    for i in range(len(tail) - 1):
        tail[i] = tail[i + 1]


@kernel
def close_gaps(plane: NDArray[Any], slot: int, held: int) -> None:
    for row in plane:
        close_gap(row, slot, held)


@kernel
def first_least(row: NDArray[Any], held: int) -> int:
    """`argmin` over the held granules; numba's own allocates."""
    best, least = 0, row[0]
    for slot in range(1, held):
        if row[slot] < least:
            best, least = slot, row[slot]
    return best
