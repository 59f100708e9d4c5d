"""A stream finds its entities by itself, and uses the histories that help."""

import random

import pytest
from sklearn.metrics import average_precision_score

from granulo.operations.entities import chosen
from tests.support.entities import START, HistoryDriver, card_payments, machine_readings
from tests.support.processing import labelled_late, payments, two_classes

EVENTS = card_payments(4000)


def with_features(events, make):
    return [event | {"features": make(event["features"])} for event in events]


def precision(driver):
    is_fraud = [event["label"] == "fraud" for event in EVENTS[-1000:]]
    return average_precision_score(is_fraud, driver.chances()[-1000:])


def test_a_cards_usual_amount_is_found_and_used_unless_entities_is_empty():
    driver, plain = HistoryDriver().send(*EVENTS), HistoryDriver(entities=[]).send(*EVENTS)
    assert chosen([driver.stream])["entities"] == ["card"]
    assert "card.amount_ratio" in chosen([driver.stream])["aggregates"]
    assert not [own for own in driver.kept if own.of == "age"]
    assert not plain.kept
    assert precision(driver) > max(0.9, precision(plain) + 0.1)


def test_histories_that_say_nothing_earn_no_place():
    chance = random.Random(0)
    events = with_features(
        two_classes(3000), lambda own: own | {"user": f"u{chance.randrange(99)}"}
    )
    driver = HistoryDriver().send(*events)
    assert driver.kept_by == {("user",)}
    assert chosen([driver.stream]) == {"entities": [], "aggregates": {}}


def test_numbers_and_small_categories_are_no_entities():
    events = with_features(EVENTS[:1200], lambda own: {"age": own["age"], "c": own["card"][:2]})
    assert not HistoryDriver().send(*events).kept


@pytest.mark.parametrize(
    "value",
    [lambda card: int(card[1:]), lambda card: "abc"[int(card[1:]) % 3]],
    ids=["number", "few"],
)
def test_a_named_entity_needs_no_look_of_one_and_is_the_only_one(value):
    events = with_features(EVENTS[:700], lambda own: own | {"shop": value(own["card"])})
    driver = HistoryDriver(entities=["shop"]).send(*events)
    assert driver.kept_by == {("shop",)}
    assert driver.stream.schema.types["shop"] == "category"


def test_one_entity_in_two_roles_is_seen_in_both():
    chance = random.Random(0)
    events = with_features(
        EVENTS[:700], lambda own: {"payer": own["card"], "payee": f"c{chance.randrange(100)}"}
    )
    roles = {(own.by, own.role) for own in HistoryDriver().send(*events).kept}
    assert {(("payer",), ("payee",)), (("payee",), ("payer",))} <= roles


def test_a_large_population_is_found_once_it_repeats():
    events = card_payments(4400, cards=50_000)
    driver = HistoryDriver(model=["egnn"]).send(*events[:600])
    assert not driver.kept
    assert driver.send(*events[600:]).kept_by == {("card",)}


def test_a_streams_own_key_is_an_entity_if_its_readings_wander():
    chance, level, events = random.Random(0), 50, []
    for number in range(700):
        level += chance.gauss(0, 1)
        events.append({"ts": START + number, "features": {"temp": level, "x": chance.random()}})
    assert {(own.by, own.of) for own in HistoryDriver().send(*events).kept} == {((), "temp")}


@pytest.mark.parametrize("time", [None, START], ids=["missing", "stuck"])
def test_without_a_clock_that_moves_histories_go_by_events(time):
    driver = HistoryDriver().send(*(event | {"ts": time} for event in EVENTS))
    assert driver.kept_by == {("card",)}
    assert not any(own.half_life.is_time for own in driver.kept if own.half_life)


def test_a_few_wild_times_do_not_change_the_time_scales():
    wild = [e | {"ts": 4_000_000_000} if n % 50 == 7 else e for n, e in enumerate(EVENTS[:700])]
    assert HistoryDriver().send(*wild).kept == HistoryDriver().send(*EVENTS[:700]).kept != []


def test_a_feature_that_comes_late_is_surveyed_too():
    late = with_features(EVENTS[700:2200], lambda own: own | {"fee": own["amount"] / 10})
    assert "fee" in {own.of for own in HistoryDriver().send(*EVENTS[:700], *late).kept}


def test_a_reading_that_is_odd_for_its_own_machine_is_an_outlier_without_labels():
    events = machine_readings(3000)
    odd = {"id": "odd", "ts": events[-1]["ts"], "features": {"machine": "m5", "temp": 80}}
    driver, plain = (HistoryDriver(entities=own).send(*events, odd) for own in (None, []))
    assert not [alert for alert in plain.alerts if alert["id"] == "odd"]
    (alert,) = (alert for alert in driver.alerts if alert["id"] == "odd")
    assert alert["features"][0]["value"] == pytest.approx(30, abs=0.5)
    assert alert["features"][0]["text"] == "temp is 30 above this machine's usual"
    assert len(driver.alerts) < 30
    assert not driver.problems


@pytest.mark.parametrize("labels", [{}, {"wait": 100, "default": "ok"}], ids=["late", "held"])
def test_later_events_and_labels_change_no_earlier_prediction(labels):
    records, cut = list(labelled_late(payments(1500, merchants=60), 30)), 2600
    other = [
        own | ({"label": "fraud"} if "label" in own else {"features": {"merchant": "m1"}})
        for own in records[cut:]
    ]
    one, two = (
        HistoryDriver(labels=labels).send(*records[:cut], *r) for r in (records[cut:], other)
    )
    count = sum("features" in own for own in records[:cut])
    assert {"rate", "score"} <= {own.take for own in one.kept}
    assert one.predictions[:count] == two.predictions[:count]
    assert repr(one.told[:count]) == repr(two.told[:count])
    assert one.predictions[count:] != two.predictions[count:]
