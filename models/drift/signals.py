"""What is watched for drift: each number, and each category's share of its feature.

A category column has a run of signals. The first stands for the whole feature, and each of the
others for a slot. An event touches only that first one and its own slot's.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Columns, Flags, Ints
from granulo.models.runtime.kernel import inlined

WATCHED_SLOTS = 32


class Signals(NamedTuple):
    sent: Ints  # the columns that are not derived
    is_category: Flags  # these three by column
    former: Ints  # the column that its feature had first, under the other type; or NONE
    first: Ints  # and then the count of all signals

    @classmethod
    def empty(cls) -> "Signals":
        none = np.empty(0, np.int64)
        return cls(none, np.empty(0, np.bool_), none, np.zeros(1, np.int64))

    def with_columns(self, columns: Columns) -> "Signals":
        is_category = columns.is_category & ~columns.derived
        return Signals(
            np.append(self.sent, columns.indices[~columns.derived]),
            np.append(self.is_category, is_category),
            np.append(self.former, columns.former),
            np.append(self.first, self.first[-1] + np.cumsum(1 + WATCHED_SLOTS * is_category)),
        )

    def source(self, signal: int) -> tuple[int, int]:
        """Returns its column, and its slot or NONE."""
        column = int(self.first.searchsorted(signal, "right")) - 1
        return column, int(signal - self.first[column] + NONE)


@inlined
def signal_of(signals: Signals, column: int, slot: float) -> int:
    """Returns NONE for a category that is not watched."""
    return int(signals.first[column] + 1 + int(slot)) if 0 <= slot < WATCHED_SLOTS else NONE
