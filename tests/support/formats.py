"""Records in other formats than JSON."""

import io

import fastavro
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message_factory import GetMessageClass
from msgspec.structs import replace

from granulo.pipeline.formats.copies import wrap
from granulo.pipeline.formats.proto_files import compiled
from granulo.pipeline.formats.schema import Schema, unpack
from granulo.pipeline.inputs.records import Record, Records, SourcePlace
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
    readers = WorkerSettings(**given).readers()
    readers.fetch(readers.unknown(Records.of([Record(0, None, value, 0, headers)])))
    found = readers.read(value, "granulo.events", False, headers)
    return unpack(found) if isinstance(found, bytes) else found


def copied(record, topic, partition=0, topic_id="", is_label=False, key=b"s"):
    """As the forwarder would write it."""
    place = SourcePlace(topic, partition, record.offset)
    records = Records.of([replace(record, source=place, is_label=is_label)])
    return wrap(records, {topic: topic_id}, [key]).record(0)


def serialised(text):
    """A .proto file with no imports, as a registry gives it for `format=serialized`."""
    return FileDescriptorProto.FromString(compiled(Schema("PROTOBUF", text, {})).serialized_pb)
