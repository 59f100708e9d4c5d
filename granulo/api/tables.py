"""From Python's tables to packed records, read as a backtest reads them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, time
from functools import lru_cache
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow
from pyarrow import types

from granulo.api.arrow import as_array, columns_of, named_indexes
from granulo.api.values import Features, as_value, plain
from granulo.pipeline.inputs.meanings import is_id_name
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.inputs.time_columns import time_parts
from granulo.pipeline.settings import FeatureType
from granulo.producers.blocks import rows_in_block
from granulo.producers.packed import Packed, maps, stacked
from granulo.producers.source import TableReading
from granulo.producers.tables import values
from granulo.producers.tables.columns import Column, Role
from granulo.producers.tables.table import SAMPLE_ROWS
from granulo.producers.tables.times import choose_time, is_unsettled, seconds_in, settle_order

MATRIX_CELLS = 2**15  # in a block, which then stays in the CPU's cache
LISTS = list, tuple, np.ndarray

Types = Mapping[str, FeatureType]
EventParts = Iterator[dict[str, Packed]]  # of each block of events: the features, and any time


class PackedTable(NamedTuple):
    length: int
    names: Sequence[str]  # of its features
    reading: TableReading  # with its time, for a model that learns it to keep
    parts: EventParts

    def records(self, labels: Sequence[str | None] | None = None) -> Iterator[Records]:
        """Give its rows once, a block at a time. Their offsets are their numbers, from 0."""
        classes = {name: code for code, name in enumerate(dict.fromkeys(labels or ()))}
        codes, start = np.fromiter(map(classes.__getitem__, labels or ()), np.int64), 0
        packed = Packed.of(classes)[codes]
        for parts in self.parts:
            rows = slice(start, start := start + len(parts["features"]))
            named = parts | ({"label": packed[rows]} if labels else {})
            documents = maps(list(named), stacked(list(named.values())))
            yield Records.packed(documents.data, documents.ends, None, rows.start)


class NamedArray(NamedTuple):
    """It holds a 2-D array or a sparse matrix, with names for its columns."""

    array: Any
    names: Sequence[str]


@lru_cache(maxsize=16)
def list_names(count: int) -> tuple[str, ...]:
    """Name the features of a row that is a list, as a worker does."""
    return tuple(f"x{number}" for number in range(1, count + 1))


def packed_table(
    table: Any, reading: TableReading, known: Types, declared: Types
) -> PackedTable | None:
    """Pack a data frame, an Arrow table, a 2-D array of numbers or a sparse matrix.

    `known` are the model's types, and `declared` those of its settings. Any other table gives None,
    and has its rows read by `positional_rows`.
    """
    array, names = table if isinstance(table, NamedArray) else (table, None)
    if isinstance(array, np.ndarray) or hasattr(type(array), "tocsr"):
        if array.ndim != 2 or array.dtype.kind not in "iuf" or not array.shape[1]:
            return None
        names = names or list_names(array.shape[1])
        if set(names).isdisjoint(reading.skipped):
            return PackedTable(array.shape[0], names, reading, _matrix_parts(array, names))
    if (columns := columns_of(table)) is None:
        return None
    times = time_parts(reading.time, ()) if reading.time else []
    columns += (one for one in named_indexes(table) if one.name in (*known, *times, reading.time))
    return _packed_frame(columns, len(table), reading, known, declared)


def positional_rows(table: Any) -> list[Features]:
    """Rows that are dicts already stay as they are."""
    table, names = table if isinstance(table, NamedArray) else (table, None)
    if hasattr(table, "tocsr"):
        table = (row for part in _dense_parts(table) for row in part)
    elif isinstance(table, np.matrix):
        table = np.asarray(table)
    elif isinstance(table, Mapping | str) or not isinstance(table, Iterable):
        raise TypeError(f"give a table or a list of dicts, and not a {type(table).__name__}")
    return [
        dict(zip(names or list_names(len(row)), row, strict=True))
        if isinstance(row, LISTS)
        else row
        for row in table
    ]


def as_bags(table: Any, most_features: int) -> Any:
    """A sparse matrix that is too wide to be all numbers gives dicts of what is not 0."""
    array, names = table if isinstance(table, NamedArray) else (table, None)
    if not (hasattr(type(array), "tocsr") and array.ndim == 2 and array.shape[1] > most_features):
        return table
    matrix, names = array.tocsr(), names or list_names(array.shape[1])
    keys, values = [names[column] for column in matrix.indices.tolist()], matrix.data.tolist()
    spans = starmap(slice, pairwise(matrix.indptr.tolist()))
    return [dict(zip(keys[span], values[span], strict=True)) for span in spans]


def _dense_parts(array: Any) -> Iterator[Any]:
    """What a sparse matrix leaves out is 0, and not missing."""
    is_sparse, size = hasattr(array, "tocsr"), MATRIX_CELLS // max(array.shape[1], 1) + 1
    matrix = array.tocsr() if is_sparse else array
    for start in range(0, array.shape[0], size):
        part = matrix[start : start + size]
        yield part.toarray() if is_sparse else part


def _matrix_parts(array: Any, names: Sequence[str]) -> EventParts:
    for part in _dense_parts(array):
        numbers = np.asarray(np.ma.filled(part.astype(float, copy=False), np.nan))
        yield {"features": maps(names, Packed.numbers(numbers.T))}


def _packed_frame(
    frame: list[Any], length: int, reading: TableReading, known: Types, declared: Types
) -> PackedTable:
    columns: list[tuple[Column, Any]] = []
    times = time_parts(reading.time, {str(one.name) for one in frame}) if reading.time else []
    for series in frame:
        name = str(series.name)
        if (is_time := name in times) or name not in reading.skipped:
            cells = _as_arrow(series, is_time)
            columns.append((_column(name, cells, is_time, reading, known, declared), cells))
    dated = {column.name: (column, cells) for column, cells in columns if column.role == Role.TIME}
    has_own = bool(times) and times[0] in dated
    if not (is_settled := has_own and reading.time_form != "unknown"):
        for column, cells in dated.values():
            if is_unsettled(column):
                settle_order(column, cells)
    if not has_own:
        times = [column.name for column in choose_time([column for column, _ in dated.values()])]
    if chosen := [dated[name][1] for name in times if name in dated]:
        skipped = tuple(dict.fromkeys([*reading.skipped, *dated]))
        form = reading.time_form if is_settled else dated[times[0]][0].time_form or "unknown"
        reading = reading._replace(time="+".join(times), time_form=form, skipped=skipped)
    features = [(column, cells) for column, cells in columns if column.role != Role.TIME]
    names = [column.name for column, _ in features]

    def parts() -> EventParts:
        for start in range(0, length, size := rows_in_block(len(columns))):
            rows = slice(start, start + size)
            read = [_as_feature(column, cells[rows], start) for column, cells in features]
            stack = stacked(read or [Packed.missing(min(size, length - start))])
            own = [cells[rows] for cells in chosen]
            ts = {"ts": Packed.numbers(seconds_in(own, reading.time_form))} if own else {}
            yield {"features": maps(names or [""], stack), **ts}

    return PackedTable(length, names, reading, parts())


def _as_arrow(series: Any, is_time: bool) -> Any:
    """Give a list in its place if its values must be judged one by one."""
    with suppress(ValueError):
        cells = as_array(series)
        cells = cells.combine_chunks() if isinstance(cells, pyarrow.ChunkedArray) else cells
        if values.is_readable(cells.type):
            return cells
    found = list(map(plain, series.to_list()))
    if is_time or isinstance(next((one for one in found if one is not None), None), date | time):
        return pyarrow.array([None if one is None else str(one) for one in found], pyarrow.string())
    return found


def _column(
    name: str, cells: Any, is_time: bool, reading: TableReading, known: Types, declared: Types
) -> Column:
    """Only its type and the model decide, so that a few rows are read as many are."""
    column = Column(0, name, name, [], Role.NUMBER)
    if isinstance(cells, list):
        return column
    kind, wanted = cells.type, declared.get(name) or known.get(name)
    is_text, is_listed = values.is_text(kind), types.is_dictionary(kind)
    is_coded = types.is_boolean(kind) or (types.is_integer(kind) and is_id_name(name))
    is_temporal = types.is_temporal(kind) and not types.is_duration(kind)
    if is_temporal or is_time or (is_text and wanted != "category"):
        column.cells = values.as_cells(cells[:SAMPLE_ROWS])
    if (declared.get(name) or (None if is_listed else wanted)) == "number":
        if name in reading.numbers:
            column.decimal, column.unit = reading.numbers[name]
    elif is_text or is_listed or is_coded or declared.get(name):
        column.keep_as_text(Role.CATEGORY)
    if is_temporal or is_time or (is_text and not wanted and column.has_dates):
        column.role = Role.TIME
    return column


def _as_feature(column: Column, cells: Any, first_row: int) -> Packed:
    if not isinstance(cells, list):
        return values.as_feature(column, cells)[0]
    found = []
    for number, value in enumerate(cells, first_row):
        try:
            found.append(as_value(column.name, value))
        except ValueError as error:
            raise ValueError(f"row {number}: {error}") from None
    return Packed.of(found)
