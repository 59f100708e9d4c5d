"""The hour and weekday, and the statistics of categories that have many values."""

import random

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from granulo.models.catalogue import KINDS
from granulo.pipeline.inputs.meanings import parse_time
from tests.support.processing import Driver, labelled_late, payments

MONDAY = 1_772_409_600  # 2026-03-02


def shops(count, shops=100, classes=2):
    chance = random.Random(0)
    return [
        {
            "id": number,
            "features": {"shop": f"s{shop}", "x": chance.random()},
            "label": shop % classes,
        }
        for number in range(count)
        for shop in [chance.randrange(shops)]
    ]


def shifts(count):
    chance = random.Random(0)
    return [
        {
            "ts": MONDAY + time,
            "features": {"x": chance.random()},
            "label": 8 <= time // 3600 % 24 < 20,
        }
        for time in sorted(chance.sample(range(60 * 86_400), count))
    ]


def fraud_auc(driver, events, start):
    chances = [p["probabilities"].get("fraud", 0) for p in driver.predictions[start:]]
    return roc_auc_score([event["label"] == "fraud" for event in events[start:]], chances)


@pytest.mark.parametrize(
    ("model", "classes"), [("ensemble", 2), ("ensemble", 5), ("egnn", 2), ("egnn", 5), ("efmm", 2)]
)
def test_one_of_a_hundred_shops_decides_the_class(model, classes):
    driver = Driver(model=[model], entities=[]).send(*shops(4000, classes=classes))
    assert driver.recent().accuracy() > 0.97
    of_many = ["shop.usual_class", "shop.usual_rate"] * (classes > 2)
    assert driver.derived == ["shop.rate", "shop.recent_rate", "shop.labels", *of_many]


def test_risky_merchants_are_learned_from_late_labels():
    events = payments(8000)
    assert fraud_auc(Driver().send(*labelled_late(events, 500)), events, 4000) > 0.93


@pytest.mark.parametrize("delay", [0, 300])
def test_no_label_leaks_into_its_own_events_statistics(delay):
    chance = random.Random(1)
    events = [e | {"label": chance.choice(["fraud", "ok"])} for e in payments(6000, merchants=2000)]
    driver = Driver().send(*(labelled_late(events, delay) if delay else events))
    assert fraud_auc(driver, events, 1000) == pytest.approx(0.5, abs=0.025)


def test_a_late_label_is_learned_with_the_statistics_that_its_event_had():
    driver = Driver(model=["fmm"], budgets={"categories": 1})
    driver.send(*({"features": {"shop": shop}, "label": "a"} for shop in "ABC"))
    driver.send({"id": 1, "features": {"shop": "D"}})
    driver.send(*[{"features": {"shop": "D"}, "label": "a"}] * 5).restart()
    driver.send({"id": 1, "label": "b"})
    (rule,) = (rule for rule in driver.stream.models.published.learner.rules() if rule.label == 1)
    assert rule.core_high[-1] == 0  # the shop's count of labels


def test_a_flood_of_values_stays_within_the_budget_and_spares_those_that_matter():
    events = shops(12_000)
    for event in events[::4] + events[1::4] + events[2::4]:
        event["features"]["shop"] = f"once{event['id']}"
    driver = Driver(budgets={"category_values": 1024}).send(*events)
    assert driver.stream.derived.table.slots.size == 1024
    pairs = zip(driver.predictions[-2001::4], events[-2001::4], strict=True)
    assert np.mean([p["prediction"] == str(event["label"]) for p, event in pairs]) > 0.97


@pytest.mark.parametrize(("model", "least"), [("ensemble", 0.99), ("egnn", 0.85), ("efmm", 0.85)])
def test_the_hour_decides_the_class(model, least):
    assert Driver(model=[model]).send(*shifts(2000)).recent().accuracy() > least


@pytest.mark.parametrize(
    "ts",
    [
        "2026-03-04T09:30:00Z",
        "2026-03-04T11:30:00+02:00",
        "2026/3/4 9:30",
        MONDAY + 57.5 * 3600,
        (MONDAY + 57.5 * 3600) * 1000,
        str(MONDAY + 57 * 3600),
    ],
)
def test_a_time_may_be_written_in_any_clear_way(ts):
    driver = Driver(model=["fmm"]).send({"ts": ts, "features": {"x": 0}, "label": "a"})
    (rule,) = driver.stream.models.published.learner.rules()
    assert (driver.derived, rule.core_low.tolist()) == (["ts.hour", "ts.weekday"], [0, 9, 3])


@pytest.mark.parametrize("ts", ["01/02/2026 09:30", "soon", "", "25:00", "nan", 10**400, "1e999"])
def test_a_time_that_is_not_clear_is_left_out(ts):
    assert parse_time(ts) is None


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "ensemble"])
def test_the_papers_models_see_only_what_was_sent(kind):
    timed = shifts(150)
    plain = [{"features": event["features"], "label": event["label"]} for event in timed]
    with_time, without = (Driver(model=[kind], preset="paper").send(*e) for e in (timed, plain))
    assert with_time.predictions == without.predictions


def test_derived_values_make_no_outlier_and_no_drift():
    chance = random.Random(0)
    plain = [{"features": {"x": chance.gauss(0, 1)}, "label": "a"} for _ in range(4000)]
    timed = [e | {"ts": MONDAY + (n > 3000) * 4.5 * 86_400} for n, e in enumerate(plain)]
    assert Driver().send(*timed).alerts == Driver().send(*plain).alerts
