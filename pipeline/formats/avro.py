"""Avro records, through fastavro.

fastavro's logical types can only be changed for a whole program. It also refuses decimals that
connectors write, and fails a record for one impossible time. So it is given a schema without them.
"""

import io
from collections.abc import Set
from typing import Any

import fastavro

from granulo.pipeline.formats.avro_check import AvroCheck
from granulo.pipeline.formats.schema import (
    Document,
    Reader,
    Schema,
    UnusableSchemaError,
    malformed,
    parse_json,
)
from granulo.pipeline.formats.values import Convert, converter, scaled, unless_raw

PLAIN = frozenset({float, int, str, bool, type(None)})
KEPT = ("type", "name", "namespace", "symbols", "size")  # many defaults in use are invalid
MARK = "\ud800"  # no name or key that was read as UTF-8 has it


class LogicalTypes:
    """Takes the logical types out of schemas, and applies them to what is read with those.

    Each becomes a record of one field, which has the same bytes. That field's name says how to
    convert the value, also where a union has several branches that carry the same type.
    """

    def __init__(self, name_fields: Set[str]) -> None:
        self.are_needed = False
        self._name_fields = name_fields
        self._converters: dict[str, Convert] = {}

    def taken_out(self, schema: Any) -> Any:
        if isinstance(schema, list):
            return list(map(self.taken_out, schema))
        if not isinstance(schema, dict):
            self.are_needed |= schema == "bytes"
            return schema
        self.are_needed |= schema["type"] in ("bytes", "fixed")
        bare = {key: schema[key] for key in KEPT if key in schema}
        bare |= {key: self.taken_out(schema[key]) for key in ("items", "values") if key in schema}
        if "fields" in schema:
            bare["fields"] = [
                {"name": f"{field['name']}", "type": self.taken_out(field["type"])}
                for field in schema["fields"]
            ]
        scale = schema.get("scale", schema.get("connect.parameters", {}).get("scale", 0))
        names = schema.get("logicalType"), schema.get("connect.name")
        convert = next(filter(None, (converter(name, scale) for name in names)), None)
        return self._marked(bare, convert) if convert and "fields" not in bare else bare

    def applied(self, value: Any, field: str = "") -> Any:
        if type(value) is dict:
            if len(value) == 1 and (convert := self._converters.get(mark := next(iter(value)))):
                return self.applied(convert(value[mark]), field)
            match value:
                case {"scale": int(scale), "value": bytes(whole)} if len(value) == 2:
                    return scaled(whole, scale)  # Debezium's VariableScaleDecimal
            return {n: v if type(v) in PLAIN else self.applied(v, n) for n, v in value.items()}
        if type(value) is list:
            return list(map(self.applied, value))
        return unless_raw(value, field, self._name_fields)

    def _marked(self, bare: dict[str, Any], convert: Convert) -> dict[str, Any]:
        """A named type gives its name to the record, so that later uses are converted too."""
        number = len(self._converters)
        self.are_needed, self._converters[f"{MARK}{number}"] = True, convert
        inner = bare | {"name": f"_granulo.Value{number}"} if "name" in bare else bare
        outer = {"name": f"_granulo.Logical{number}"} | (bare if bare["type"] == "fixed" else {})
        return outer | {"type": "record", "fields": [{"name": f"{MARK}{number}", "type": inner}]}


def avro_reader(schema: Schema) -> Reader:
    named: dict[str, Any] = {}
    logical = LogicalTypes(schema.name_fields)
    try:
        for text in schema.imports.values():
            fastavro.parse_schema(logical.taken_out(parse_json(text)), named)
        # In a record, as fastavro finds no names from a bare union. The bytes are the same.
        whole = {"name": "whole", "type": logical.taken_out(parse_json(schema.text))}
        parsed = fastavro.parse_schema({"type": "record", "name": "_", "fields": [whole]}, named)
        check = AvroCheck(parsed, named)
    except Exception as error:  # fastavro has no base class for its own
        raise UnusableSchemaError(f"it is not an Avro schema: {error!r}") from None

    def read(payload: bytes) -> Document:
        check(payload)
        try:
            outer: Any = fastavro.schemaless_reader(io.BytesIO(payload), parsed, None)
        except (ValueError, ArithmeticError, LookupError, EOFError) as error:
            raise malformed("Avro", error) from None
        record = logical.applied(outer["whole"]) if logical.are_needed else outer["whole"]
        if not isinstance(record, dict):
            raise malformed("Avro", "its schema is not a record's")
        return record

    return read
