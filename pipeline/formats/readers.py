"""Choosing how each record is read: by its prefix, or by the settings."""

import asyncio
import logging
import time
from collections import ChainMap
from collections.abc import Iterable
from pathlib import Path

from granulo.pipeline.errors import Cause, PipelineError, RefusedError
from granulo.pipeline.formats.framing import (
    ID_BYTES,
    PREFIX_BYTES,
    prefix_of,
    schema_name,
    with_prefix,
)
from granulo.pipeline.formats.registry import Registry, RegistryAwayError
from granulo.pipeline.formats.schema import Document, Reader, Schema, UnusableSchemaError
from granulo.pipeline.records import Headers, InputRecord
from granulo.pipeline.settings import ProcessorSettings

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
KINDS_BY_SUFFIX = {".avsc": "AVRO", ".proto": "PROTOBUF"}


class Readers:
    """Only `fetch` reaches the registry. Call it with any `unknown` prefixes before reading."""

    def __init__(self, settings: ProcessorSettings, registry: Registry | None = None) -> None:
        self.lookups = 0  # a sign of life, as a flood of damaged records takes one each
        self._registry = registry
        self._by_prefix: dict[bytes, Reader] = {}
        self._unusable: dict[int, dict[bytes, str]] = {}  # with the reason, by who last asked
        self._is_json = settings.format == "json"
        if settings.format in ("avro", "protobuf") and not (settings.schema_file or registry):
            raise PipelineError(f"format {settings.format} needs registry.url or schema_file")
        kind = settings.format.upper() if settings.format in ("avro", "protobuf") else None
        files = settings.schema_file, settings.label_schema_file
        self._from_files = [_file_reader(file, kind) if file else None for file in files]

    def unknown(self, records: Iterable[InputRecord]) -> set[bytes]:
        if self._registry is None:
            return set()
        starts = set()
        for record in records:
            if isinstance(value := record.value, bytes):
                value = with_prefix(value, record.headers)
                starts.add(value[: PREFIX_BYTES.get(value[:1], 0)])
        return {
            start for start in starts if len(start) == PREFIX_BYTES.get(start[:1])
        } - self._by_prefix.keys()

    def fetch(self, prefixes: set[bytes], asker: int = 0) -> None:
        """Raises if the registry is away. A schema that was missing before is asked for again."""
        if self._registry is None:
            return
        unusable = self._unusable[asker] = {}
        for prefix in sorted(prefixes - self._by_prefix.keys()):
            try:
                self._by_prefix[prefix] = _reader(self._registry.schema(schema_name(prefix)))
            except UnusableSchemaError as error:
                unusable[prefix] = str(error)
            self.lookups += 1

    def read(self, value: bytes, headers: Headers, is_label: bool) -> Document | bytes:
        """Bytes are JSON. Raises RefusedError."""
        if from_file := self._from_files[is_label]:
            return from_file(value)
        if not headers and (reader := self._by_prefix.get(value[:ID_BYTES])):  # the usual case
            return reader(value[ID_BYTES:])
        if (prefix := prefix_of(value := with_prefix(value, headers))) is None:
            return value
        if reader := self._by_prefix.get(prefix):
            return reader(value[len(prefix) :])
        if self._registry is None and self._is_json:
            return value[len(prefix) :]
        name = schema_name(prefix)
        if self._registry is None:
            problem = f"the record starts with a schema registry's prefix, for schema {name}"
            raise RefusedError(Cause.MALFORMED, f"{problem}; set registry.url")
        reason = ChainMap(*self._unusable.values())[prefix]
        raise RefusedError(Cause.MALFORMED, f"schema {name} can't be used: {reason}")


async def fetch_schemas(
    readers: Readers, records: Iterable[InputRecord], patience: float, partition: int = 0
) -> None:
    """It waits that many seconds for a registry that is away."""
    prefixes, away_since = readers.unknown(records), None
    while prefixes:
        try:
            await asyncio.to_thread(readers.fetch, prefixes, partition)
            return
        except RegistryAwayError as error:
            if away_since is None:
                away_since = time.monotonic()
                log.warning("%s Waiting for it.", error)
            if time.monotonic() - away_since >= patience:
                raise PipelineError(
                    f"{error} Nothing is lost: start again once it answers."
                ) from None
            await asyncio.sleep(RETRY_SECONDS)


def _reader(schema: Schema, folder: Path | None = None) -> Reader:
    """The libraries are imported only where they are needed, as they take a while."""
    if schema.kind == "AVRO":
        from granulo.pipeline.formats.avro import avro_reader

        return avro_reader(schema)
    if schema.kind == "PROTOBUF":
        from granulo.pipeline.formats.protobuf import bare_protobuf_reader, protobuf_reader

        return bare_protobuf_reader(schema, folder) if folder else protobuf_reader(schema)
    if schema.kind == "JSON":
        return bytes
    raise UnusableSchemaError(f"it is of the type {schema.kind}")


def _file_reader(file: Path, kind: str | None) -> Reader:
    if (kind := KINDS_BY_SUFFIX.get(file.suffix.lower(), kind)) is None:
        raise PipelineError(f"Name {file} .avsc or .proto, or set format to avro or protobuf")
    try:
        return _reader(Schema(kind, file.read_text("utf-8-sig"), {}), file.parent.absolute())
    except (UnusableSchemaError, UnicodeError) as error:
        raise PipelineError(f"The schema in {file} can't be used: {error}") from None
