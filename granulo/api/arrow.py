"""From any library's data frame to Arrow, from which a backtest reads."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import pyarrow
from narwhals.dependencies import get_pandas, is_pandas_dataframe, is_pandas_series

from granulo.pipeline.errors import quoted
from granulo.pipeline.inputs.meanings import as_name
from granulo.producers.tables.values import as_cells, decoded


def as_arrow(data: Any, ignored: Collection[str]) -> pyarrow.Table:
    if not is_pandas_dataframe(data):
        return nw.from_native(data, eager_only=True).to_arrow()
    columns = list(nw.from_native(data, eager_only=True).iter_columns())
    if not isinstance(data.index, get_pandas().RangeIndex):  # which only numbers the rows
        levels = [name for name in data.index.names if name is not None and name not in data]
        indexes = (data.index.get_level_values(name).to_series() for name in levels)
        columns += (nw.from_native(index, series_only=True) for index in indexes)
    names = [str(column.name) for column in columns]
    arrays = [
        pyarrow.nulls(len(data))
        if name in ignored and column.dtype == nw.Object
        else as_array(column)
        for name, column in zip(names, columns, strict=True)
    ]
    return pyarrow.table(arrays, names=names)


def as_array(column: nw.Series[Any]) -> Any:
    native = column.to_native()
    try:
        if not is_pandas_series(native):
            return column.to_arrow()
        values = getattr(native.dtype, "categories", native)
        if isinstance(values.dtype, get_pandas().IntervalDtype):  # bins, as `cut` makes them
            native = native.astype("category").cat.rename_categories(str)
        return pyarrow.array(native, from_pandas=True)
    except (pyarrow.ArrowException, OverflowError, TypeError) as error:
        raise ValueError(
            f"column {quoted(column.name)} can't be read: {error}. "
            "Give its values one type, or name it in ignore"
        ) from None


def labels_in(column: pyarrow.ChunkedArray) -> dict[str, Any]:
    """Give its values by the names of their classes. The first of a name wins."""
    values = decoded(column.combine_chunks()).unique()
    named = zip(map(as_name, as_cells(values)), values.to_pylist(), strict=True)
    return {n: v for n, v in reversed(list(named)) if isinstance(v, str | int | float | Decimal)}
