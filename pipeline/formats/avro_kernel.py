"""Turning an Avro record into MessagePack, by a plan that was made from its schema.

It trusts nothing: a library would take a negative index from the end of a union, ignore bytes that
are left over, and build a billion nulls from six bytes.
"""

from typing import Any, NamedTuple

import numpy as np

from granulo.models.arrays import Bytes, Ints
from granulo.models.runtime.buffers import ask, copy_bytes
from granulo.models.runtime.kernel import brief_entry, checked, kernel
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.formats.schema import MOST_VALUES
from granulo.pipeline.inputs.wire import read_field, read_number, read_varint, write_number

NULL, BOOLEAN, FLOAT, DOUBLE, LONG, STRING, BYTES, FIXED = range(8)  # the scalars
ENUM, UNION, RECORD, ARRAY, MAP = range(8, 13)
MOST_DEPTH = 100
FULL, TOO_LARGE, BAD_INDEX, TOO_DEEP, TOO_MANY, NO_RECORD = range(-1, -7, -1)
# MessagePack's marks. The longest form of each is valid for any size.
NIL, FALSE, FLOAT_64, INT_64 = 0xC0, 0xC2, 0xCB, 0xD3
BIN_32, STR_32, ARRAY_32, MAP_32 = 0xC6, 0xDB, 0xDD, 0xDF
SHORT_MAP, MAP_16 = 0x80, 0xDE  # a converter may write these

# A plan's rows are the stack, the nodes, and their children. A node has its kind, a size or a
# count, its first child, and the address of a function from its MessagePack to what that stands
# for. A child has its node, and where its name or symbol starts and ends in the output's buffer,
# which has those in front. A row of the stack has a node, the items left in its block, the items so
# far, and where its output starts.
PLAN_COLUMNS, STACK_ROWS = 4, MOST_DEPTH + 1
CONVERTED_BYTES = 1024  # more than any converted value takes
MOST_GROWTH_BYTES = 2**24  # of a record's MessagePack, over what its own size explains


class Plan(NamedTuple):
    """A plan says how to read the records of one schema, and has room for the result."""

    rows: Ints
    out: Bytes
    start: int  # of a record in `out`, after the names
    check_text: int  # the address of a function that raises unless it is given UTF-8


NO_PLAN = Pinned(Plan(np.empty((0, PLAN_COLUMNS), np.int64), np.empty(0, np.uint8), 0, 0))


@brief_entry
def transcode_one(plan: Pinned[Plan], data: bytes, at: int) -> tuple[int, int]:
    return transcode(plan.value, data, at)


@kernel
def transcode(plan: Plan, data: Bytes | bytes, at: int) -> tuple[int, int]:
    """Return where the record ends in `data`, or a negative problem, and where it ends in `out`."""
    rows, out, end, check_text = plan
    step = end + 2 * len(data) + CONVERTED_BYTES  # the most that one value can add
    most = min(len(out) - step, MOST_GROWTH_BYTES + step)
    depth, values, node = 0, 0, STACK_ROWS
    while depth >= 0:
        if end > most:
            return FULL if most < MOST_GROWTH_BYTES + step else TOO_LARGE, end
        frame = rows[depth]
        if node >= 0:
            frame[0], frame[1], frame[2], frame[3] = node, 0, 0, end
        kind, size, first, convert = rows[frame[0]]
        child = -1
        if kind in (ENUM, UNION):
            number, at = read_varint(data, at)
            if not 0 <= number < size:
                return BAD_INDEX, end
            node, start, stop, _ = rows[first + number]
            end = copy_bytes(out, end, out, start, stop)
            if kind == UNION:
                continue
        elif kind < ENUM:
            at, end = _write_scalar(kind, size, data, at, out, end, check_text)
        else:
            end += 5 * (node >= 0)  # for its count, which is known at its end
            if kind == RECORD:
                child = first + frame[2] if frame[2] < size else -1
            else:
                at, has_more = _next_item(data, at, frame)
                child = first if has_more else -1
            if child < 0:
                _write_marked(out, frame[3], ARRAY_32 if kind == ARRAY else MAP_32, 4, frame[2])
            elif kind == MAP:
                at, end = _write_scalar(STRING, size, data, at, out, end, check_text)
        if child < 0:
            if convert:
                end = frame[3] + ask(convert, out, frame[3], end, out[frame[3] :])
            depth, node = depth - 1, -1
            continue
        frame[2], depth, values = frame[2] + 1, depth + 1, values + 1
        if depth == MOST_DEPTH or values > MOST_VALUES:
            return TOO_DEEP if depth == MOST_DEPTH else TOO_MANY, end
        node, start, stop, _ = rows[child]
        end = copy_bytes(out, end, out, start, stop)
    mark = out[plan.start]
    return at if mark >> 4 == SHORT_MAP >> 4 or mark in (MAP_16, MAP_32) else NO_RECORD, end


@checked
def _next_item(data: Any, at: int, frame: Any) -> tuple[int, bool]:
    """Of an array or a map, whose items come in blocks. A negative count has a size after it."""
    if frame[1] == 0:
        count, at = read_varint(data, at)
        if count < 0:
            _, at = read_varint(data, at)
        frame[1] = abs(max(count, -MOST_VALUES - 1))
    frame[1] -= 1
    return at, frame[1] >= 0


@checked
def _write_scalar(
    kind: int, size: int, data: Any, at: int, out: Bytes, end: int, check_text: int
) -> tuple[int, int]:
    """Return the positions after it in `data` and in `out`."""
    if kind == NULL:
        return at, _write_marked(out, end, NIL, 0, 0)
    if kind == BOOLEAN:
        return at + 1, _write_marked(out, end, FALSE + (data[at] != 0), 0, 0)
    if kind == LONG:
        number, at = read_varint(data, at)
        return at, _write_marked(out, end, INT_64, 8, number)
    if kind == DOUBLE:
        return at + 8, _write_marked(out, end, FLOAT_64, 8, read_number(data, at + 7, 8, -1))
    if kind == FLOAT:
        single = np.uint32(read_number(data, at + 3, 4, -1)).view(np.float32)
        return at + 4, _write_marked(out, end, FLOAT_64, 8, int(np.float64(single).view(np.int64)))
    if kind != FIXED:
        at, size, _ = read_field(data, at)
    start = _write_marked(out, end, STR_32 if kind == STRING else BIN_32, 4, size)
    end, bits = copy_bytes(out, start, data, at, at + size), 0
    if kind == STRING:
        for byte in out[start:end]:
            bits |= byte
        if bits >= 0x80:
            ask(check_text, out, start, end, out[end:])
    return at + size, end


@checked
def _write_marked(out: Bytes, at: int, mark: int, size: int, number: int) -> int:
    out[at] = mark
    write_number(out, at + 1, size, 1, number)
    return at + 1 + size
