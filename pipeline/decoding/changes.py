"""Debezium's change records.

An insert is an event. An update can only bring its label: the row's other columns may have been
filled in since, and would leak it.
"""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from granulo.pipeline.formats.decimals import scaled

OPERATIONS = frozenset("crudtm")
INSERTS, UPDATE = ("c", "r"), "u"
DECIMAL = "org.apache.kafka.connect.data.Decimal"
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"


def envelope_of(document: dict[str, Any]) -> dict[str, Any] | None:
    """None unless it is a change record. Decimals become numbers, if it has its schema with it."""
    envelope = document.get("payload", document) if "schema" in document else document
    if type(envelope) is not dict or type(operation := envelope.get("op")) is not str:
        return None
    if operation not in OPERATIONS or not _has_rows(envelope):
        return None
    if envelope is not document and type(row := envelope.get("after")) is dict:
        with suppress(LookupError, TypeError, AttributeError):
            parts = {part["field"]: part for part in document["schema"]["fields"]}
            _read_decimals(row, parts["after"]["fields"])
    return envelope


def _has_rows(envelope: dict[str, Any]) -> bool:
    """A converter may leave out the one that is null."""
    return any(type(envelope.get(part)) is dict for part in ("after", "before", "source"))


def _read_decimals(row: dict[str, Any], columns: list[dict[str, Any]]) -> None:
    for column in columns:
        value = row.get(name := column["field"])
        if column.get("name") == DECIMAL and type(value) is str:
            row[name] = _decimal(value, column["parameters"]["scale"])
        elif column.get("name") == VARIABLE_DECIMAL and type(value) is dict:
            row[name] = _decimal(value["value"], value["scale"])


def _decimal(text: str, scale: Any) -> float | None:
    try:
        return scaled(b64decode(text, validate=True), int(scale))
    except (ValueError, OverflowError):
        return None
