"""Avro records. fastavro checks a schema and resolves its names, and a kernel reads the records."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import fastavro
import numpy as np

from granulo.models.runtime.pinning import Pinned
from granulo.models.state import padded
from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats import avro_kernel as kinds
from granulo.pipeline.formats.avro_kernel import (
    MOST_DEPTH,
    MOST_GROWTH_BYTES,
    PLAN_COLUMNS,
    STACK_ROWS,
    Plan,
    transcode_one,
)
from granulo.pipeline.formats.changes import MARKS
from granulo.pipeline.formats.schema import (
    Document,
    Schema,
    UnusableSchemaError,
    malformed,
    pack,
    parse_json,
    too_many_values,
    unpack,
)
from granulo.pipeline.formats.values import Convert, converter, scaled, unless_raw

KEPT = ("type", "name", "namespace", "symbols", "size")  # many defaults in use are invalid
CONVERTER = "granulo.converter"
PRIMITIVES = {
    "null": kinds.NULL,
    "boolean": kinds.BOOLEAN,
    "float": kinds.FLOAT,
    "double": kinds.DOUBLE,
    "int": kinds.LONG,
    "long": kinds.LONG,
    "string": kinds.STRING,
    "bytes": kinds.BYTES,
}
PROBLEMS = {
    kinds.BAD_INDEX: "it chooses a branch or a symbol that its schema lacks",
    kinds.TOO_DEEP: f"it is nested over {MOST_DEPTH} deep",
    kinds.NO_RECORD: "its schema is not a record's",
}
MOST_FIXED_BYTES = 2**31

Child = tuple[Any, str | None, bytes]  # a schema, its field's name, and what is written before it


def _check_text(text: bytes) -> bytes:
    text.decode()
    return b""


class AvroReader:
    """It holds the plan that the kernel follows for one schema, and the buffer that it fills."""

    def __init__(self, schema: Schema) -> None:
        self._name_fields, self._named = schema.name_fields, dict[str, Any]()
        self._nodes, self._children = list[tuple[int, ...]](), list[tuple[int, ...]]()
        self._numbers: dict[str, int] = {}  # of the nodes of named types
        self._names = bytearray()  # of fields and symbols, as MessagePack
        self._functions: list[Callable[[bytes], bytes]] = []  # alive for the kernel to ask
        self._raw_leaves = 0  # that leave it to their parent whether their bytes are a name
        try:
            for text in schema.imports.values():
                fastavro.parse_schema(_bare(parse_json(text)), self._named)
            # In a record, as fastavro finds no names from a bare union.
            whole = {"name": "whole", "type": _bare(parse_json(schema.text))}
            outer = {"type": "record", "name": "_", "fields": [whole]}
            parsed: Any = fastavro.parse_schema(outer, self._named)
            self._add(root := parsed["fields"][0]["type"], "")
        except Exception as error:  # fastavro has no base class for its own
            raise UnusableSchemaError(f"it is not an Avro schema: {error!r}") from None
        children_at = STACK_ROWS + len(self._nodes)
        nodes = [(kind, size, children_at + first, to) for kind, size, first, to in self._nodes]
        rows = np.array([(0,) * PLAN_COLUMNS] * STACK_ROWS + nodes + self._children)
        out = np.frombuffer(self._names + bytes(kinds.CONVERTED_BYTES), np.uint8)
        self._plan = Pinned(Plan(rows, out, len(self._names), id(_check_text)))
        self.bare_plan = self._plan if self._has_no_wrapper(root) else None  # for a whole batch

    def __call__(self, payload: bytes) -> Document | bytes:
        packed, end = self._read(payload, 0)
        if end != len(payload):
            raise malformed("Avro", f"{len(payload) - end} bytes are left over")
        return packed if self.bare_plan else unpack(packed)

    def each_packed(self, block: bytes, count: int) -> Iterator[bytes]:
        """Read the records in a block of a container file."""
        at = 0
        for _ in range(count):
            packed, at = self._read(block, at)
            yield packed

    def _read(self, data: bytes, at: int) -> tuple[bytes, int]:
        plan = self._plan.value
        try:
            after, end = transcode_one(self._plan, data, at)
        except IndexError:
            raise malformed("Avro", "a value runs past its end") from None
        except UnicodeError as error:
            raise malformed("Avro", error) from None
        if after == kinds.FULL:
            self._plan.replace(plan._replace(out=padded(plan.out, 2 * len(plan.out))))
            return self._read(data, at)
        if after == kinds.TOO_LARGE:
            problem = f"with its schema's names, the record takes over {MOST_GROWTH_BYTES:,} bytes"
            raise RefusedError(Cause.OVER_LIMIT, problem)
        if after < 0:
            raise malformed("Avro", PROBLEMS[after]) if after in PROBLEMS else too_many_values()
        return plan.out.data[plan.start : end].tobytes(), after

    def _has_no_wrapper(self, schema: Any) -> bool:
        if isinstance(schema, list):
            return all(map(self._has_no_wrapper, schema))
        schema = self._defined(schema)
        names = (field["name"] for field in schema.get("fields", ()))
        return schema["type"] != "map" and MARKS.isdisjoint(names)

    def _defined(self, schema: Any) -> Any:
        return (self._named.get(schema) or {"type": schema}) if isinstance(schema, str) else schema

    def _add(self, schema: Any, field: str | None) -> int:
        """Return its node's row. With no `field`, raw bytes are left for the parent to convert."""
        schema = self._defined(schema)
        is_shared = isinstance(schema, dict) and schema["type"] in ("record", "error", "enum")
        number = STACK_ROWS + len(self._nodes)
        if is_shared and self._numbers.setdefault(schema["name"], number) != number:
            return self._numbers[schema["name"]]
        self._nodes.append(())
        kind, size, parts = _describe(schema, field)
        children, raw_before = [], self._raw_leaves
        for part, name, before in parts:
            self._names += before
            span = len(self._names) - len(before), len(self._names)
            children.append((0 if part is None else self._add(part, name), *span, 0))
        steps: list[Convert] = [] if kind == kinds.UNION else list(schema.get(CONVERTER, ()))
        if kind in (kinds.BYTES, kinds.FIXED) and field is not None:
            steps.append(partial(unless_raw, field=field, name_fields=self._name_fields))
        self._raw_leaves += kind in (kinds.BYTES, kinds.FIXED) and field is None
        if kind in (kinds.RECORD, kinds.MAP) and self._raw_leaves > raw_before:
            self._raw_leaves = raw_before
            steps.append(self._without_raw)
        if steps:
            self._functions.append(partial(_converted, steps))
        function = id(self._functions[-1]) if steps else 0
        self._nodes[number - STACK_ROWS] = kind, size, len(self._children), function
        self._children += children
        return number

    def _without_raw(self, parts: Document) -> Any:
        match parts:
            case {"scale": int(scale), "value": bytes(whole)} if len(parts) == 2:
                return scaled(whole, scale)  # Debezium's VariableScaleDecimal
        return {name: unless_raw(part, name, self._name_fields) for name, part in parts.items()}


def _converted(steps: list[Convert], packed: bytes) -> bytes:
    value = unpack(packed)
    for step in steps:
        value = step(value)
    return pack(value)


def _describe(schema: Any, field: str | None) -> tuple[int, int, list[Child]]:
    """Return a type's kind, its size or count, and its children."""
    if isinstance(schema, list):
        return kinds.UNION, len(schema), [(branch, field, b"") for branch in schema]
    match schema:
        case {"type": "record" | "error", "fields": fields}:
            is_decimal = {one["name"] for one in fields} == {"scale", "value"}
            parts = [
                (f["type"], None if is_decimal else f["name"], pack(f["name"])) for f in fields
            ]
            return kinds.RECORD, len(fields), parts
        case {"type": "array", "items": items}:
            return kinds.ARRAY, 0, [(items, "", b"")]
        case {"type": "map", "values": values}:
            return kinds.MAP, 0, [(values, None, b"")]
        case {"type": "enum", "symbols": symbols}:
            return kinds.ENUM, len(symbols), [(None, None, pack(symbol)) for symbol in symbols]
        case {"type": "fixed", "size": size}:
            return kinds.FIXED, min(max(int(size), 0), MOST_FIXED_BYTES), []
    return PRIMITIVES[schema["type"]], 0, []


def _bare(schema: Any) -> Any:
    """Put converters in place of logical types. fastavro refuses decimals that connectors write."""
    if isinstance(schema, list):
        return list(map(_bare, schema))
    if not isinstance(schema, dict):
        return schema
    bare = {key: schema[key] for key in KEPT if key in schema}
    bare |= {key: _bare(schema[key]) for key in ("items", "values") if key in schema}
    if "fields" in schema:
        fields = [
            {"name": f"{one['name']}", "type": _bare(one["type"])} for one in schema["fields"]
        ]
        return bare | {"fields": fields}
    scale = schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0))
    names = schema.get("logicalType"), schema.get("connect.name")
    return bare | {CONVERTER: list(filter(None, (converter(name, scale) for name in names)))[:1]}
