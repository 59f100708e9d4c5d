import random

import numpy as np
import pytest

from granulo.operations.rules import granules_of, rules_of
from granulo.operations.sentences import as_sentence
from tests.support.processing import Driver, payments


def readings(count, seed=0):
    """Faults are hot and shaking, or on line C. The card and the colour say nothing."""
    chance, events = random.Random(seed), []
    for _ in range(count):
        features = {
            "temp": round(chance.gauss(70, 5), 1),
            "shake": round(chance.random(), 2),
            "line": chance.choice("AAABBBC"),
            "card": f"card-{chance.randrange(500)}",
            "colour": chance.choice(["red", "green", "blue"]),
        }
        is_hot = features["temp"] > 73 and features["shake"] > 0.5
        risk = 0.9 if is_hot else 0.6 if features["line"] == "C" else 0.02
        events.append({"features": features, "label": "fault" if chance.random() < risk else "ok"})
    return events


def rules_for(events, **settings):
    stream = Driver(**settings).send(*events).stream
    return rules_of(stream, stream.models.published)


def meets(features, condition):
    value = features[condition["feature"]]
    if "categories" in condition:
        return value in condition["categories"]
    above, at_most = condition["above"], condition["at_most"]
    return (above is None or value > above) and (at_most is None or value <= at_most)


@pytest.fixture(scope="module")
def rules():
    return rules_for(readings(5000))


def test_rules_name_only_what_matters(rules):
    named = [sorted(c["feature"] for c in rule["conditions"]) for rule in rules]
    assert {feature for features in named for feature in features} == {"temp", "shake", "line"}
    faults = [
        features for features, rule in zip(named, rules, strict=True) if rule["class"] == "fault"
    ]
    assert faults[:2] == [["shake", "temp"], ["line"]]
    assert len(rules) < 8


def test_their_precision_and_coverage_hold_on_later_events(rules):
    later = readings(2000, seed=1)
    for rule in rules:
        covered = [e for e in later if all(meets(e["features"], c) for c in rule["conditions"])]
        precision = np.mean([event["label"] == rule["class"] for event in covered])
        assert precision == pytest.approx(rule["precision"], abs=0.08)
        assert len(covered) / len(later) == pytest.approx(rule["coverage"], abs=0.04)


def test_a_rule_reads_as_a_sentence(rules):
    (rule,) = (r for r in rules if r["class"] == "fault" and len(r["conditions"]) == 1)
    figures = f"precision {rule['precision']:.1%}, coverage {rule['coverage']:.1%}"
    assert as_sentence(rule) == f"IF line is C THEN fault ({figures})"


def test_boxes_that_no_single_condition_hints_at_are_found():
    values = np.random.default_rng(0).random((3000, 2)).round(3).tolist()
    rules = rules_for({"features": v, "label": (v[0] > 0.5) != (v[1] > 0.5)} for v in values)
    assert [rule["coverage"] for rule in rules] == pytest.approx([0.25] * 4, abs=0.04)
    assert min(rule["precision"] for rule in rules) > 0.95


def test_a_gap_can_be_the_condition():
    chance = random.Random(0)
    values = [chance.choice([None, chance.random()]) for _ in range(600)]
    rules = rules_for({"features": {"x": x}, "label": "on" if x else "off"} for x in values)
    premises = {rule["class"]: as_sentence(rule).partition(" THEN")[0] for rule in rules}
    assert premises == {"off": "IF x is missing", "on": "IF x is given"}


@pytest.mark.parametrize("model", ["ensemble", "egnn"])
def test_one_point_under_two_labels_gives_one_rule_for_each(model):
    chance = random.Random(0)
    events = [{"features": {"temp": 70}, "label": chance.choice("ab")} for _ in range(1000)]
    assert sorted(rule["class"] for rule in rules_for(events, model=[model])) == ["a", "b"]


def test_the_granule_of_a_prediction_can_be_looked_up():
    driver = Driver().send(*readings(300)).send({"id": 1, "features": readings(1)[0]["features"]})
    classes = {
        g["granule"]: g["class"] for g in granules_of(driver.stream, driver.stream.models.published)
    }
    assert classes[driver.predictions[-1]["granule"]] == driver.predictions[-1]["prediction"]


def test_a_printed_threshold_divides_the_values_as_the_measured_one_does():
    chance = random.Random(0)
    values = [chance.choice([0, 5, 1234564, 1234565, 9e6]) for _ in range(600)]
    rules = rules_for({"features": {"x": x}, "label": x > 1234564} for x in values)
    premises = {as_sentence(rule).partition(" THEN")[0] for rule in rules}
    assert premises == {"IF x is above 1234564", "IF x is at most 1234564"}


def test_a_rare_class_keeps_its_best_rule_and_says_how_few_events_measured_it():
    chance = random.Random(0)
    values = [chance.random() for _ in range(3000)]
    rules = rules_for(
        {"features": {"x": x}, "label": x > 0.99 and chance.random() < 0.6} for x in values
    )
    (rule,) = (rule for rule in rules if rule["class"] == "true")
    assert rule["conditions"][0]["above"] == pytest.approx(0.99, abs=0.01)
    assert f"on only {rule['events']} events" in as_sentence(rule)


@pytest.mark.parametrize("first", ["ok", "fraud"])
def test_a_categorys_rate_is_that_of_the_rules_class_whichever_came_first(first):
    events = payments(5000)
    rules = rules_for([events[0] | {"label": first}, *events[1:]])
    rates = [c for r in rules if r["class"] == "fraud" for c in r["conditions"] if "rate_of" in c]
    assert (rates[0]["rate_of"], rates[0]["at_most"], rates[0]["missing"]) == ("fraud", None, False)
    assert rates[0]["above"] > 0
    assert "fraud rate is over the overall rate plus" in rates[0]["text"]
    texts = [c["text"] for rule in rules for c in rule["conditions"] if "rate_of" in c]
    assert not [text for text in texts if " -" in text]  # it says "minus" instead
