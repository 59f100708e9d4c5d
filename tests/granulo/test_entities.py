"""What users read of entities' histories, and how they set them."""

import csv
import pickle
import re
from pathlib import Path

import orjson
import pytest

from granulo import Classifier
from granulo.cli.settings import load_settings
from granulo.operations.entities import unmet_settings
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.features.aggregates import Aggregate
from granulo.pipeline.settings import AggregateSettings
from tests.support.entities import HistoryDriver, card_payments, payment
from tests.support.tools import granulo

USUAL = {"by": "card", "take": "ratio", "of": "amount", "last": 32}


@pytest.mark.parametrize(
    ("setting", "value", "text"),
    [
        (USUAL, 9.04, "amount is 9 times this card's usual"),
        (USUAL | {"recent": 4}, 1.051, "recent amount is 1.05 times this card's usual"),
        (USUAL, float("nan"), "amount can't be compared with this card's usual"),
        (
            {"by": "till", "take": "count", "class": "fraud", "half_life": "1d"},
            3.02,
            "this till had 3 fraud labels lately (half-life 1d)",
        ),
        ({"by": "a,b", "take": "count"}, 12_345, "this a with this b had 12,345 events so far"),
        ({"take": "rate", "class": 1}, 0.123, "this stream had a class 1 rate of 12% so far"),
        ({"by": "card", "take": "since_last"}, 3600, "this card was last seen 1 hour ago"),
        (
            {"by": "to", "as": "from", "take": "since_last"},
            float("nan"),
            "this to (as from) has not been seen before",
        ),
    ],
)
def test_a_value_is_told_in_the_users_words_and_units(setting, value, text):
    assert Aggregate.given(AggregateSettings(**setting)).tell(value) == text


@pytest.mark.parametrize(
    ("card", "amount"),
    [("card", "amount"), ('c"{who}\\\n', "{0}é%s" + "\x01" * 150)],
    ids=["plain", "odd"],
)
def test_reasons_rules_and_alerts_have_that_text(card, amount):
    events = card_payments(2500, card=card, amount=amount)
    odd = events[-1] | {"id": "odd", "features": {card: "c0", amount: 2000, "age": 40}}
    driver = HistoryDriver(reasons="always").send(*events, odd)
    said = rf"{re.escape(amount)} is (.*) times this {re.escape(card)}'s usual"
    reason, cause = driver.predictions[-1]["reasons"][0], driver.alerts[-1]["features"][0]
    for own in (reason, cause):
        assert own["feature"] == f"{card}.{amount}_ratio"
        assert own["value"] == pytest.approx(driver.told[-1][own["feature"]], rel=1e-5)
        assert re.fullmatch(said, own["text"])[1] == f"{own['value']:.0f}"
    rules = rules_of(driver.stream, driver.stream.models.published)
    rule = next(rule for rule in rules if rule["class"] == "fraud")
    assert re.search(said, as_sentence(rule))[1].startswith("over ")
    assert rule["precision"] > 0.8


@pytest.mark.slow
def test_the_summary_names_what_was_chosen_in_the_form_of_the_settings():
    events = card_payments(2500)
    with Path("cards.csv").open("w") as file:
        rows = ([e["ts"], *e["features"].values(), e["label"]] for e in events)
        csv.writer(file).writerows([["ts", "card", "amount", "age", "label"], *rows])
    summary = orjson.loads(granulo("backtest", "cards.csv", "--json").stdout)
    assert summary["entities"] == ["card"]
    assert summary["aggregates"]["card.amount_ratio"] == USUAL | {"by": ["card"]}
    given = {name: summary[name] for name in ("entities", "aggregates")}
    assert summary["aggregates"].keys() <= HistoryDriver(**given).after(events[0]).keys()


def test_python_agrees_with_a_worker_and_its_previews_change_nothing():
    score = {"by": "card", "take": "score", "class": "fraud"}
    settings = {"entities": ["card"], "aggregates": {"usual": USUAL, "score": score}}
    events = [event | {"ts": None} for event in card_payments(700, cards=20)]
    driver, model, chances = HistoryDriver(**settings), Classifier(**settings), []
    for number, event in enumerate(events):
        driver.send(event | {"label": None}, {"id": event["id"], "label": event["label"]})
        if number % 50 == 49:
            model.predict_many([event["features"], event["features"] | {"card": "new"}] * 2)
            model = pickle.loads(pickle.dumps(model))
        answer = model.process_one(event["features"], id=event["id"])
        chances.append((answer["probabilities"] or {}).get("fraud", 0))
        model.label_one(event["id"], event["label"])
    assert chances == driver.chances()
    reasons = model.explain_one({"card": "c0", "amount": 45, "age": 40})["reasons"]
    assert reasons[0]["text"].endswith("times this card's usual")


def test_python_explains_a_bad_aggregate():
    with pytest.raises(ValueError, match=r"aggregates\.a: take = 'sum' needs of"):
        Classifier(aggregates={"a": {"take": "sum"}})


@pytest.mark.parametrize(
    ("given", "entities"),
    [("a,b", ["a", "b"]), ('["a", "b"]', ["a", "b"]), ("[]", []), ("", [])],
)
def test_set_takes_a_list_as_the_file_does(given, entities):
    own = 'aggregates.spent={by="a", take="sum", of="x"}'
    settings = load_settings({"assignments": [f"entities={given}", own, "broker=[::1]:9092"]})
    assert (settings.entities, settings.aggregates["spent"].of) == (entities, "x")
    assert settings.broker == ["[::1]:9092"]


@pytest.mark.parametrize(
    ("aggregate", "problem"),
    [
        ({"by": "crad", "take": "count"}, "no event has had 'crad'"),
        ({"by": "card", "take": "sum", "of": "shop"}, "'shop' is no number"),
        ({"by": "card", "take": "count", "class": "Fraud"}, "which no label has had"),
    ],
)
def test_an_aggregate_that_can_have_no_effect_is_named_and_harms_no_feature(aggregate, problem):
    driver = HistoryDriver(aggregates={"own": aggregate})
    driver.send(*(payment(n, label=("ok", "fraud")[n % 2], shop="s1") for n in range(9)))
    (found,) = unmet_settings(driver.stream.settings, [driver.stream])
    assert problem in found
    assert driver.stream.schema.types["shop"] == "category"
