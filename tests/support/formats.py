"""Records in other formats than JSON."""

import io

import fastavro
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass

from granulo.pipeline.formats.proto_files import compiled
from granulo.pipeline.formats.schema import Schema
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.worker.settings import WorkerSettings


def avro_record(name="Row", **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def as_avro(schema, record):
    fastavro.schemaless_writer(written := io.BytesIO(), schema, record)
    return written.getvalue()


def message_class(text, name, **imports):
    return GetMessageClass(compiled(Schema("PROTOBUF", text, imports)).message_types_by_name[name])


def read(value, registry=None, headers=(), login=None, **settings):
    """As a driver would, from the topic `granulo.events`."""
    given = {"registry": login or (registry and {"url": registry.url})} | settings
    readers, record = WorkerSettings(**given).readers(), Record(0, None, value, 0, headers)
    readers.fetch(readers.unknown([record]))
    return readers.read(record, value, is_label=False)


def serialised(text):
    """A .proto file with no imports, as a registry gives it for `format=serialized`."""
    return FileDescriptorProto.FromString(compiled(Schema("PROTOBUF", text, {})).serialized_pb)
