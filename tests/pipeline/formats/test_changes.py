"""Debezium's change records."""

import pytest

from tests.support.processing import Driver, two_classes

ROWS = [{"id": e["id"], **e["features"], "refund": None, "outcome": None} for e in two_classes(200)]
LABELS = [event["label"] for event in two_classes(200)]
BY_ENVELOPE = {"fields": {"id": "after.id", "label": "after.outcome", "features": "after"}}
BY_ROW = {"format": "debezium", "fields": {"label": "outcome"}}


def change(op, after):
    return {"before": None, "after": after, "source": {"table": "t"}, "op": op}


def history(skipped=0):
    for number, (row, label) in enumerate(zip(ROWS, LABELS, strict=True)):
        if number >= skipped:
            yield change("cr"[number % 2], row)
        yield change("u", row | {"refund": "ab".index(label)})
        yield change("u", row | {"refund": "ab".index(label), "outcome": label})
        yield change("u", row | {"outcome": ""})
        yield change("d", None)


@pytest.mark.parametrize("settings", [BY_ENVELOPE, BY_ROW])
def test_the_row_is_learned_as_it_was_inserted(settings):
    driver = Driver(**settings).send(*history(skipped=50))
    assert (driver.stream.events, driver.dead_letters) == (150, [])
    assert (driver.outcomes, driver.early) == ({"joined": 150}, 50)
    assert [name.removeprefix("after.") for name, _ in driver.columns] == ["x", "y"]


def test_a_tombstone_teaches_nothing():
    assert Driver(**BY_ROW).send(None, b"").dead_letters == []


def test_decimals_are_read_by_the_schema_that_comes_with_the_payload():
    columns = [
        {
            "field": "amount",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": "2"},
        },
        {"field": "rate", "name": "io.debezium.data.VariableScaleDecimal"},
    ]
    payload = change("c", {"amount": "/wY=", "rate": {"scale": 1, "value": "Dw=="}, "outcome": "a"})
    record = {"schema": {"fields": [{"field": "after", "fields": columns}]}, "payload": payload}
    (rule,) = Driver(**BY_ROW, model=["fmm"]).send(record).stream.models.published.learner.rules()
    assert rule.core_low.tolist() == [-2.5, 1.5]


def test_a_record_that_merely_has_a_field_called_op_is_an_event():
    assert (
        Driver(fields={}).send({"op": "u", "x": 1}, {"op": "d", "source": "web"}).stream.events == 2
    )
