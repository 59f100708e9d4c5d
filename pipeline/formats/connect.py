"""JSON from Kafka Connect, whose schema says which numbers are times and which text is bytes."""

from base64 import b64decode
from collections.abc import Set
from typing import Any

from granulo.pipeline.formats.schema import CONTENT_ERRORS, Reader, Schema, json_object, parse_json
from granulo.pipeline.formats.values import CONNECT, converter, scaled, unless_raw

VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"


def typed(value: Any, schema: Any, name_fields: Set[str], field: str = "") -> Any:
    """The value, converted by a schema in Connect's own form. What doesn't fit that is missing."""
    if value is None or type(schema) is not dict:
        return value
    try:
        name = schema.get("name")
        if type(value) is dict and name == VARIABLE_DECIMAL:
            return scaled(b64decode(value["value"], validate=True), int(value["scale"]))
        if type(value) is dict:
            parts = {part["field"]: part for part in schema.get("fields", ())}
            others = schema.get("values")
            return {n: typed(v, parts.get(n, others), name_fields, n) for n, v in value.items()}
        if type(value) is list:
            return [typed(item, schema.get("items"), name_fields) for item in value]
        if type(value) is str and (schema.get("type") == "bytes" or name == f"{CONNECT}Decimal"):
            value = b64decode(value, validate=True)
        if name and (convert := converter(name, schema.get("parameters", {}).get("scale", 0))):
            value = convert(value)
    except CONTENT_ERRORS:
        return None
    return unless_raw(value, field, name_fields)


def json_reader(schema: Schema) -> Reader:
    """A registry's JSON Schema matters only where Connect has put its types in it."""
    if CONNECT not in schema.text and "io.debezium." not in schema.text:
        return json_object
    own = _in_connects_form(parse_json(schema.text))
    return lambda payload: typed(json_object(payload), own, schema.name_fields) or {}


def _in_connects_form(schema: Any) -> dict[str, Any]:
    if type(schema) is not dict:
        return {}
    choices = [choice for choice in schema.get("oneOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:  # it is optional
        return _in_connects_form(choices[0])
    properties = schema.get("properties", {}).items()
    return {
        "name": schema.get("title"),
        "type": schema.get("connect.type"),
        "parameters": schema.get("connect.parameters", {}),
        "fields": [_in_connects_form(part) | {"field": name} for name, part in properties],
        "items": _in_connects_form(schema.get("items")),
        "values": _in_connects_form(schema.get("additionalProperties")),
    }
