from datetime import UTC, datetime
from pathlib import Path

import fastavro
import orjson
import pytest

from granulo.producers.opening import SourceOptions
from granulo.producers.source import SourceError
from tests.support.formats import avro_record
from tests.support.tables import opened

SCHEMA = avro_record(
    at={"type": "long", "logicalType": "timestamp-millis"},
    basket=["null", avro_record("Basket", total="double", is_gift="boolean")],
    label="string",
)
MOMENT = datetime(2026, 3, 1, 9, tzinfo=UTC)
RECORDS = [
    {"at": MOMENT, "basket": None, "label": "ok"},
    {"at": MOMENT, "basket": {"total": 1.5, "is_gift": True}, "label": "fraud"},
]


@pytest.fixture(autouse=True)
def file():
    with Path("t.avro").open("wb") as file:
        fastavro.writer(file, SCHEMA, RECORDS, codec="deflate")


def test_it_is_read_as_a_table():
    first, second = (row.event for row in opened("t.avro"))
    assert (first.features, first.label) == ({"basket.total": None, "basket.is_gift": None}, "ok")
    assert (second.features["basket.total"], second.ts) == (1.5, MOMENT.timestamp())


def test_with_fields_it_is_read_as_records():
    rows = opened("t.avro", SourceOptions(has_fields=True))
    assert [orjson.loads(row.value) for row in rows] == [
        r | {"at": MOMENT.isoformat()} for r in RECORDS
    ]


def test_one_that_is_cut_short_gets_a_message():
    Path("t.avro").write_bytes(Path("t.avro").read_bytes()[:-20])
    with pytest.raises(SourceError, match=r"t\.avro: it can't be read as Avro"):
        next(opened("t.avro"))
