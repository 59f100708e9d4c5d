"""Parquet, a group of rows at a time."""

import pyarrow
import pyarrow.parquet

from granulo.producers.columns import Role
from granulo.producers.source import SourceError
from granulo.producers.tables import Lines, Table

BATCH_ROWS = 4096
BUFFER_BYTES = 2**20
PANDAS_INDEX = "__index_level_"


def read_parquet(path: str) -> Table:
    try:
        file = pyarrow.parquet.ParquetFile(path, buffer_size=BUFFER_BYTES, pre_buffer=False)
    except (OSError, pyarrow.ArrowException) as error:
        raise SourceError(f"it can't be read as Parquet: {error}") from error
    schema = file.schema_arrow
    declared = {i: role for i, field in enumerate(schema) if (role := _role_of(field.type))}
    # pandas stores the row numbers of a frame that has been filtered or shuffled.
    declared |= {i: Role.IGNORED for i, n in enumerate(schema.names) if n.startswith(PANDAS_INDEX)}
    return Table(schema.names, _rows(file), "Parquet", declared, file.metadata.num_rows)


def _role_of(kind: pyarrow.DataType) -> Role | None:
    types = pyarrow.types
    if types.is_dictionary(kind):
        return Role.IGNORED if _role_of(kind.value_type) == Role.IGNORED else Role.CATEGORY
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Role.TEXT
    return None if types.is_primitive(kind) or types.is_decimal(kind) else Role.IGNORED


def _rows(file: pyarrow.parquet.ParquetFile) -> Lines:
    number = 1
    try:
        for batch in file.iter_batches(BATCH_ROWS, use_threads=False):
            columns = [_as_text(column) for column in batch.columns]
            yield from enumerate(map(list, zip(*columns, strict=True)), start=number)
            number += batch.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        raise SourceError(f"it can't be read after row {number - 1}: {error}") from error


def _as_text(column: pyarrow.Array) -> list[str]:
    if _role_of(column.type) == Role.IGNORED:
        return [""] * len(column)
    return [cell.strip() for cell in column.cast(pyarrow.string()).fill_null("").to_pylist()]
