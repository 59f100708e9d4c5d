"""Skimming an Avro record before fastavro reads it.

fastavro trusts its input. It takes a negative index from the end of a union, ignores bytes that are
left over, and would build a billion nulls from six bytes.
"""

from typing import Any

import numpy as np

from granulo.models.arrays import Ints
from granulo.models.runtime.kernel import brief_entry, kernel
from granulo.pipeline.formats.schema import MOST_VALUES, malformed, too_many_values

FIXED, VARINT, SIZED, ENUM, UNION, RECORD, ARRAY, MAP = range(8)
ANY_SIZE, MOST_DEPTH = 2**31, 100
STACK_ROWS = MOST_DEPTH + 1
PRIMITIVES = {
    "null": (FIXED, 0),
    "boolean": (FIXED, 1),
    "float": (FIXED, 4),
    "double": (FIXED, 8),
    "int": (VARINT, 0),
    "long": (VARINT, 0),
    "string": (SIZED, ANY_SIZE),
    "bytes": (SIZED, ANY_SIZE),
}
NAMED = ("record", "error", "enum", "fixed")
BAD_VARINT = -(2**63)
CUT_SHORT, BAD_INDEX, TOO_DEEP, TOO_MANY = range(-1, -5, -1)
PROBLEMS = {
    CUT_SHORT: "a value runs past its end",
    BAD_INDEX: "it chooses a branch or a symbol that its schema lacks",
    TOO_DEEP: f"it is nested over {MOST_DEPTH} deep",
}


class AvroCheck:
    def __init__(self, parsed: Any, named: dict[str, Any]) -> None:
        """Both are as `fastavro.parse_schema` leaves them."""
        self._named, self._numbers = named, dict[str, int]()
        self._nodes, self._children = list[tuple[int, int, int]](), list[int]()
        self._add(parsed)
        # One array is quicker to pass than three: the stack, the nodes, and their children.
        start, end = STACK_ROWS, STACK_ROWS + len(self._nodes)
        nodes = [(kind, size, end + first) for kind, size, first in self._nodes]
        children = [(start + child, 0, 0) for child in self._children]
        self._plan = np.array([(0, 0, 0)] * STACK_ROWS + nodes + children, np.int64)

    def __call__(self, payload: bytes) -> None:
        end = _skim(self._plan, payload)
        if end == TOO_MANY:
            raise too_many_values()
        if end != len(payload):
            raise malformed(
                "Avro", PROBLEMS.get(end) or f"{len(payload) - end} bytes are left over"
            )

    def _add(self, schema: Any) -> int:
        """A node has its kind, a size or a count, and where its children start."""
        if isinstance(schema, str):
            if schema in self._numbers:
                return self._numbers[schema]
            schema = self._named.get(schema) or {"type": schema}
        number = len(self._nodes)
        self._nodes.append((FIXED, 0, 0))
        if isinstance(schema, dict) and schema["type"] in NAMED:
            self._numbers[schema["name"]] = number
        kind, size, parts = self._describe(schema)
        children = list(map(self._add, parts))
        self._nodes[number] = kind, size, len(self._children)
        self._children += children
        return number

    def _describe(self, schema: Any) -> tuple[int, int, list[Any]]:
        if isinstance(schema, list):
            return UNION, len(schema), schema
        match schema:
            case {"type": "record" | "error", "fields": fields}:
                return RECORD, len(fields), [field["type"] for field in fields]
            case {"type": "array", "items": items}:
                return ARRAY, 0, [items]
            case {"type": "map", "values": values}:
                return MAP, 0, [values]
            case {"type": "enum", "symbols": symbols}:
                return ENUM, len(symbols), []
            case {"type": "fixed", "size": size}:
                return FIXED, min(max(int(size), 0), ANY_SIZE), []
        return *PRIMITIVES[schema["type"]], []


@brief_entry
def _skim(plan: Ints, data: bytes) -> int:
    """Where the record ends, or a negative problem."""
    stack, depth, at, values = plan, 0, 0, 0
    stack[0, 0], stack[0, 1] = STACK_ROWS, 0  # a node, and how far it has come
    while depth >= 0:
        kind, size, first = plan[stack[depth, 0]]
        child, number = -1, 0
        if kind == FIXED:
            at += size
        elif kind == RECORD:
            child = first + stack[depth, 1] if stack[depth, 1] < size else -1
            stack[depth, 1] += 1
        elif kind in (ARRAY, MAP):
            if stack[depth, 1] == 0:  # the items left in this block
                number, at = _varint(data, at)
                stack[depth, 1] = abs(number)
                if number < 0:
                    _, at = _varint(data, at)
            if stack[depth, 1] > 0:
                child, stack[depth, 1] = first, stack[depth, 1] - 1
                at = _after_text(data, at, ANY_SIZE) if kind == MAP else at
        elif kind == SIZED:
            at = _after_text(data, at, size)
        else:
            number, at = _varint(data, at)
            if kind != VARINT and at <= len(data) and not 0 <= number < size:
                return BAD_INDEX
        if at > len(data) or (kind in (ARRAY, MAP) and number == BAD_VARINT):
            return CUT_SHORT
        if kind == UNION:
            stack[depth, 0] = plan[first + number, 0]
        elif child < 0:
            depth -= 1
        else:
            depth, values = depth + 1, values + 1
            if depth == MOST_DEPTH or values > MOST_VALUES:
                return TOO_DEEP if depth == MOST_DEPTH else TOO_MANY
            stack[depth, 0], stack[depth, 1] = plan[child, 0], 0
    return at


@kernel
def _varint(data: bytes, at: int) -> tuple[int, int]:
    """With the position after it, which is past the end if it is broken."""
    zigzag = np.uint64(0)
    for position in range(at, min(at + 10, len(data))):
        zigzag |= np.uint64(data[position] & 0x7F) << np.uint64(7 * (position - at))
        if data[position] < 0x80:
            half = np.int64(zigzag >> np.uint64(1))
            return int(~half if zigzag & np.uint64(1) else half), position + 1
    return 0, len(data) + 1


@kernel
def _after_text(data: bytes, at: int, most: int) -> int:
    size, at = _varint(data, at)
    return at + size if 0 <= size <= most else len(data) + 1
