from base64 import b64encode
from pathlib import Path

import pytest

from granulo.pipeline.errors import RefusedError
from tests.support.formats import message_class, read, serialised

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
    row.b.value = (10**30).to_bytes(16)  # past what MessagePack has
    value = registry.add(text, schemaType="PROTOBUF") + b"\0" + row.SerializeToString()
    assert read(value, registry) == {"a": 1.5, "b": 10**30}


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


WITH_MAP = """syntax = "proto3"; message Order { map<string, int32> tags = 1;
  message Line { int32 n = 1; } message Note { string text = 2; } }"""
SPELLED_OUT = """syntax = "proto3"; message Order { repeated .Order.TagsEntry tags = 1;
  message TagsEntry { option map_entry = true; string key = 1; int32 value = 2; }
  message Line { int32 n = 1; } message Note { string text = 2; } }"""
TAGS, LINE, NOTE = b"\x0a\5\x0a\1a\x10\3", b"\x08\5", b"\x12\1x"


def in_base64(file):
    return b64encode(file.SerializeToString()).decode()


def test_a_map_as_confluent_spells_it_out_is_a_map(registry):
    prefix = registry.add(SPELLED_OUT, schemaType="PROTOBUF")
    assert read(prefix + b"\0" + TAGS, registry) == {"tags": {"a": 3}}


def test_the_compiled_schema_is_preferred_though_its_entries_have_confluents_names(registry):
    file = serialised(WITH_MAP)
    order = file.message_type[0]
    order.nested_type[0].name = order.field[0].type_name = "tagsEntry"
    order.field[0].ClearField("type")
    prefix = registry.add("what protoc refuses", schemaType="PROTOBUF")
    registry.served["/schemas/ids/1?format=serialized"] = {
        "schema": in_base64(file),
        "schemaType": "PROTOBUF",
    }
    assert read(prefix + b"\0" + TAGS, registry) == {"tags": {"a": 3}}


@pytest.mark.parametrize("form", ["implied", "spelled out", "compiled"])
def test_a_message_after_a_map_is_found_whether_or_not_its_entry_was_counted(registry, form):
    text = {"implied": WITH_MAP, "spelled out": SPELLED_OUT}.get(form)
    prefix = registry.add(text or in_base64(serialised(WITH_MAP)), schemaType="PROTOBUF")
    assert read(prefix + b"\4\0\0" + LINE, registry) == {"n": 5}
    assert read(prefix + b"\4\0\2" + NOTE, registry) == {"text": "x"}
    if form == "implied":  # where both would fit, it is Java's count
        assert read(prefix + b"\4\0\2", registry) == {"text": ""}
    else:
        assert read(prefix + b"\4\0\2", registry) == {"n": 0}
    assert read(prefix + b"\4\0\2" + LINE, registry) == {"n": 5}


def test_confluents_own_imports_are_known(registry):
    text = """syntax = "proto3"; import "confluent/meta.proto";
    import "confluent/type/variant.proto"; import "confluent/types/decimal.proto";
    message Row { confluent.type.Variant extra = 2; confluent.type.Decimal amount = 3;
      int32 n = 1 [(confluent.field_meta) = { rules: [{ name: "r", expr: "this > 0" }] }]; }"""
    value = registry.add(text, schemaType="PROTOBUF") + b"\0" + LINE
    assert read(value, registry) == {"n": 5, "extra": None, "amount": None}


@pytest.mark.parametrize("repeated", ["", 'import "shop.Place";'])
def test_a_schema_that_only_imports_another_publicly_has_its_messages(registry, repeated):
    registry.served["/subjects/place/versions/1"] = {"schema": PLACE}
    prefix = registry.add(
        f'syntax = "proto3"; {repeated} import public "shop.Place";',
        schemaType="PROTOBUF",
        references=[{"name": "shop.Place", "subject": "place", "version": 1}],
    )
    assert read(prefix + b"\0\x0a\4Oslo", registry) == {"city": "Oslo"}


def test_bytes_are_read_where_they_are_the_id(registry):
    text = 'syntax = "proto3"; message Row { bytes ref = 1; bytes blob = 2; }'
    value = registry.add(text, schemaType="PROTOBUF") + b"\0\x0a\2t9\x12\2t9"
    assert read(value, registry, fields={"id": "ref"}) == {"ref": "t9", "blob": None}
