"""MongoDB's documents, which Debezium sends as a string of Extended JSON."""

from base64 import b64decode
from collections.abc import Set
from typing import Any

from granulo.pipeline.formats.schema import CONTENT_ERRORS, malformed, parse_json
from granulo.pipeline.formats.values import EPOCH, Convert, moment, unless_raw

SCALARS: dict[str, Convert] = {
    "$oid": str,
    "$numberInt": int,
    "$numberLong": int,
    "$numberDouble": float,
    "$numberDecimal": float,
    "$date": lambda time: time if type(time) is str else moment(EPOCH, 1000, _plain(time)),
    "$binary": lambda raw: b64decode(raw if type(raw) is str else raw["base64"]),
}


def mongodb_row(text: str, name_fields: Set[str]) -> Any:
    try:
        return _plain(parse_json(text), name_fields)
    except ValueError as error:
        raise malformed("JSON in `after`, as MongoDB's connector writes it", error) from None


def _plain(value: Any, name_fields: Set[str] = frozenset(), field: str = "") -> Any:
    if type(value) is list:
        return [_plain(item, name_fields) for item in value]
    if type(value) is not dict:
        return value
    if (kind := next(iter(value), "")) not in SCALARS:
        return {name: _plain(part, name_fields, name) for name, part in value.items()}
    try:
        value = SCALARS[kind](value[kind])
    except CONTENT_ERRORS:
        return None
    return unless_raw(value, field, name_fields)
