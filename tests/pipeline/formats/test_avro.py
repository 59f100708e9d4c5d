import io
import random
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import fastavro
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.errors import PipelineError, RefusedError
from granulo.pipeline.formats.avro import AvroReader
from granulo.pipeline.formats.schema import Schema, unpack
from tests.support.formats import as_avro, avro_record, read


def reader(schema):
    read = AvroReader(Schema("AVRO", orjson.dumps(schema).decode(), {}, {"id"}))
    return lambda payload: unpack(read(payload))


def test_every_type_becomes_what_json_would_have():
    schema = avro_record(
        gap=["null", "double"],
        amount={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        kind={"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
        day={"type": "int", "logicalType": "date"},
        at={"type": "long", "logicalType": "timestamp-micros"},
        ref={"type": "string", "logicalType": "uuid"},
        blob={"type": "fixed", "name": "Blob", "size": 2},
        parts={
            "type": "array",
            "items": ["null", avro_record("Part", tags={"type": "map", "values": "boolean"})],
        },
    )
    row = {"gap": None, "amount": Decimal("-12.50"), "kind": "B", "day": date(2026, 3, 1)}
    row |= {"at": datetime(2026, 3, 1, 9, tzinfo=UTC), "ref": UUID(int=1), "blob": b"ab"}
    row |= {"parts": [None, {"tags": {"new": True}}]}
    assert reader(schema)(as_avro(schema, row)) == row | {
        "amount": -12.5,
        "day": "2026-03-01",
        "at": "2026-03-01T09:00:00+00:00",
        "ref": str(UUID(int=1)),
        "blob": None,
    }


@pytest.mark.parametrize(
    ("kind", "payload", "value"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, b"\xfe" + b"\xff" * 8 + b"\1", None),
        ({"type": "string", "logicalType": "uuid"}, b"\0", None),
        (avro_record("VariableScaleDecimal", scale="int", value="bytes"), b"\4\4\xff\x06", -2.5),
    ],
)
def test_values_that_companies_really_send(kind, payload, value):
    assert reader(avro_record(field=kind))(payload) == {"field": value}


def test_a_default_of_the_wrong_type_does_no_harm():
    schema = avro_record(n="int")
    schema["fields"][0]["default"] = None
    assert reader(schema)(b"\2") == {"n": 1}


def test_blocks_that_state_their_size_are_read():
    assert reader(avro_record(a={"type": "array", "items": "int"}))(b"\3\4\2\4\0") == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("kind", "payload", "reason"),
    [
        (["null", "int"], b"\1\2", "a branch or a symbol"),
        ({"type": "enum", "name": "E", "symbols": ["A"]}, b"\1", "a branch or a symbol"),
        ("int", b"\2\2\2", "2 bytes are left over"),
        ("string", b"\xfe\xff\xff\xff\x0f", "past its end"),
        ("string", b"\2\xff", "utf-8"),
        ({"type": "array", "items": "null"}, b"\xfe\xff\xff\xff\x0f\0", "over 200,000 values"),
        (
            {"type": "array", "items": avro_record("Wide", **{"n" * 999: "null"})},
            b"\xfe\xff\3\0",
            "takes over",
        ),
        (["null", "Row"], b"\2" * 100_000, "nested over 100 deep"),
    ],
)
def test_what_fastavro_would_trust_is_refused(kind, payload, reason):
    with pytest.raises(RefusedError, match=reason):
        reader(avro_record(field=kind))(payload)


EVERY_TYPE = avro_record(
    whole="long",
    single="float",
    double="double",
    truth="boolean",
    text=["null", "string"],
    kind={"type": "enum", "name": "Kind", "symbols": ["A", "B"]},
    named={"type": "map", "values": ["int", "Kind", "null"]},
    rows={"type": "array", "items": "Row"},
)
READ_EVERY_TYPE = reader(EVERY_TYPE)


def rows_with(inner):
    return st.fixed_dictionaries(
        {
            "whole": st.integers(-(2**63), 2**63 - 1),
            "single": st.floats(width=32),
            "double": st.floats(),
            "truth": st.booleans(),
            "text": st.none() | st.text() | st.just("é" * 5000),
            "kind": st.sampled_from("AB"),
            "named": st.dictionaries(st.text(max_size=3), st.sampled_from([-1, "B", None])),
            "rows": inner,
        }
    )


@settings(max_examples=100)
@given(rows_with(st.lists(rows_with(st.just([])), max_size=3)), st.integers(0, 2**32))
def test_a_record_is_what_fastavro_reads_and_a_damaged_one_is_that_or_refused(row, seed):
    def by_fastavro(payload):
        return repr(fastavro.schemaless_reader(io.BytesIO(payload), EVERY_TYPE))

    whole, chance = as_avro(EVERY_TYPE, row), random.Random(seed)
    assert repr(READ_EVERY_TYPE(whole)) == by_fastavro(whole)
    for _ in range(20):
        at = chance.randrange(len(whole))
        payload = whole[:at] + chance.randbytes(chance.randrange(3)) + whole[at + 1 :]
        with suppress(RefusedError):
            assert repr(READ_EVERY_TYPE(payload)) == by_fastavro(payload)


def test_raw_bytes_are_a_name_only_under_the_name_of_one():
    schema = avro_record(id=["null", "bytes"], blob="bytes", by={"type": "map", "values": "bytes"})
    row = {"id": b"t9", "blob": b"t9", "by": {"id": b"t9", "blob": b"t9"}}
    named = {"id": "t9", "blob": None}
    assert reader(schema)(as_avro(schema, row)) == named | {"by": named}


def test_a_schema_may_refer_to_another(registry):
    part = avro_record("shop.Part", size="int")
    registry.served["/subjects/a%2Fpart/versions/3"] = {"schema": orjson.dumps(part).decode()}
    references = [{"name": "shop.Part", "subject": "a/part", "version": 3}]
    prefix = registry.add(
        orjson.dumps(avro_record(a="shop.Part", b="shop.Part")).decode(), references=references
    )
    assert read(prefix + b"\2\4", registry) == {"a": {"size": 1}, "b": {"size": 2}}
    one_of_several = registry.add('["null", "shop.Part"]', references=references)
    assert read(one_of_several + b"\2\6", registry) == {"size": 3}


def test_a_schema_file_reads_records_with_no_prefix():
    Path("row.avsc").write_text(orjson.dumps(avro_record(n="int")).decode(), "utf-8-sig")
    assert read(b"\0", schema_file="row.avsc") == {"n": 0}
    Path("row.avsc").write_text('{"type": "recod"}')
    with pytest.raises(PipelineError, match=r"row\.avsc can't be used"):
        read(b"\0", schema_file="row.avsc")


def test_each_branch_of_a_union_and_each_use_of_a_name_has_its_own_logical_type():
    ref = {"type": "fixed", "name": "Ref", "namespace": "a", "size": 16, "logicalType": "uuid"}
    either = ["long", {"type": "int", "logicalType": "date"}]
    schema = avro_record(first=ref, again="a.Ref", count=either, day=either)
    assert reader(schema)(UUID(int=1).bytes + UUID(int=2).bytes + b"\0\2" + b"\2\2") == {
        "first": str(UUID(int=1)),
        "again": str(UUID(int=2)),
        "count": 1,
        "day": "1970-01-02",
    }


@pytest.mark.slow
def test_reading_leaves_the_programs_own_fastavro_and_csv_alone():
    Path("t.csv").write_text("note,x,label\n" + f'"{"a," * 100_000}",1,a\n' + '"b",2,b\n' * 9)
    program = """
import csv, fastavro.read
before = csv.field_size_limit(), dict(fastavro.read.LOGICAL_READERS)
import granulo, granulo.producers.files.avro
assert granulo.backtest("t.csv", ignore="note", model="fmm").summary["events"] == 10
assert before == (csv.field_size_limit(), fastavro.read.LOGICAL_READERS)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
