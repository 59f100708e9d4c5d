"""Arrow's columns as a table: those of a data frame, or of a Parquet file."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pyarrow
from pyarrow import compute, types

from granulo.pipeline.inputs.events import UNREADABLE, Event, Interval, Value
from granulo.producers.columns import Column, Role
from granulo.producers.roles import assign_roles
from granulo.producers.source import Row, Rows, Source, SourceError, TableOptions
from granulo.producers.tables import SAMPLE_ROWS, Lines, Table, read_table

BATCH_ROWS = 4096
PANDAS_INDEX = "__index_level_"
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_frame(frame: pyarrow.Table, options: TableOptions) -> Source:
    table, pairs = _frame_table(frame)
    source = read_table("frame", table, options)
    ends = {table.names[i]: frame.column(i) for i in pairs if table.names[i] in source.features}
    rows = _with_intervals(source.rows, ends) if ends else source.rows
    return replace(source, rows=rows, numbered_by="Row")


def judged_columns(frame: pyarrow.Table, options: TableOptions) -> list[Column]:
    """With the roles that `read_frame` has given them."""
    table, _ = _frame_table(frame, SAMPLE_ROWS)
    sample = zip(*(cells for _, cells in table.lines), strict=True)
    columns = [
        Column(i, name, name, list(cells), table.declared.get(i))
        for i, (name, cells) in enumerate(zip(table.names, sample, strict=True))
    ]
    log = logging.getLogger(__package__)
    level = log.level
    log.setLevel(logging.ERROR)  # the warnings have been given already
    try:
        assign_roles(columns, options)
    finally:
        log.setLevel(level)
    return columns


def _frame_table(frame: pyarrow.Table, length: int | None = None) -> tuple[Table, list[int]]:
    """And the positions of its pairs. A cell can't hold one, so the low end stands in for it."""
    pairs = [i for i, column in enumerate(frame.columns) if _has_pairs(column)]
    for i in pairs:
        frame = frame.set_column(i, frame.column_names[i], compute.list_element(frame.column(i), 0))
    batches = frame.slice(0, length).to_batches(BATCH_ROWS)
    table = as_table(frame.schema, batches, "a data frame", frame.num_rows)
    table.declared |= dict.fromkeys(pairs, Role.NUMBER)
    return table, pairs


def _has_pairs(column: pyarrow.ChunkedArray) -> bool:
    kind = column.type
    if not (types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)):
        return False
    is_numeric = types.is_integer(kind.value_type) or types.is_floating(kind.value_type)
    lengths: list[int] = compute.list_value_length(column).unique().drop_null().to_pylist()
    return bool(is_numeric) and lengths == [2]


def _with_intervals(rows: Rows, pairs: dict[str, pyarrow.ChunkedArray]) -> Rows:
    for row in rows:
        if isinstance(row, Row) and isinstance(row.event, Event):
            row.event.change({n: _interval(c[row.line - 1].as_py()) for n, c in pairs.items()})
        yield row


def _interval(ends: list[Any] | None) -> Value:
    if ends is None or any(end is None or end != end for end in ends):
        return None
    return Interval(*map(float, ends)) if ends[0] <= ends[1] else UNREADABLE


def as_table(
    schema: pyarrow.Schema, batches: Iterable[pyarrow.RecordBatch], kind: str, length: int
) -> Table:
    declared = {i: role for i, field in enumerate(schema) if (role := _role_of(field.type))}
    # pandas stores the row numbers of a frame that has been filtered or shuffled.
    declared |= {i: Role.IGNORED for i, n in enumerate(schema.names) if n.startswith(PANDAS_INDEX)}
    return Table(schema.names, _rows(batches), kind, declared, length)


def _role_of(kind: pyarrow.DataType) -> Role | None:
    if types.is_dictionary(kind):
        return Role.IGNORED if _role_of(kind.value_type) == Role.IGNORED else Role.CATEGORY
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Role.TEXT
    return None if types.is_primitive(kind) or types.is_decimal(kind) else Role.IGNORED


def _rows(batches: Iterable[pyarrow.RecordBatch]) -> Lines:
    number = 1
    try:
        for batch in batches:
            columns = [as_text(column) for column in batch.columns]
            yield from enumerate(map(list, zip(*columns, strict=True)), start=number)
            number += batch.num_rows
    except (OSError, pyarrow.ArrowException) as error:
        raise SourceError(f"it can't be read after row {number - 1}: {error}") from error


def is_readable(kind: pyarrow.DataType) -> bool:
    return _role_of(kind) != Role.IGNORED


def decoded(column: pyarrow.Array) -> pyarrow.Array:
    """A categorical column's own values."""
    return column.cast(column.type.value_type) if types.is_dictionary(column.type) else column


def as_text(column: pyarrow.Array) -> list[str]:
    if not is_readable(column.type):
        return [""] * len(column)
    kind = getattr(column.type, "value_type", column.type)
    if types.is_duration(kind):  # in seconds, whichever unit it is stored in
        ticks = decoded(column).cast(pyarrow.int64()).cast(pyarrow.float64(), safe=False)
        column = compute.divide(ticks, PER_SECOND[kind.unit])
    return [cell.strip() for cell in column.cast(pyarrow.string()).fill_null("").to_pylist()]
