"""Arrow's columns as a table: those of a data frame, or of a Parquet file."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow

from granulo.producers.blocks import rows_in_block
from granulo.producers.source import Source, TableOptions, unreadable
from granulo.producers.tables.columns import Role
from granulo.producers.tables.events import Chunk
from granulo.producers.tables.table import Table, read_table
from granulo.producers.tables.values import has_pairs, is_nested, is_readable, is_text

PANDAS_INDEX = "__index_level_"


def read_frame(frame: pyarrow.Table, options: TableOptions) -> Source:
    batches = frame.combine_chunks().to_batches(rows_in_block(frame.num_columns))
    table = as_table(frame.schema, batches, "a data frame", frame.num_rows)
    table.declared |= {i: Role.NUMBER for i, cells in enumerate(frame.columns) if has_pairs(cells)}
    return replace(read_table("frame", table, options), numbered_by="Row")


def as_table(
    schema: pyarrow.Schema, batches: Iterable[pyarrow.RecordBatch], kind: str, length: int
) -> Table:
    declared = {i: role for i, field in enumerate(schema) if (role := _role_of(field.type))}
    # pandas stores the row numbers of a frame that has been filtered or shuffled.
    declared |= {i: Role.IGNORED for i, n in enumerate(schema.names) if n.startswith(PANDAS_INDEX)}
    return Table(schema.names, _chunks(batches), kind, declared, length)


def _role_of(kind: pyarrow.DataType) -> Role | None:
    if not is_readable(kind):
        return Role.NESTED if is_nested(kind) else Role.IGNORED
    if pyarrow.types.is_dictionary(kind):
        return Role.CATEGORY
    return Role.TEXT if is_text(kind) else None


def _chunks(batches: Iterable[pyarrow.RecordBatch]) -> Iterator[Chunk]:
    done = 0
    try:
        for batch in batches:
            batch.validate(full=True)  # or text that is not UTF-8 would fail later, unexplained
            yield Chunk(np.arange(batch.num_rows) + done + 1, batch.columns, [])
            done += batch.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        raise unreadable(error, unit="row", done=done) from error
