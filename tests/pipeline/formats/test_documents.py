"""Records become MessagePack maps, or are refused, each by itself."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pytest
from msgspec.msgpack import Ext, decode

from granulo.pipeline.formats.documents import DocumentReader
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.settings import ProcessorSettings
from tests.support.formats import as_avro, avro_record
from tests.support.processing import Driver


def documents(*values, is_dropped=None, **settings):
    records = Records.of(Record(at, None, value) for at, value in enumerate(values))
    return DocumentReader(ProcessorSettings(**settings)).read(records, is_dropped)


def contents(found):
    spans = (found.data[start:end] for start, end in zip(found.starts, found.ends, strict=True))
    return [decode(span.tobytes()) if len(span) else None for span in spans]


def test_a_record_that_is_refused_or_dropped_leaves_an_empty_span_between_the_others():
    values = b'{"x": 1}', b"{", None, b"", b"[]", b'{"x": "too long"}', b'{"x": 2}', b' {"x": 3}'
    found = documents(*values, is_dropped=np.arange(8) == 6, limits={"record_bytes": 10})
    assert contents(found) == [{"x": 1}, *[None] * 6, {"x": 3}]
    named = {1: "not valid JSON", 2: "no value", 3: "not valid JSON", 4: "object", 5: "17 bytes"}
    assert found.refusals.keys() == named.keys()
    assert all(words in str(found.refusals[at]) for at, words in named.items())


def test_numbers_that_messagepack_or_json_lacks_arrive():
    (found,) = contents(documents(b'{"a": [%d, %d, -Infinity]}' % (2**64 - 1, -(2**63) - 1)))
    assert found == {"a": [2**64 - 1, Ext(1, b"-9223372036854775809"), -math.inf]}


@pytest.mark.parametrize("room", [120, 5000])
def test_how_deep_json_may_go_does_not_depend_on_pythons_stack(room):
    values = [b'{"a": %s}' % (b"[" * depth + b"]" * depth) for depth in (20, 300)]
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(room + 100)
    try:
        assert list(documents(*values).refusals) == [1]
    finally:
        sys.setrecursionlimit(before)


def test_an_envelope_is_taken_off_avro_too():
    row = ["null", avro_record("Value", id="int", label="string")]
    schema = avro_record(op="string", before=row, after=["null", "Value"])
    Path("s.avsc").write_text(json.dumps(schema))
    row = {"id": 1, "label": "a"}
    changes = ("c", None, row), ("u", None, row), ("d", row, None)
    values = (
        as_avro(schema, dict(zip(("op", "before", "after"), c, strict=True))) for c in changes
    )
    found = documents(*values, None, format="debezium", schema_file="s.avsc")
    assert (contents(found), found.refusals) == ([row, row, None, None], {})
    assert found.is_update.tolist() == [False, True, False, False]


@pytest.mark.parametrize(("nulls", "count", "served"), [(150_000, 70, 70), (10**9, 300, 0)])
def test_tiny_records_that_stand_for_much_are_read_some_at_a_time(nulls, count, served):
    schema = avro_record(x="int", nulls={"type": "array", "items": "null"})
    Path("s.avsc").write_text(json.dumps(schema))
    values = [b"\2" + as_avro("long", nulls) + b"\0"] * count
    settings = {"schema_file": "s.avsc", "fields": {"features": "x"}, "model": ["fmm"]}
    assert 0 < len(documents(*values, **settings).starts) < count
    driver = Driver(**settings).send(*values)
    assert (len(driver.predictions), len(driver.dead_letters)) == (served, count - served)
