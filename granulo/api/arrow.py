"""From any library's data frame to Arrow, from which a backtest reads."""

from collections.abc import Collection, Mapping, Sized
from contextlib import suppress
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow
from narwhals.dependencies import get_pandas, is_pandas_dataframe

from granulo.pipeline.errors import quoted
from granulo.pipeline.inputs.meanings import as_name
from granulo.producers.tables.values import as_cells, decoded


def columns_of(data: Any) -> list[Any] | None:
    """Give a table's series, or None if it is no table. narwhals would slow down pandas's."""
    if is_pandas_dataframe(data):
        return [series for _, series in data.items()]
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return list(frame.iter_columns()) if isinstance(frame, nw.DataFrame) else None


def named_indexes(data: Any) -> list[Any]:
    """Give the levels of a pandas table's index that say something, as series."""
    if not is_pandas_dataframe(data) or isinstance(data.index, get_pandas().RangeIndex):
        return []
    levels = [name for name in data.index.names if name is not None and name not in data]
    return [data.index.get_level_values(name).to_series() for name in levels]


def as_arrow(data: Any, ignored: Collection[str]) -> pyarrow.Table:
    frame = nw.from_native(data, eager_only=True)
    if not is_pandas_dataframe(data):
        return frame.to_arrow()
    columns = (columns_of(data) or []) + named_indexes(data)
    names = [str(column.name) for column in columns]
    arrays = [
        pyarrow.nulls(len(data)) if name in ignored and column.dtype == object else as_array(column)
        for name, column in zip(names, columns, strict=True)
    ]
    return pyarrow.table(arrays, names=names)


def as_array(column: Any) -> Any:
    try:
        if isinstance(column, nw.Series):
            return column.to_arrow()
        values, kind = column.values, column.dtype  # which Arrow takes sooner than a series
        if isinstance(getattr(kind, "categories", column).dtype, get_pandas().IntervalDtype):
            values = column.astype("category").cat.rename_categories(str)  # bins, as from `cut`
        if kind.kind == "O" and (nested := _as_nested(values)) is not None:
            return nested
        return pyarrow.array(column if kind.kind == "M" else values, from_pandas=True)
    except (pyarrow.ArrowException, OverflowError, TypeError) as error:
        raise ValueError(
            f"column {quoted(column.name)} can't be read: {error}. "
            "Give its values one type, or name it in ignore"
        ) from None


def _as_nested(values: Any) -> Any:
    """Arrow would make a field of every key in the column, which for words is far too many."""
    if not isinstance(next((one for one in values if isinstance(one, Sized)), None), Mapping):
        return None
    rows = [list(one.items()) if isinstance(one, Mapping) else one for one in values]
    with suppress(pyarrow.ArrowException):
        kind = pyarrow.map_(pyarrow.string(), pyarrow.float64())
        return pyarrow.array(rows, kind, from_pandas=True)
    return None


def labels_in(column: pyarrow.ChunkedArray) -> dict[str, Any]:
    """Give its values by the names of their classes. The first of a name wins."""
    values = decoded(column.combine_chunks()).unique()
    named = zip(map(as_name, as_cells(values)), values.to_pylist(), strict=True)
    return {n: v for n, v in reversed(list(named)) if isinstance(v, str | int | float | Decimal)}
