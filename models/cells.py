"""A stream's features with one value each, which is how the alarms read them.

A cell is a number, or the code of a category, even of one that has no column.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Columns, Flags, Ints


class CellMap(NamedTuple):
    of_column: Ints  # NONE for a derived one
    first_column: Ints  # these three by cell
    is_category: Flags
    former: Ints  # the cell that its feature had first, under the other type; or NONE

    @classmethod
    def empty(cls) -> "CellMap":
        none = np.empty(0, np.int64)
        return cls(none, none, np.empty(0, np.bool_), none)

    def with_columns(self, columns: Columns) -> "CellMap":
        """Cells are in the order of their first columns."""
        is_new = columns.indices >= len(self.of_column)
        is_first = is_new & (columns.indices == columns.feature) & ~columns.derived
        first_column = np.append(self.first_column, columns.indices[is_first])
        cells = np.where(columns.derived, NONE, np.searchsorted(first_column, columns.feature))
        is_category = np.append(self.is_category, columns.indicator[is_first])
        of_column, former = np.append(self.of_column, cells[is_new]), columns.former[is_first]
        former = np.append(self.former, np.where(former == NONE, NONE, of_column[former]))
        return CellMap(of_column, first_column, is_category, former)

    def most_cells(self, columns: int) -> int:
        """As if each column that is not open yet were a number."""
        return len(self.first_column) + max(columns - len(self.of_column), 0)
