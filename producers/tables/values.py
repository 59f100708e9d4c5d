"""From Arrow's columns to packed values.

Arrow converts the cells that have a usual form, and Python each distinct one of the others.
Arrow's own conversions to and from numpy are avoided, since they import pandas.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray
from pyarrow import compute, types

from granulo.models.arrays import Flags, Floats, Ints
from granulo.pipeline.inputs.meanings import (
    LAST_DATE,
    LATEST_EPOCH,
    TimeForm,
    as_boolean,
    is_fraction,
    is_id_name,
    is_missing,
    parse_time,
)
from granulo.producers.packed import Packed, joined, stacked
from granulo.producers.tables.cells import NUMBER_READERS, USUAL, as_amount
from granulo.producers.tables.columns import Column, Role

UNREADABLE: dict[str, Any] = {}  # a stream counts it, and takes it as missing
NO_ROWS: Ints = np.empty(0, np.int64)
PAIR = b"\x92"  # in MessagePack
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def as_feature(column: Column, cells: pyarrow.Array) -> tuple[Packed, Ints]:
    """Give its values, and the rows in which a column of numbers has something else."""
    if has_pairs(cells):
        ends = [Packed.numbers(_floats(compute.list_element(cells, end))) for end in (0, 1)]
        return joined([PAIR, b""], stacked(ends)).only(ends[0].is_given & ends[1].is_given), NO_ROWS
    if column.role == Role.NESTED:
        return Packed.of(_nested_values(cells)), NO_ROWS
    if column.role == Role.PROSE:
        return as_names(column, cells), NO_ROWS
    if column.role == Role.CATEGORY:
        return _by_value(cells, lambda cell: _category(column, cell)), NO_ROWS
    numbers, strays = as_numbers(column, cells)
    if column.role == Role.UNSEEN and len(strays):  # the stream will settle its type
        return numbers.changed(strays, as_names(column, cells)[strays]), NO_ROWS
    if len(strays):
        numbers = numbers.changed(strays, Packed.of([UNREADABLE] * len(strays)))
    return numbers, strays


def as_names(column: Column, cells: pyarrow.Array) -> Packed:
    return _by_value(cells, lambda cell: None if column.is_missing(cell) else cell)


def as_ids(column: Column, cells: pyarrow.Array) -> Packed:
    """pandas writes 7 as 7.0 in a column that has gaps, and then two files would differ."""
    return as_names(column, compute.replace_substring_regex(as_text(cells), r"^(\d+)\.0$", r"\1"))


def as_numbers(column: Column, cells: pyarrow.Array) -> tuple[Packed, Ints]:
    """Give them, and the rows whose cell is neither a number nor missing."""
    numbers = _usual_numbers(cells := decoded(cells), column.decimal)
    is_odd = ~np.isfinite(numbers)
    if np.count_nonzero(is_odd) == cells.null_count:
        return Packed.numbers(numbers), NO_ROWS
    odd = np.flatnonzero(is_odd)
    found, codes = distinct(taken(cells, odd))
    is_gap = np.array(
        list(map(is_missing if column.role == Role.NUMBER else column.is_missing, found))
    )
    numbers[odd] = np.array([read_number(column, cell) for cell in found], float)[codes]
    return Packed.numbers(numbers), odd[np.isnan(numbers[odd]) & ~is_gap[codes]]


def read_number(column: Column, cell: str) -> float | None:
    read = NUMBER_READERS[column.decimal]
    if (number := read(cell)) is not None:
        return number
    if (amount := as_amount(cell)) and amount.unit in ("", column.unit):
        return read(amount.numeral)
    return as_boolean(cell) if column.role == Role.NUMBER else None


def as_seconds(cells: pyarrow.Array, form: TimeForm) -> Floats:
    """Give seconds since 1970, and NaN where there is no time."""
    kind = (cells := decoded(cells)).type
    if types.is_timestamp(kind) or types.is_date(kind) or is_text(kind):
        for zone in None, "UTC":  # Arrow reads ISO 8601 if all have a zone, or if none has
            with suppress(pyarrow.ArrowException):
                moments = pyarrow.timestamp("us", zone)
                cells[:1].cast(moments, safe=False)  # many failures take long
                ticks = cells.cast(moments, safe=False).view(pyarrow.int64())
                return _floats(ticks) / PER_SECOND["us"]
    seconds = _usual_numbers(cells, "point")
    epochs = np.count_nonzero(np.isfinite(seconds) & (seconds > LAST_DATE))
    if epochs + cells.null_count < len(cells):
        found, codes = distinct(cells)
        return np.array([parse_time(cell, form) for cell in found], float)[codes]
    while (is_finer := seconds > LATEST_EPOCH).any():
        seconds[is_finer] /= 1000
    return seconds


def _nested_values(cells: pyarrow.Array) -> list[Any]:
    """A record has a null for each key that only other rows have, and a map comes as pairs."""
    rows: list[Any] = cells.to_pylist()
    if types.is_struct(cells.type) or types.is_map(cells.type):
        rows = [row if row is None else dict(row).items() for row in rows]
        return [
            {key: part for key, part in row if part is not None} if row else None for row in rows
        ]
    return [row and [tag for tag in row if tag is not None] for row in rows]


def _category(column: Column, cell: str) -> Any:
    if column.is_missing(cell):
        return None
    # As plain text, a stream would take these for a measurement, or for a missing value.
    is_misleading = is_fraction(cell) or (column.is_verbatim and is_missing(cell))
    is_wrapped = column.is_forced or (is_misleading and not is_id_name(column.name))
    return {"category": cell} if is_wrapped else cell


def _usual_numbers(cells: pyarrow.Array, decimal: str) -> Floats:
    """The other cells are not finite."""
    if types.is_integer(cells.type) or types.is_float64(cells.type):
        return _floats(cells)
    # By way of text, a float32's 0.1 is the 0.1 that a CSV file would have.
    text, mark = as_text(cells), "," if decimal == "comma" and is_text(cells.type) else "."
    if mark == ".":
        with suppress(pyarrow.ArrowInvalid):
            _floats(text[:32])  # many failures take long
            return _floats(text)
    usual = np.flatnonzero(as_flags(compute.match_substring_regex(text, USUAL.format(mark))))
    numbers, text = np.full(len(cells), np.nan), taken(text, usual)
    numbers[usual] = _floats(compute.replace_substring(text, ",", ".") if mark == "," else text)
    return numbers


def _by_value(cells: pyarrow.Array, read: Callable[[str], Any]) -> Packed:
    found, codes = distinct(cells)
    return Packed.of(map(read, found))[codes]


def distinct(cells: pyarrow.Array) -> tuple[list[str], NDArray[np.int32]]:
    encoded = as_text(cells).dictionary_encode(null_encoding="encode")
    return as_cells(encoded.dictionary), _view(encoded.indices, np.int32)


def is_text(kind: pyarrow.DataType) -> bool:
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_readable(kind: pyarrow.DataType) -> bool:
    kind = kind.value_type if types.is_dictionary(kind) else kind
    return bool(is_text(kind) or types.is_primitive(kind) or types.is_decimal(kind))


def is_nested(kind: pyarrow.DataType) -> bool:
    """Say whether it holds lists of text, or dicts of text, numbers or booleans."""
    if types.is_struct(kind):
        return all(_is_plain(field.type) for field in kind)
    if types.is_map(kind):
        return is_text(kind.key_type) and _is_plain(kind.item_type)
    if not _is_list(kind):
        return False
    return is_text(kind.value_type) or types.is_dictionary(kind.value_type)


def _is_plain(kind: pyarrow.DataType) -> bool:
    tests = is_text, types.is_integer, types.is_floating, types.is_boolean, types.is_null
    return any(test(kind) for test in tests)


def _is_list(kind: pyarrow.DataType) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def has_pairs(cells: pyarrow.Array) -> bool:
    if not _is_list(kind := cells.type):
        return False
    is_numeric = types.is_integer(kind.value_type) or types.is_floating(kind.value_type)
    lengths: list[int] = compute.list_value_length(cells).unique().drop_null().to_pylist()
    return bool(is_numeric) and lengths == [2]


def decoded(cells: pyarrow.Array) -> pyarrow.Array:
    """Give a categorical column's own values, and a duration's seconds."""
    if types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if types.is_duration(cells.type):
        ticks = cells.view(pyarrow.int64()).cast(pyarrow.float64(), safe=False)
        return compute.divide(ticks, PER_SECOND[cells.type.unit])
    return cells


def as_text(cells: pyarrow.Array) -> pyarrow.Array:
    """The low end of a pair stands in for it."""
    if not is_readable(cells.type):
        cells = compute.list_element(cells, 0) if has_pairs(cells) else pyarrow.nulls(len(cells))
    return cells if types.is_string(cells.type) else decoded(cells).cast(pyarrow.string())


def as_cells(cells: pyarrow.Array) -> list[str]:
    return [cell.strip() if cell else "" for cell in as_text(cells).to_pylist()]


def as_flags(cells: pyarrow.Array) -> Flags:
    """A null is false."""
    is_set = compute.and_kleene(cells.is_valid(), cells.cast(pyarrow.bool_()))
    return _view(is_set.cast(pyarrow.uint8()), np.bool_)


def taken(cells: pyarrow.Array, rows: Ints) -> pyarrow.Array:
    buffers = [None, pyarrow.py_buffer(rows)]
    return cells.take(pyarrow.Array.from_buffers(pyarrow.int64(), len(rows), buffers))


def _floats(cells: pyarrow.Array) -> Floats:
    floats = cells if types.is_float64(cells.type) else cells.cast(pyarrow.float64(), safe=False)
    numbers = _view(floats, np.float64).copy()
    if cells.null_count:
        numbers[as_flags(cells.is_null())] = np.nan
    return numbers


def _view(cells: pyarrow.Array, kind: type) -> NDArray[Any]:
    start = cells.offset
    return np.frombuffer(cells.buffers()[1] or b"", kind, start + len(cells))[start:]
