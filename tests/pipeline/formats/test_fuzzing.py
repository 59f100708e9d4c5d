"""Damaged records of every format are served or refused, in bounded memory."""

import json
import random
import tracemalloc
from decimal import Decimal

import orjson
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats.copies import ORIGIN_HEADER
from granulo.pipeline.formats.documents import DocumentReader
from granulo.pipeline.formats.framing import ID_HEADER
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.records import Record, Records, SourcePlace
from granulo.pipeline.processor import Processor
from granulo.pipeline.worker.settings import WorkerSettings
from tests.support.formats import as_avro, avro_record, copied, message_class
from tests.support.processing import Driver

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
        ((_, origin),) = copied(Record(offset, b"k", value, offset), "t").headers
        origin = origin if offset % 10 else damaged(origin, chance)
        records.append(
            Record(offset, b"s", value, 0, [(ORIGIN_HEADER, origin)] * (offset % 2 == 0))
        )
    records = Records.of(records)
    chosen = {"format": "debezium"} if make is debezium else {"fields": {}}
    in_use = WorkerSettings(
        registry={"url": registry.url}, model=["fmm"], limits={"features": 40}, **chosen
    )
    readers = in_use.readers()
    readers.fetch(readers.unknown(records))
    processor = Processor(in_use, readers=readers)
    processor.process(records[:100])  # so that imports and the compiler are not counted
    tracemalloc.start()
    outputs = processor.process(records)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(outputs.predictions) > 5
    assert len(outputs.dead_letters) > RECORDS / 2
    assert peak < 20e6


def test_a_batch_of_mixed_and_damaged_records_is_read_as_each_would_be_alone(registry):
    """One id has a schema for each topic. The wordy one outgrows a batch's first room."""
    wordy = avro_record(**{"n" * 900: "int", "text": "string"})
    for topic, schema in ("a", wordy), ("b", avro_record(count="int", name="bytes")):
        registry.served[f"/schemas/ids/9?subject={topic}-value"] = {"schema": json.dumps(schema)}
    bare = as_avro(wordy, {"n" * 900: 1, "text": "é"})
    kinds = [avro(registry), protobuf(registry), b'{"x": 1}', *[b"\0\0\0\0\x09" + bare] * 4]
    chance, sent = random.Random(0), []
    for offset in range(1000):
        value, headers = chance.choice(kinds), []
        if chance.random() < 0.2:
            value = damaged(value, chance, start=5 * (offset % 10 > 0))
        elif offset > 700 and value[0] == 0 and chance.random() < 0.2:
            value, headers = value[5:], [(ID_HEADER, value[:5])]
        source = SourcePlace(chance.choice("ab"), chance.randrange(2), offset)
        sent.append(Record(offset, None, value, 0, headers, source))
    in_use = WorkerSettings(registry={"url": registry.url}, fields={})
    readers, found, expected = in_use.readers(), [], []
    reader = DocumentReader(in_use, in_use.readers())
    while batch := Records.of(sent[len(found) :][:100]):
        reader.readers.fetch(reader.readers.unknown(batch))
        data, starts, ends, _, refusals = reader.read(batch)
        for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
            found.append(refusals[at].cause if at in refusals else data[start:end].tobytes())
    for one in sent:
        readers.fetch(readers.unknown(Records.of([one])))
        try:
            alone = readers.read(one.value, one.source.topic, False, one.headers)
            expected.append(alone if isinstance(alone, bytes) else pack(alone))
        except RefusedError as refusal:
            expected.append(refusal.cause)
    assert found == expected
    assert 100 < found.count(Cause.MALFORMED) < 500  # half of the bare ones have the wrong schema


ODD = st.recursive(
    st.sampled_from([None, True, 0, -1, 20_000, 2**63, 10**400, 1e308, float("nan"), -float("inf")])
    | st.sampled_from(["", "c", "u", "AQ==", "\ud800", "\0", "9" * 5000, '{"$date": 1e999}', "[]"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["scale", "value", "category", "a", ""]), inner)
    ),
    max_leaves=4,
)


def either(usual):
    return usual | usual | ODD


def object_of(**parts):
    return either(st.fixed_dictionaries({name: either(part) for name, part in parts.items()}))


NAMES = ("id", "label", "ts", "incumbent", "x", "features")
ROW = object_of(**{name: st.sampled_from([1, "a", [1]]) for name in NAMES})
COLUMN = object_of(
    field=st.sampled_from(NAMES),
    name=st.sampled_from(["io.debezium.time.Date", "org.apache.kafka.connect.data.Decimal"]),
    parameters=object_of(scale=st.just("2")),
)
CHANGE = object_of(op=st.just("c"), source=st.just({}), after=ROW | ROW.map(json.dumps))
WRAPPED = object_of(schema=object_of(fields=st.lists(COLUMN, max_size=3)), payload=ROW | CHANGE)
CLOUD_EVENT = object_of(
    specversion=st.just("1.0"),
    type=st.just("io.debezium.mysql.datachangeevent"),
    iodebeziumop=st.just("c"),
    data=CHANGE | WRAPPED,
)


@pytest.mark.parametrize("chosen", [{}, {"format": "debezium", "fields": {"incumbent": "x"}}])
@settings(max_examples=60)
@given(st.lists((ROW | CHANGE | WRAPPED | CLOUD_EVENT).map(json.dumps), min_size=5, max_size=8))
@example(['{"features": {"x": ' + "[" * 100_000 + "]" * 100_000 + "}}"])
def test_no_odd_json_stops_the_processor_or_its_restart(chosen, texts):
    driver = Driver(keeps_journal=True, model=["fmm"], **chosen)
    driver.send(*map(str.encode, texts)).restart()
    before = len(driver.predictions)
    driver.send({"features": {"fine": 1}})
    assert len(driver.predictions) == before + 1
