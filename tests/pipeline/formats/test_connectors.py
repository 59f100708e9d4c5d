"""What connectors write gives the predictions of the same rows in plain JSON."""

import json
from base64 import b64encode
from pathlib import Path
from uuid import UUID

import fastavro
import pytest

import granulo
from tests.support.formats import as_avro, avro_record, read
from tests.support.processing import Driver, two_classes

CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
DAY, SECONDS, OF_DAY = 20_513, 20_513 * 86_400 + 34_200, 34_200  # 2026-03-01, at 09:30
MOMENT, UNAVAILABLE = "2026-03-01T09:30:00+00:00", "__debezium_unavailable_value"
ROWS = [{"id": e["id"], **e["features"], "label": e["label"]} for e in two_classes(60)]
BLOB, FIXED = {"field": "blob", "type": "bytes"}, {"type": "fixed", "name": "Ref", "size": 16}


def signed(number):
    return number.to_bytes(number.bit_length() // 8 + 1, signed=True)


def in_json(value):
    return b64encode(value).decode() if isinstance(value, bytes) else value


def predictions(records, **settings):
    Path("rows.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return predicted("rows.jsonl", **settings)


def predicted(file, **settings):
    given = {"fields": {}, "model": "egnn", "reasons": "always"} | settings
    found = granulo.backtest(file, predictions=True, **given).predictions
    return [{k: v for k, v in one.items() if k not in ("offset", "stream")} for one in found]


def with_schema(payload, *columns):
    return {"schema": {"type": "struct", "fields": list(columns)}, "payload": payload}


@pytest.mark.parametrize(
    ("name", "sent", "meant"),
    [
        (f"{DEBEZIUM}Date", DAY, "2026-03-01"),
        (f"{DEBEZIUM}Date", -1, "1969-12-31"),
        (f"{DEBEZIUM}Date", 2**31 - 1, None),
        (f"{DEBEZIUM}Timestamp", SECONDS * 10**3, MOMENT),
        (f"{DEBEZIUM}Timestamp", 1000, "1970-01-01T00:00:01+00:00"),
        (f"{DEBEZIUM}MicroTimestamp", SECONDS * 10**6, MOMENT),
        (f"{DEBEZIUM}MicroTimestamp", 9_223_372_036_825_200_000, None),  # infinity
        (f"{DEBEZIUM}NanoTimestamp", SECONDS * 10**9 + 1, MOMENT),
        (f"{DEBEZIUM}Time", OF_DAY * 10**3, "09:30:00"),
        (f"{DEBEZIUM}MicroTime", OF_DAY * 10**6 + 5, "09:30:00.000005"),
        (f"{DEBEZIUM}NanoTime", OF_DAY * 10**9, "09:30:00"),
        (f"{DEBEZIUM}IsoDate", "2026-03-01Z", "2026-03-01"),
        (f"{DEBEZIUM}IsoTimestamp", "2026-03-01T09:30:00Z", "2026-03-01T09:30:00Z"),
        (f"{DEBEZIUM}ZonedTimestamp", "2026-03-01T09:30:00Z", "2026-03-01T09:30:00Z"),
        (f"{DEBEZIUM}ZonedTime", "09:30:00Z", "09:30:00Z"),
        (f"{DEBEZIUM}Year", 2026, 2026),
        (f"{DEBEZIUM}MicroDuration", 5, 5),
        (f"{CONNECT}Date", DAY, "2026-03-01"),
        (f"{CONNECT}Time", OF_DAY * 10**3, "09:30:00"),
        (f"{CONNECT}Timestamp", SECONDS * 10**3, MOMENT),
        (f"{CONNECT}Decimal", signed(-250), -2.5),
    ],
)
def test_a_type_is_read_by_its_name_in_every_format(registry, name, sent, meant):
    kind, parameters = {int: "long", str: "string", bytes: "bytes"}[type(sent)], {"scale": "2"}
    declared = {"type": kind, "connect.name": name, "connect.parameters": parameters}
    prefix = registry.add(json.dumps(schema := avro_record(v=["null", declared])))
    assert read(prefix + as_avro(schema, {"v": sent}), registry) == {"v": meant}

    declared = {"title": name, "connect.parameters": parameters}
    schema = {"properties": {"v": {"oneOf": [{"type": "null"}, declared]}}}
    prefix = registry.add(json.dumps(schema), schemaType="JSON")
    assert read(prefix + json.dumps({"v": in_json(sent)}).encode(), registry) == {"v": meant}

    column = {"field": "id", "name": name, "parameters": parameters}
    record = with_schema({"id": in_json(sent), "x": 1}, column)
    found, twin = (
        Driver(fields={}, model=["fmm"]).send(r) for r in (record, {"id": meant, "x": 1})
    )
    assert (found.predictions, len(found.dead_letters)) == (twin.predictions, meant == -2.5)


def test_waits_end_by_a_date_that_counts_days():
    rows = [row | {"ts": DAY + number, "label": None} for number, row in enumerate(ROWS)]
    column = {"field": "ts", "type": "int32", "name": f"{DEBEZIUM}Date"}
    labels = {"wait": "7d", "default": "a"}
    found = predictions([with_schema(row, column) for row in rows], labels=labels)
    assert found == predictions([row | {"ts": row["ts"] * 86_400} for row in rows], labels=labels)
    assert found[-1]["prediction"] == "a"


@pytest.mark.parametrize("start", ["", "payload."])
def test_connects_schema_is_used_and_is_no_feature(start):
    column = {"field": "x", "name": f"{CONNECT}Decimal", "parameters": {"scale": "2"}}
    cents = [round(row["x"] * 100) for row in ROWS]
    records = [
        with_schema(row | {"x": in_json(signed(x)), "blob": "YWI="}, column, BLOB)
        for row, x in zip(ROWS, cents, strict=True)
    ]
    twins = [row | {"x": x / 100} for row, x in zip(ROWS, cents, strict=True)]
    fields = {"id": f"{start}id", "label": f"{start}label"}
    assert predictions(records, fields=fields) == predictions(
        [{"payload": row} for row in twins] if start else twins, fields=fields
    )


def envelope(op, row):
    return {"op": op, "before": None, "after": row, "source": {"table": "t"}}


def cloud_event(op, row, wrap=dict):
    kind = {"specversion": "1.0", "type": "io.debezium.postgresql.datachangeevent"}
    return kind | {"id": "lsn:1", "iodebeziumop": op, "data": wrap({"before": None, "after": row})}


def from_mongodb(op, row):
    extended = {"id": {"$oid": row["id"]}, "x": {"$numberDecimal": str(row["x"])}}
    extended |= {"ts": {"$date": row["ts"] * 1000}, "n": {"$numberLong": str(row["n"])}}
    return envelope(op, json.dumps(row | extended))


FORMS = {
    "envelope": envelope,
    "CloudEvents": cloud_event,
    "CloudEvents with a schema": lambda op, row: cloud_event(op, row, with_schema),
    "MongoDB": from_mongodb,
    "flattened": lambda op, row: row | {"__op": op, "__deleted": str(op == "d").lower()},
    "Apicurio's JSON": lambda op, row: {"schemaId": 4, "payload": envelope(op, row)},
}


@pytest.mark.parametrize("settings", [{"format": "debezium"}, {}])
@pytest.mark.parametrize("form", FORMS)
def test_an_update_brings_only_its_label_in_every_form(form, settings):
    records, twins = [], []
    for number, whole in enumerate(ROWS):
        row = whole | {"label": None, "ts": SECONDS + 4000 * number, "n": number % 3}
        later = row | {"x": 0, "label": whole["label"]}
        changes = ("c", row), ("u", later), ("u", later | {"label": UNAVAILABLE}), ("d", later)
        records += [FORMS[form](*change) for change in changes]
        twins += [row, {"id": row["id"], "label": whole["label"]}]
    assert predictions(records, **settings) == predictions(twins)


def test_an_unavailable_value_is_missing_in_a_flat_row_too():
    def with_gaps(gap):
        return [
            row | ({"label": gap, "y": gap} if n % 4 == 3 else {}) for n, row in enumerate(ROWS)
        ]

    assert predictions(with_gaps(UNAVAILABLE)) == predictions(with_gaps(None))


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (cloud_event("c", {}) | {"data": "AAAAAAEC"}, "CloudEvent"),
        (cloud_event(None, ROWS[0]), "iodebeziumop"),
        (envelope("u", None) | {"updateDescription": {}}, "capture.mode"),
        (envelope("c", "{"), "MongoDB"),
        (with_schema("text"), "payload"),
    ],
)
def test_a_form_that_cannot_be_read_is_refused_by_name(record, named):
    (letter,) = Driver(format="debezium").send(record).dead_letters
    assert named in letter["reason"]


def avro_file(declared, rows):
    """Written without its logical types, since fastavro refuses some."""
    schema = avro_record(ref=declared["ref"], x=declared["x"], label=["null", "string"])
    text = json.dumps(schema).replace("logicalType", "logicalTyp_")
    with Path("rows.avro").open("wb") as file:
        fastavro.writer(file, json.loads(text), rows)
    Path("rows.avro").write_bytes(
        Path("rows.avro").read_bytes().replace(b"logicalTyp_", b"logicalType")
    )
    return predicted("rows.avro", fields={"id": "ref"})


@pytest.mark.parametrize("scale", [127, -2])
def test_oracles_decimals_are_numbers_and_ids(scale):
    def sent(number):
        return signed(number * 10 ** (scale + 2) // 100)

    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 64, "scale": scale}
    twins = [
        {"ref": 100 * n, "x": 100 * round(row["x"]) * 10**26, "label": row["label"]}
        for n, row in enumerate(ROWS)
    ]
    rows = [row | {"ref": sent(row["ref"]), "x": sent(row["x"])} for row in twins]
    found = avro_file({"ref": decimal, "x": decimal}, rows)
    assert found == predictions(twins, fields={"id": "ref"})


@pytest.mark.parametrize(
    ("declared", "sent", "meant"),
    [
        (FIXED | {"logicalType": "uuid"}, b"A" * 16, "41414141-4141-4141-4141-414141414141"),
        (FIXED, UUID(int=7).bytes, str(UUID(int=7))),
        ("bytes", "tå9".encode(), "tå9"),
        ("bytes", b"\xff\1", "ff01"),
    ],
)
def test_an_id_in_bytes_is_its_text_and_a_feature_in_bytes_is_missing(declared, sent, meant):
    rows = [{"ref": sent, "x": x, "label": None} for x in (b"1", 2)]
    found = avro_file({"ref": declared, "x": ["bytes", "int"]}, rows)
    twins = [{"ref": meant, "x": x} for x in (None, 2)]
    assert found == predictions(twins, fields={"id": "ref"})
    assert [one["id"] for one in found] == [meant, meant]


def test_debeziums_iso_date_is_a_time_without_its_schema_too():
    def dated(zone):
        return [row | {"ts": f"2026-03-{n // 3 + 1:02}{zone}"} for n, row in enumerate(ROWS)]

    assert predictions(dated("Z")) == predictions(dated(""))
