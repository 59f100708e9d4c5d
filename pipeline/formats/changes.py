"""What connectors put around a row: Connect's schema, Debezium's envelope, and CloudEvents.

An insert is an event. An update can only bring its label: the row's other columns may have been
filled in since, and would leak it.
"""

from collections.abc import Set
from typing import cast

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats.connect import typed
from granulo.pipeline.formats.mongodb import mongodb_row
from granulo.pipeline.formats.schema import Document

OPERATIONS = ("c", "r", "u", "d", "t", "m")
INSERTS, UPDATE, DELETE = ("c", "r"), "u", "d"
FLATTENED_MARKS = frozenset({"__op", "__deleted"})  # which Debezium's unwrap transform can add
# A document with none of these names is a bare row.
MARKS = FLATTENED_MARKS | {"payload", "specversion", "op"}


class Unwrapper:
    def __init__(self, paths: Set[str], name_fields: Set[str], is_debezium: bool) -> None:
        self._starts = {path.partition(".")[0] for path in paths}
        self._name_fields = name_fields
        self._is_debezium = is_debezium

    def unwrap(self, document: Document) -> tuple[str | None, Document]:
        """The operation, if it is a change record, and whichever layer the paths start from."""
        payload = self.payload_of(document)
        if payload is None:
            return DELETE, {}
        operation, row = self._unwrap_change(payload)
        if payload is not document and "payload" in self._starts and "payload" not in row:
            return operation, {"payload": payload}
        return operation, row

    def payload_of(self, document: Document) -> Document | None:
        """Without the schema, or Apicurio's id of that, if it has one. None is a tombstone."""
        match document:
            case {"payload": payload, "schema": {"fields": list()} as schema}:
                row = typed(payload, schema, self._name_fields)
            case {"payload": payload, "schema": None} if len(document) == 2:
                row = payload
            case {"payload": {"op": str()} as payload} if {"schema", "schemaId"} & set(document):
                row = payload
            case _:
                return document
        if type(row) is dict or (payload is None and self._is_debezium):
            return cast(Document | None, row)
        raise RefusedError(Cause.MALFORMED, "the record's payload is no row of its schema")

    def _unwrap_change(self, document: Document) -> tuple[str | None, Document]:
        if "specversion" in document and str(document.get("type")).startswith("io.debezium."):
            return self._unwrap_cloud_event(document)
        if (operation := document.get("op")) in OPERATIONS and _has_rows(document):
            return operation, self._row_or_envelope(operation, document)
        if FLATTENED_MARKS.isdisjoint(document):
            return None, document
        operation = DELETE if document.get("__deleted") in ("true", True) else document.get("__op")
        row = {name: value for name, value in document.items() if name not in FLATTENED_MARKS}
        return operation if operation in OPERATIONS else None, row

    def _unwrap_cloud_event(self, document: Document) -> tuple[str | None, Document]:
        operation, given = document.get("iodebeziumop"), document.get("data")
        if operation not in OPERATIONS or type(given) is not dict:
            raise RefusedError(
                Cause.MALFORMED,
                "the record is a CloudEvent from Debezium without iodebeziumop, or with Avro as "
                "its data; give the converter its extension attributes and JSON data",
            )
        envelope = self.payload_of(given) or given
        row = self._row_or_envelope(operation, envelope)
        if "data" in self._starts and "data" not in row:
            data = envelope if envelope is given else {"payload": envelope}
            return operation, document | {"data": data}
        return operation, row

    def _row_or_envelope(self, operation: str, envelope: Document) -> Document:
        row = envelope.get("after")
        if type(row) is str:
            row = envelope["after"] = mongodb_row(row, self._name_fields)
        elif row is None and operation == UPDATE and {"updateDescription", "patch"} & set(envelope):
            raise RefusedError(
                Cause.MALFORMED,
                "the record is an update from MongoDB without its document; set the connector's "
                "capture.mode to change_streams_update_full",
            )
        if self._starts & ({"after"} if self._is_debezium else set(envelope)):
            return envelope
        return row if type(row) is dict else {}


def _has_rows(envelope: Document) -> bool:
    """A converter may leave out the one that is null."""
    return any(type(envelope.get(part)) is dict for part in ("after", "before", "source"))
