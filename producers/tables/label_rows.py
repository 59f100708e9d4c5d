"""From the columns of a table of labels to blocks of them."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow

from granulo.models.arrays import Ints
from granulo.producers.blocks import LABEL, Block
from granulo.producers.packed import Packed
from granulo.producers.source import LabelColumns, SourceError
from granulo.producers.tables import values
from granulo.producers.tables.columns import Column, Role, find_column
from granulo.producers.tables.times import check_time

HINTS = {"label": ". If every row has the same class, give that in label_fields.class"}


class LabelRows:
    """It holds the column of each part that the table's labels have."""

    def __init__(self, columns: list[Column], wanted: LabelColumns) -> None:
        self.parts: dict[str, Column] = {}
        for part, path in wanted.optional.items():
            with suppress(SourceError):
                self.parts[part] = find_column(columns, path)
        for part, path in wanted.needed.items():
            try:
                self.parts[part] = find_column(columns, path)
            except SourceError as error:
                raise SourceError(f"label_fields.{part}: {error}{HINTS.get(part, '')}") from None
        for part, column in self.parts.items():
            if part != "label" or column.role in (Role.TEXT, Role.CATEGORY):
                column.keep_as_text(Role.CATEGORY)
        if "ts" in self.parts:
            check_time(self.parts["ts"])

    def __str__(self) -> str:
        return ", ".join(f"{part} in {column.name}" for part, column in sorted(self.parts.items()))

    def block(self, lines: Ints, cells: list[pyarrow.Array]) -> Block:
        parts: dict[str, Any] = {
            part: self._read(part, column, cells[column.position])
            for part, column in self.parts.items()
        }
        # A header that comes again, as where files have been joined, would be a class.
        is_heading = np.ones(len(lines), np.bool_)
        for part in parts.keys() - {"ts"}:
            is_heading &= [name == self.parts[part].name for name in parts[part].tolist()]
        return Block.of(lines, LABEL, **parts)[~is_heading]

    @staticmethod
    def _read(part: str, column: Column, cells: pyarrow.Array) -> Packed:
        if part == "ts":
            return Packed.numbers(values.as_seconds(cells, column.time_form or "unknown"))
        return (values.as_ids if part == "id" else values.as_names)(column, cells)
