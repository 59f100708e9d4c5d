"""The prefix with which a registry's serialisers name a record's schema."""

from uuid import UUID

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.records import Headers

ID_HEADER = "__value_schema_id"
ID_BYTES, GUID_BYTES = 5, 17
PREFIX_BYTES = {b"\0": ID_BYTES, b"\1": GUID_BYTES}  # by the first: an id follows, or a GUID


def with_prefix(value: bytes, headers: Headers) -> bytes:
    """Where the prefix came in a header, this puts it in its usual place."""
    for name, prefix in headers:
        if name == ID_HEADER and prefix:
            return prefix + value
    return value


def prefix_of(value: bytes) -> bytes | None:
    """No JSON starts as one does."""
    if (size := PREFIX_BYTES.get(value[:1])) is None:
        return None
    if len(value) < size:
        raise RefusedError(Cause.MALFORMED, "the record ends within a schema registry's prefix")
    return value[:size]


def schema_name(prefix: bytes) -> int | UUID:
    return UUID(bytes=prefix[1:]) if prefix[0] else int.from_bytes(prefix[1:], signed=True)
