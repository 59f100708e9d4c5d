"""From tables to dicts. Where a column's type tells more than a value, a backtest is followed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, time
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from granulo.api.arrow import as_array
from granulo.api.values import Features, Moment, Reading, plain
from granulo.pipeline.inputs.events import UNREADABLE, list_names
from granulo.pipeline.settings import FeatureType
from granulo.producers.columns import Column, Role
from granulo.producers.features import cell_reader
from granulo.producers.frames import as_text, is_readable
from granulo.producers.tables import SAMPLE_ROWS

Types = Mapping[str, FeatureType]


def rows_of(table: Any, reading: Reading, known: Types, declared: Types) -> Iterator[Features]:
    """Of a data frame, an Arrow table, a 2-D array, or any number of dicts."""
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        return positional_rows(table)
    if (index := nw.maybe_get_index(frame)) is not None:  # a backtest reads an index with a name
        used = {*known, reading.time} - {None, *frame.columns}
        if levels := [name for name in index.names if name in used]:
            frame = nw.from_native(table.reset_index(levels), eager_only=True)
    columns = {c.name: _values(c, reading, known, declared) for c in frame.iter_columns()}
    times = [
        n for n, values in columns.items() if str(n) not in reading.skipped and _are_times(values)
    ]
    for name in times[1:]:  # or it would stand in for the first, where that is missing
        del columns[name]
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def positional_rows(table: Any, names: Sequence[Any] | None = None) -> Iterator[Features]:
    """Rows that are dicts already stay as they are."""
    if hasattr(table, "tocsr"):  # what a sparse matrix leaves out is 0, and not missing
        matrix = table.tocsr()
        starts = range(0, matrix.shape[0], SAMPLE_ROWS)
        table = (row for n in starts for row in matrix[n : n + SAMPLE_ROWS].toarray())
    elif isinstance(table, np.matrix):
        table = np.asarray(table)
    elif isinstance(table, Mapping | str) or not isinstance(table, Iterable):
        raise TypeError(f"give a table or a list of dicts, and not a {type(table).__name__}")
    for row in table:
        if isinstance(row, list | tuple | np.ndarray):
            values = (
                row.tolist() if isinstance(row, np.ndarray) and row.dtype.kind in "biuf" else row
            )
            yield dict(zip(names or list_names(len(row)), values, strict=True))
        else:
            yield row


def _values(series: nw.Series[Any], reading: Reading, known: Types, declared: Types) -> list[Any]:
    name, is_text = str(series.name), series.dtype == nw.String
    is_category = series.dtype in (nw.Categorical, nw.Enum) or declared.get(name) == "category"
    if name in reading.skipped or not (is_text or is_category) or not (cells := _cells(series)):
        return series.to_list()
    column = Column(0, name, name, cells[:SAMPLE_ROWS])
    wanted = declared.get(name) or (None if is_category else known.get(name))
    if wanted == "number":
        column.role = Role.NUMBER
        column = reading.numbers.get(name, column)
    else:
        column.keep_as_text(Role.CATEGORY)
    if not (wanted or is_category) and column.has_dates:
        times = map(column.read_time or (lambda _: None), cells)
        return [None if seconds is None else Moment(seconds) for seconds in times]
    return [None if value is UNREADABLE else value for value in map(cell_reader(column), cells)]


def _cells(series: nw.Series[Any]) -> list[str] | None:
    """None if its values must be judged one by one."""
    try:
        array = as_array(series)
    except ValueError:
        return None
    return as_text(array) if is_readable(array.type) else None


def _are_times(values: list[Any]) -> bool:
    first = next((value for value in map(plain, values) if value is not None), None)
    return isinstance(first, date | time | Moment)
