"""Choosing how each record is read: by its prefix, or by the settings."""

import asyncio
import logging
import math
import time
import zlib
from collections import ChainMap
from pathlib import Path

import numpy as np

from granulo.models.arrays import Ints
from granulo.pipeline.errors import Cause, PipelineError, RefusedError
from granulo.pipeline.formats.connect import json_reader
from granulo.pipeline.formats.copies import Origins
from granulo.pipeline.formats.distinct import distinct
from granulo.pipeline.formats.framing import (
    ID_BYTES,
    PREFIX_BYTES,
    SCHEMA_HEADERS,
    prefix_of,
    refuse_other_framings,
    schema_name,
    with_prefix,
)
from granulo.pipeline.formats.registry import Registry, RegistryAwayError, SchemaFailedError
from granulo.pipeline.formats.schema import (
    CONTENT_ERRORS,
    Document,
    Reader,
    Schema,
    UnusableSchemaError,
    json_object,
    name_fields,
)
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.inputs.wire import Headers
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.settings import ProcessorSettings

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
KINDS_BY_SUFFIX = {".avsc": "AVRO", ".proto": "PROTOBUF"}
MOST_REASON_CHARACTERS = 500
PREFIX_SIZES = np.array([PREFIX_BYTES.get(bytes([first]), 0) for first in range(256)])
AS_JSON, IN_PYTHON = 0, -1  # the ways to read a record, beside the address of an Avro plan

SchemaKey = tuple[str, bytes]  # a topic and a prefix, since each of a registry's contexts has ids


class Readers:
    """It holds a reader for each schema that it has met.

    Only `fetch` reaches the registry. Call it with any `unknown` schemas before reading.
    """

    def __init__(self, settings: ProcessorSettings, registry: Registry | None = None) -> None:
        self.lookups = 0  # a sign of life, as a flood of damaged records takes one each
        self._registry = registry
        self._known: dict[SchemaKey, Reader] = {}
        self._unusable: dict[int, dict[SchemaKey, str]] = {}  # with the reason, by who last asked
        self._failing_since: dict[SchemaKey, float] = {}
        self._is_json = settings.format == "json"
        self._names = name_fields(settings.fields, settings.label_fields)
        self._events_topic = ""
        if isinstance(settings, ClusterSettings):
            self._events_topic = settings.topic_names.events
        kind = settings.format.upper() if settings.format in ("avro", "protobuf") else None
        if kind and not (settings.schema_file or registry):
            raise PipelineError(f"format {settings.format} needs registry.url or schema_file")
        files = settings.schema_file, settings.label_schema_file
        self._from_files = [self._file_reader(file, kind) if file else None for file in files]
        sources = bool(registry), *(file and file.read_bytes() for file in files)
        self.fingerprint = zlib.crc32(repr(sources).encode())  # of where its schemas come from

    def unknown(self, records: Records) -> set[SchemaKey]:
        """Return the schemas that these records name, whether or not copies have been unwrapped."""
        if self._registry is None:
            return set()
        records = Origins().unwrap(records).records
        keys = set[SchemaKey]()
        if named := records.headers_named(SCHEMA_HEADERS):
            values, topics = records.spans("value"), self.topics_of(records)
            for at, headers in named.items():
                value = with_prefix(values[at] or b"", headers)
                keys.add((topics[at], value[: PREFIX_BYTES.get(value[:1], 0)]))
            records = records[np.delete(np.arange(len(records)), list(named))]
        keys = keys.union(self._prefixes(records)[0]) - self._known.keys()
        return {(topic, p) for topic, p in keys if p and len(p) == PREFIX_BYTES[p[:1]]}

    def ways(self, records: Records) -> Ints:
        """Return the way to read each value, and its prefix's size. It ignores the headers."""
        if self._known:
            keys, numbers = self._prefixes(records)
            ways = [(_way_of(self._known.get(key)), len(key[1])) for key in keys]
            chosen = np.array(ways, np.int64).take(numbers, axis=0)
        else:
            chosen = np.zeros((len(records), 2), np.int64)
        for is_label, reader in enumerate(self._from_files):
            if reader:
                chosen[records.table["is_label"] == is_label] = _way_of(reader), 0
        return chosen

    def fetch(self, keys: set[SchemaKey], asker: int = 0, patience: float = math.inf) -> None:
        """Raises if the registry is away. A schema that was missing before is asked for again.

        One that a working registry has failed on for `patience` seconds counts as missing.
        """
        if self._registry is None:
            return
        unusable, failure = dict[SchemaKey, str](), None
        for key in sorted(keys - self._known.keys()):
            topic, prefix = key
            try:
                schema = self._registry.schema(schema_name(prefix), topic)
                reader = _reader(schema._replace(name_fields=self._names))
                self._known.setdefault(key, reader)  # a kernel may be using another thread's
            except (UnusableSchemaError, SchemaFailedError, *CONTENT_ERRORS) as error:
                unusable[key] = str(error)[:MOST_REASON_CHARACTERS]
                if isinstance(error, SchemaFailedError):
                    now = time.monotonic()
                    if now - self._failing_since.setdefault(key, now) < patience:
                        failure = error
            self.lookups += 1
        self._unusable[asker] = unusable
        if failure:
            raise failure

    def read(self, value: bytes, topic: str, is_label: bool, headers: Headers) -> Document | bytes:
        """Read a value, as a `Reader` does. Raises RefusedError."""
        if not value:
            return json_object(value)  # which says that it is empty
        if from_file := self._from_files[is_label]:
            return from_file(value)
        if not headers and (reader := self._known.get((topic, value[:ID_BYTES]))):  # as is usual
            return reader(value[ID_BYTES:])
        value = with_prefix(value, headers)
        prefix = value[: PREFIX_BYTES.get(value[:1], 0)]
        if reader := self._known.get((topic, prefix)):
            return reader(value[len(prefix) :])
        refuse_other_framings(value, headers)
        if prefix_of(value) is None or (self._registry is None and self._is_json):
            return json_object(value[len(prefix) :])
        name = schema_name(prefix)
        if self._registry is None:
            problem = f"the record starts with a schema registry's prefix, for schema {name}"
            raise RefusedError(Cause.MALFORMED, f"{problem}; set registry.url")
        if (reason := ChainMap(*self._unusable.values()).get((topic, prefix))) is None:
            raise RuntimeError(f"schema {name} was not fetched")  # no fault of the record's
        raise RefusedError(Cause.MALFORMED, f"schema {name} can't be used: {reason}")

    def topics_of(self, records: Records) -> list[str]:
        """Return the topic that each record's producer sent it to."""
        return list(map(self._topics(records).__getitem__, records.table["source"].tolist()))

    def _prefixes(self, records: Records) -> tuple[list[SchemaKey], Ints]:
        """Return the topics and prefixes that occur, and each record's position among those."""
        table, topics = records.table, self._topics(records)
        sizes = np.maximum(table["value_size"], 0)
        firsts = records.data.take(table["value"], mode="clip") if len(records.data) else 0
        sizes = np.minimum(sizes, PREFIX_SIZES[firsts])
        prefixes, numbers = distinct(records.data, table["value"], sizes)
        pairs = numbers * len(topics) + table["source"] % len(topics)
        pairs, numbers = np.unique(pairs, return_inverse=True)
        places = (divmod(pair, len(topics)) for pair in pairs.tolist())
        return [(topics[source], prefixes[number]) for number, source in places], numbers

    def _topics(self, records: Records) -> list[str]:
        """The last is that of the records with no source, whose number is -1."""
        return [*(topic for topic, _ in records.sources), self._events_topic]

    def _file_reader(self, file: Path, kind: str | None) -> Reader:
        if (kind := KINDS_BY_SUFFIX.get(file.suffix.lower(), kind)) is None:
            raise PipelineError(f"Name {file} .avsc or .proto, or set format to avro or protobuf")
        try:
            schema = Schema(kind, file.read_text("utf-8-sig"), {}, self._names)
            return _reader(schema, file.parent.absolute())
        except (UnusableSchemaError, UnicodeError) as error:
            raise PipelineError(f"The schema in {file} can't be used: {error}") from None


async def fetch_schemas(
    readers: Readers, records: Records, patience: float, partition: int = 0
) -> None:
    """It waits that many seconds for a registry that is away."""
    keys, away_since = readers.unknown(records), None
    while keys:
        try:
            await asyncio.to_thread(readers.fetch, keys, partition, patience / 2)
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


def _way_of(reader: Reader | None) -> int:
    """With no reader, the value is JSON or will be refused."""
    plan = getattr(reader, "bare_plan", None)
    return plan.address if plan else IN_PYTHON if reader else AS_JSON


def _reader(schema: Schema, folder: Path | None = None) -> Reader:
    """The libraries are imported only where they are needed, as they take a while."""
    if schema.kind == "AVRO":
        from granulo.pipeline.formats.avro import AvroReader

        return AvroReader(schema)
    if schema.kind == "PROTOBUF":
        from granulo.pipeline.formats.protobuf import bare_protobuf_reader, protobuf_reader

        return bare_protobuf_reader(schema, folder) if folder else protobuf_reader(schema)
    if schema.kind == "JSON":
        return json_reader(schema)
    raise UnusableSchemaError(f"it is of the type {schema.kind}")
