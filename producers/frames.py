"""Arrow's columns as a table: those of a data frame, or of a Parquet file."""

from collections.abc import Iterable
from dataclasses import replace

import pyarrow

from granulo.producers.columns import Role
from granulo.producers.source import Source, SourceError, TableOptions
from granulo.producers.tables import Lines, Table, read_table

BATCH_ROWS = 4096
PANDAS_INDEX = "__index_level_"


def read_frame(frame: pyarrow.Table, options: TableOptions) -> Source:
    table = as_table(frame.schema, frame.to_batches(BATCH_ROWS), "a data frame", frame.num_rows)
    return replace(read_table("frame", table, options), numbered_by="Row")


def as_table(
    schema: pyarrow.Schema, batches: Iterable[pyarrow.RecordBatch], kind: str, length: int
) -> Table:
    declared = {i: role for i, field in enumerate(schema) if (role := _role_of(field.type))}
    # pandas stores the row numbers of a frame that has been filtered or shuffled.
    declared |= {i: Role.IGNORED for i, n in enumerate(schema.names) if n.startswith(PANDAS_INDEX)}
    return Table(schema.names, _rows(batches), kind, declared, length)


def _role_of(kind: pyarrow.DataType) -> Role | None:
    types = pyarrow.types
    if types.is_dictionary(kind):
        return Role.IGNORED if _role_of(kind.value_type) == Role.IGNORED else Role.CATEGORY
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Role.TEXT
    return None if types.is_primitive(kind) or types.is_decimal(kind) else Role.IGNORED


def _rows(batches: Iterable[pyarrow.RecordBatch]) -> Lines:
    number = 1
    try:
        for batch in batches:
            columns = [_as_text(column) for column in batch.columns]
            yield from enumerate(map(list, zip(*columns, strict=True)), start=number)
            number += batch.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        raise SourceError(f"it can't be read after row {number - 1}: {error}") from error


def _as_text(column: pyarrow.Array) -> list[str]:
    if _role_of(column.type) == Role.IGNORED:
        return [""] * len(column)
    return [cell.strip() for cell in column.cast(pyarrow.string()).fill_null("").to_pylist()]
