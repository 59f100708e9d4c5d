from pathlib import Path

import pytest

from granulo.pipeline.errors import RefusedError
from tests.support.formats import message_class, read

PLACE = 'syntax = "proto3"; package shop; message Place { string city = 1; }'
TEXT = """syntax = "proto3"; package shop;
import "shop/place.proto"; import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto"; import "confluent/type/decimal.proto";
message Other { message Inner { int32 n = 1; } }
message Order {
  enum Kind { WEB = 0; SHOP = 1; }
  int64 count = 1; bool is_new = 2; optional double score = 3; Kind kind = 4; Place place = 5;
  google.protobuf.Timestamp at = 6; google.protobuf.Int32Value age = 7; repeated float sizes = 8;
  map<int32, Place> stops = 9; bytes blob = 10; confluent.type.Decimal amount = 11;
}"""


@pytest.fixture(scope="module")
def order():
    return message_class(TEXT, "Order", **{"shop/place.proto": PLACE})


@pytest.fixture
def prefix(registry):
    registry.served["/subjects/place/versions/1"] = {"schema": PLACE}
    references = [{"name": "shop/place.proto", "subject": "place", "version": 1}]
    return registry.add(TEXT, schemaType="PROTOBUF", references=references)


def test_a_plain_zero_is_a_value_and_only_what_has_presence_can_be_missing(registry, prefix):
    assert read(prefix + b"\2\2", registry) == {
        "count": 0,
        "is_new": False,
        "kind": "WEB",
        "sizes": [],
        "stops": {},
        **dict.fromkeys(["score", "place", "at", "age", "blob", "amount"]),
    }


def test_debeziums_decimal_is_a_number_and_a_whole_one_stays_whole(registry):
    text = """syntax = "proto3";
    message Row { message Decimal { int32 scale = 1; bytes value = 2; }
    Decimal a = 1; Decimal b = 2; }"""
    row = message_class(text, "Row")(a={"scale": 1, "value": b"\x0f"}, b={"value": b"\x7f" * 8})
    value = registry.add(text, schemaType="PROTOBUF") + b"\0" + row.SerializeToString()
    assert read(value, registry) == {"a": 1.5, "b": 0x7F7F7F7F7F7F7F7F}


def test_every_type_becomes_what_json_would_have(registry, prefix, order):
    given = {"count": 2**60, "is_new": True, "score": 0.0, "kind": "SHOP", "sizes": [0.5]}
    given |= {"place": {"city": "Oslo"}}
    message = order(
        **given,
        at={"seconds": 60},
        age={},
        stops={7: {"city": "Rome"}},
        amount={"value": b"\xff\x06", "scale": 2},
    )
    assert read(prefix + b"\2\2" + message.SerializeToString(), registry) == given | {
        "at": "1970-01-01T00:01:00Z",
        "age": 0,
        "stops": {"7": {"city": "Rome"}},
        "amount": -2.5,
        "blob": None,
    }


def test_indexes_choose_the_message(registry, prefix):
    assert read(prefix + b"\0", registry) == {}
    assert read(prefix + b"\4\0\0" + b"\x08\5", registry) == {"n": 5}
    with pytest.raises(RefusedError, match="a message that its schema lacks"):
        read(prefix + b"\2\4", registry)


def test_an_import_cannot_be_written_outside_the_compilers_folder(registry):
    registry.served["/subjects/p/versions/1"] = {"schema": PLACE}
    references = [{"name": "../p.proto", "subject": "p", "version": 1}]
    with pytest.raises(RefusedError, match="no relative path"):
        read(registry.add(PLACE, schemaType="PROTOBUF", references=references) + b"\0", registry)


def test_a_schema_file_finds_its_imports_beside_it():
    Path("place.proto").write_text(PLACE)
    Path("order.proto").write_text(
        'syntax = "proto3"; import "place.proto"; message Line { int32 n = 1; } '
        "message Order { Line line = 1; shop.Place place = 2; }"
    )
    assert read(b"\x0a\0", schema_file="order.proto") == {"line": {"n": 0}, "place": None}
