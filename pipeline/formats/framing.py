"""The prefix with which a registry's serialisers name a record's schema."""

import re
from uuid import UUID

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.inputs.wire import HeaderNames, Headers

ID_HEADER = "__value_schema_id"
APICURIO_HEADERS = ("apicurio.value.globalId", "apicurio.value.contentId")
SCHEMA_HEADERS = HeaderNames("|".join(map(re.escape, (ID_HEADER, *APICURIO_HEADERS))))
ID_BYTES, GUID_BYTES = 5, 17
PREFIX_BYTES = {b"\0": ID_BYTES, b"\1": GUID_BYTES}  # by the first: an id follows, or a GUID
APICURIO_START, APICURIO_BYTES = bytes(ID_BYTES), 9  # its id has eight bytes, and starts with zeros
GLUE_STARTS, GLUE_BYTES = (b"\3\0", b"\3\5"), 18  # a version, the compression, and a UUID
APICURIO_ADVICE = (
    "give the producer apicurio.registry.as-confluent=true, apicurio.registry.use-id=contentId "
    "and apicurio.registry.headers.enabled=false"
)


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


def refuse_other_framings(value: bytes, headers: Headers) -> None:
    """For a record that no schema was found for."""
    if value.lstrip().startswith(b"{"):
        return
    if any(name in APICURIO_HEADERS for name, _ in headers):
        problem = f"Apicurio's own framing, with the schema's id in a header; {APICURIO_ADVICE}"
    elif value.startswith(APICURIO_START) and len(value) >= APICURIO_BYTES and value[5:6] != b"{":
        problem = f"Apicurio's own framing, with an id of 8 bytes; {APICURIO_ADVICE}"
    elif value.startswith(GLUE_STARTS) and len(value) >= GLUE_BYTES:
        problem = "the framing of AWS Glue's schema registry; send JSON, or use Confluent's"
    else:
        return
    raise RefusedError(Cause.MALFORMED, f"the record has {problem}")
