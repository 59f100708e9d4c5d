"""Damaged records of every format are served or refused, in bounded memory."""

import random
import tracemalloc
from decimal import Decimal

import orjson
import pytest

from granulo.pipeline.copies import ORIGIN_HEADER, origin_name, wrap
from granulo.pipeline.processor import Processor
from granulo.pipeline.records import Record
from granulo.pipeline.worker.settings import WorkerSettings
from tests.support.formats import as_avro, avro_record, message_class

RECORDS = 3000
AVRO = avro_record(
    id="string",
    label=["null", {"type": "enum", "name": "E", "symbols": ["a", "b"]}],
    amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    ts={"type": "long", "logicalType": "timestamp-millis"},
    nulls={"type": "array", "items": {"type": "array", "items": "null"}},
    sizes={"type": "map", "values": "float"},
    inner=["null", "Row"],
)
PROTO = """syntax = "proto3";
import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
message Row { string id = 1; string label = 2; google.protobuf.Timestamp ts = 3;
  repeated Row inner = 4; map<string, double> sizes = 5;
  google.protobuf.Struct more = 6; repeated sint64 steps = 7; }"""
SPIKES = b"\xff" * 9, b"\xfe\xff\xff\xff\x0f", b"\x80" * 11, b"\0", b"\1", b"[" * 300, b"null"


def avro(registry):
    row = {
        "id": "1",
        "label": "a",
        "amount": Decimal("1.50"),
        "ts": 1,
        "nulls": [[None]],
        "sizes": {"s": 1},
    }
    return registry.add(orjson.dumps(AVRO).decode()) + as_avro(
        AVRO, row | {"inner": row | {"inner": None}}
    )


def protobuf(registry):
    row = message_class(PROTO, "Row")(
        id="1", label="a", ts={"seconds": 9}, inner=[{"steps": [1, -2]}], sizes={"s": 1}
    )
    row.more["k"] = [1, "x"]
    return registry.add(PROTO, schemaType="PROTOBUF") + b"\2\0" + row.SerializeToString()


def debezium(registry):
    column = {
        "field": "x",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    }
    payload = {"op": "c", "after": {"id": 1, "x": "AQ==", "label": "a"}}
    change = {"schema": {"fields": [{"field": "after", "fields": [column]}]}, "payload": payload}
    return registry.add("{}", schemaType="JSON") + orjson.dumps(change)


def damaged(value, chance, start=0):
    value = bytearray(value)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at = chance.randrange(start, max(len(value), start + 1))
        value[at : at + chance.choice([0, 1, 1, 1, 4, 999])] = chance.choice(
            [chance.randbytes(1), chance.choice(SPIKES), b""]
        )
    return bytes(value)


@pytest.mark.parametrize("make", [avro, protobuf, debezium])
def test_no_damage_to_a_value_its_prefix_or_its_origin_stops_the_processor(registry, make):
    chance, whole, records = random.Random(0), make(registry), []
    for offset in range(RECORDS):
        value = damaged(whole, chance, start=5 * (offset % 20 > 0))
        value, ((_, origin),) = wrap(
            Record(offset, b"k", value, offset), origin_name("t", 0, ""), False
        )
        origin = origin if offset % 10 else damaged(origin, chance)
        records.append(
            Record(offset, b"s", value, 0, [(ORIGIN_HEADER, origin)] * (offset % 2 == 0))
        )
    given = {"format": "debezium"} if make is debezium else {"fields": {}}
    settings = WorkerSettings(
        registry={"url": registry.url}, model=["fmm"], limits={"features": 40}, **given
    )
    readers = settings.readers()
    readers.fetch(readers.unknown(records))
    processor = Processor(settings, readers=readers)
    processor.process(records[:100])  # so that imports and the compiler are not counted
    tracemalloc.start()
    outputs = processor.process(records)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(outputs.predictions) > 5
    assert len(outputs.dead_letters) > RECORDS / 2
    assert peak < 20e6
