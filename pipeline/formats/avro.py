"""Avro records, through fastavro."""

import io
import json
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

import fastavro
from fastavro.read import LOGICAL_READERS

from granulo.pipeline.formats.avro_check import AvroCheck
from granulo.pipeline.formats.decimals import scaled
from granulo.pipeline.formats.schema import Document, Reader, Schema, UnusableSchemaError, malformed

PLAIN = frozenset({float, int, str, bool, type(None)})


def _or_missing(convert: Callable[..., Any], data: Any, *schemas: Any) -> Any:
    """A placeholder, such as the largest long for "never", must not cost the whole record."""
    try:
        return convert(data, *schemas)
    except (ValueError, OverflowError):
        return None


LOGICAL_READERS.update({kind: partial(_or_missing, f) for kind, f in LOGICAL_READERS.items()})


def avro_reader(schema: Schema) -> Reader:
    named: dict[str, Any] = {}
    try:
        for text in schema.imports.values():
            fastavro.parse_schema(_without_defaults(text), named)
        # In a record, as fastavro finds no names from a bare union. The bytes are the same.
        whole = {"name": "whole", "type": _without_defaults(schema.text)}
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
        record = plain(outer["whole"]) if check.has_special_values else outer["whole"]
        if not isinstance(record, dict):
            raise malformed("Avro", "its schema is not a record's")
        return record

    return read


def _without_defaults(text: str) -> Any:
    """Reading needs none, and many schemas in use have one of the wrong type."""
    return json.loads(text, object_hook=lambda o: {k: v for k, v in o.items() if k != "default"})


def plain(value: Any) -> Any:
    """As JSON would have it. Raw bytes mean nothing to a model, and count as missing."""
    if isinstance(value, dict):
        match value:
            case {"scale": int(scale), "value": bytes(whole)} if len(value) == 2:
                return scaled(whole, scale)  # Debezium's VariableScaleDecimal
        return {name: v if type(v) in PLAIN else plain(v) for name, v in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):  # a whole one may be an id
        return int(value) if value.as_tuple().exponent == 0 else float(value)
    return str(value) if isinstance(value, UUID) else value if type(value) in PLAIN else None
