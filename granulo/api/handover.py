"""What a backtest's model needs to know of its table, to go on reading as the backtest did."""

from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow

from granulo.api.values import Reading
from granulo.pipeline.inputs.meanings import as_name
from granulo.producers.columns import FEATURE_ROLES, Column, Role, find_column
from granulo.producers.frames import as_text, decoded, judged_columns
from granulo.producers.source import TableOptions


class Handover(NamedTuple):
    reading: Reading
    labels: dict[str, Any]  # as the table has them, by name
    categories: tuple[str, ...]  # that the user named


def from_options(options: TableOptions) -> Handover:
    """For a file, of which only the columns that the user named are known."""
    named = options.label, options.time, options.incumbent, *options.ignore
    skipped = frozenset(filter(None, named))
    return Handover(Reading(options.time, skipped=skipped), {}, options.category)


def from_frame(frame: pyarrow.Table, options: TableOptions) -> Handover:
    columns = judged_columns(frame, options)
    reading = Reading(
        skipped=frozenset(c.name for c in columns if c.role not in FEATURE_ROLES),
        numbers={c.name: _without_cells(c) for c in columns if c.role == Role.NUMBER},
    )
    for column in columns:
        if column.role == Role.TIME and column.read_time:
            reading = replace(reading, time=column.name, read_time=column.read_time)
    label = next(column for column in columns if column.role == Role.LABEL)
    categories = tuple(find_column(columns, reference).name for reference in options.category)
    return Handover(reading, _labels(frame.column(label.position)), categories)


def _without_cells(column: Column) -> Column:
    """So that a pickled model holds none of the table."""
    bare = replace(column, cells=[])
    bare.unit = column.unit
    return bare


def _labels(column: pyarrow.ChunkedArray) -> dict[str, Any]:
    values = decoded(column).unique()
    named = zip(map(as_name, as_text(values)), values.to_pylist(), strict=True)
    kept = [
        (name, value) for name, value in named if isinstance(value, str | int | float | Decimal)
    ]
    return dict(reversed(kept))  # the first of a name wins
