"""Columns of MessagePack values, and the maps that are made of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from granulo.models.arrays import Bytes, Flags, Floats, Ints
from granulo.models.runtime.buffers import copy_bytes
from granulo.models.runtime.kernel import entry
from granulo.pipeline.formats.schema import pack, unpack

NIL, FLOAT_64, STR_8, ARRAY_32, MAP_32 = 0xC0, 0xCB, 0xD9, b"\xdd", b"\xdf"
FLOAT = np.dtype([("tag", "u1"), ("value", ">f8")])


@dataclass(frozen=True, slots=True)
class Packed:
    """It holds a value for each row, as a span of `data`. An empty span is a missing value.

    Spans may be shared and in any order, so choosing rows copies no value. A stack of columns has
    a row of `starts` and of `ends` for each.
    """

    data: Bytes
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Packed":
        return cls.of_bytes([b"" if value is None else pack(value) for value in values])

    @classmethod
    def of_bytes(cls, values: Sequence[bytes]) -> "Packed":
        bounds = np.array([0, *accumulate(map(len, values))], np.int64)
        return cls(np.frombuffer(bytearray().join(values), np.uint8), bounds[:-1], bounds[1:])

    @classmethod
    def missing(cls, rows: int) -> "Packed":
        return cls(np.empty(0, np.uint8), *np.zeros((2, rows), np.int64))

    @classmethod
    def numbers(cls, values: Floats) -> "Packed":
        """Pack a column or a stack of them. NaN is missing."""
        cells = np.empty(values.shape, FLOAT)
        cells["tag"], cells["value"] = FLOAT_64, values
        starts = np.arange(0, cells.nbytes, FLOAT.itemsize).reshape(values.shape)
        ends = starts + FLOAT.itemsize * (values == values)
        return cls(cells.reshape(-1).view(np.uint8), starts, ends)

    @classmethod
    def numerals(cls, numbers: Ints, prefix: bytes = b"") -> "Packed":
        """Pack positive numbers as text, each after the prefix."""
        most, head = len(str(numbers.max(initial=1))), 2 + len(prefix)
        cells = np.empty((len(numbers), head + most), np.uint8)
        for place in range(most):
            cells[:, -1 - place] = ord("0") + numbers // 10**place % 10
        digits = np.searchsorted(10 ** np.arange(most), numbers, "right")
        data, ends = cells.reshape(-1), np.arange(1, len(numbers) + 1) * (head + most)
        starts = ends - digits - head
        header: list[Any] = [STR_8, digits + len(prefix), *prefix]
        for position, byte in enumerate(header):
            data[starts + position] = byte
        return cls(data, starts, ends)

    def __len__(self) -> int:
        return int(self.starts.shape[-1])

    def __getitem__(self, rows: slice | NDArray[Any]) -> "Packed":
        return Packed(self.data, self.starts[rows], self.ends[rows])

    @property
    def is_given(self) -> Flags:
        return self.ends > self.starts

    def only(self, is_kept: Flags) -> "Packed":
        return Packed(self.data, self.starts, np.where(is_kept, self.ends, self.starts))

    def changed(self, rows: Ints, values: "Packed") -> "Packed":
        if not len(rows):
            return self
        chosen = np.arange(len(self))
        chosen[rows] = np.arange(len(values)) + len(self)
        return concatenated([self, values])[chosen]

    def tolist(self) -> list[Any]:
        content = joined([b""], self).data.tobytes()
        values: list[Any] = unpack(ARRAY_32 + len(self).to_bytes(4) + content)
        return values

    def spans(self) -> list[bytes]:
        content = self.data.data
        bounds = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [bytes(content[start:end]) for start, end in bounds]

    def compact(self) -> "Packed":
        """Give the same values end to end, with nothing else in `data`."""
        return joined([b""], self, writes_nil=False)


def concatenated(columns: Sequence[Packed]) -> Packed:
    # A few rows of a long column must not bring all its data along.
    columns = [c if len(c.data) <= 16 * len(c) or _is_dense(c) else c.compact() for c in columns]
    shifts = np.cumsum([0, *(len(column.data) for column in columns)])
    shift = np.repeat(shifts[:-1], list(map(len, columns)))
    starts, ends = np.concatenate([c.starts for c in columns]), [c.ends for c in columns]
    data = np.concatenate([column.data for column in columns])
    return Packed(data, starts + shift, np.concatenate(ends) + shift)


def _is_dense(column: Packed) -> bool:
    return bool(len(column.data) <= 2 * (column.ends - column.starts).sum())


def stacked(columns: Sequence[Packed]) -> Packed:
    whole, shape = concatenated(columns), (len(columns), len(columns[0]))
    return Packed(whole.data, whole.starts.reshape(shape), whole.ends.reshape(shape))


def maps(names: Sequence[str], stack: Packed) -> Packed:
    """Make a map of each row of a stack, which has at least one column."""
    first, *others = map(pack, names)
    return joined([MAP_32 + len(names).to_bytes(4) + first, *others], stack)


def ragged_maps(names: Packed, values: Packed, sizes: Ints) -> Packed:
    """Make maps of these sizes, from entries that are in the maps' order."""
    entries = joined([b"", b""], stacked([names, values]))
    bounds, at = np.append(0, entries.ends)[np.append(0, sizes.cumsum())], 4 * np.arange(len(sizes))
    heads = Packed(sizes.astype(">u4").view(np.uint8), at, at + 4)
    bodies = Packed(entries.data, bounds[:-1], bounds[1:])
    return joined([MAP_32, b""], stacked([heads, bodies]), writes_nil=False)


def joined(prefixes: Sequence[bytes], stack: Packed, writes_nil: bool = True) -> Packed:
    """Write each row's values end to end, each after its column's prefix."""
    shape, keys = (len(prefixes), len(stack)), Packed.of_bytes(prefixes)
    starts, ends = (np.ascontiguousarray(a).reshape(shape) for a in (stack.starts, stack.ends))
    size = ends.sum() - starts.sum() + len(stack) * (len(keys.data) + len(prefixes))
    data, bounds = np.empty(size, np.uint8), np.zeros(len(stack) + 1, np.int64)
    _write(data, bounds, keys.data, keys.starts, keys.ends, stack.data, starts, ends, writes_nil)
    return Packed(data[: bounds[-1]], bounds[:-1], bounds[1:])


@entry
def _write(
    target: Bytes,
    bounds: Ints,
    keys: Bytes,
    key_starts: Ints,
    key_ends: Ints,
    data: Bytes,
    starts: Ints,
    ends: Ints,
    writes_nil: bool,
) -> None:
    for row in range(starts.shape[1]):
        at = bounds[row]
        for column in range(starts.shape[0]):
            at = copy_bytes(target, at, keys, key_starts[column], key_ends[column])
            if starts[column, row] < ends[column, row]:
                at = copy_bytes(target, at, data, starts[column, row], ends[column, row])
            elif writes_nil:
                target[at] = NIL
                at += 1
        bounds[row + 1] = at
