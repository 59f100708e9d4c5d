"""Evidence decides whether a feature is a number or a category."""

import pytest

from granulo.pipeline.features.fields import SETTLED_LEAD
from tests.support.processing import Driver, answer, question, two_classes

EVENTS = two_classes(400)
MEASUREMENTS = [number + 0.5 for number in range(100)]


def having(values):
    return [{"features": {"x": value}, "label": "a"} for value in values]


def with_x(events, change):
    return [e | {"features": e["features"] | {"x": change(e["features"]["x"])}} for e in events]


@pytest.mark.parametrize(
    ("values", "expected", "unreadable"),
    [
        (["ERR", *MEASUREMENTS], "number", 0),
        (["ERR", 72, 73], "number", 0),
        (["ERR"] * 500 + MEASUREMENTS, "number", SETTLED_LEAD - 1),
        ([*MEASUREMENTS, *["ERR"] * 500], "number", 500),
        ([1.5, "12.5", "A7"], "number", 1),
        (["71.3", "70", "68.25"], "number", 0),
        (["70", "71.3", "69"], "number", 0),
        ([0, True, False], "number", 0),
        (["1010", "2020", "0303"], "category", 0),
        ([-1, *"ABCABC"], "category", 1),
        ([*"ABC" * 9, 0.25, 7, "A"], "category", 1),
        ([*"ABC" * 9, *[7, "A", "B"] * 99], "category", 0),
        (["ERR"] * 30 + [70, 71] * 99, "number", 0),
        (["ERR"] * 3 + [0.5] * 99, "number", 2),
        ([*MEASUREMENTS, *["ERR", "TIMEOUT"] * 30, *[70] * 30], "number", SETTLED_LEAD),
        ([{"category": f"1.{minor}"} for minor in range(9, 12)], "category", 0),
    ],
)
def test_the_type_follows_the_values(values, expected, unreadable):
    driver = Driver().send(*having(values))
    assert driver.stream.schema.types == {"x": expected}
    assert (driver.unreadable.total(), len(driver.predictions)) == (unreadable, len(values))


def test_an_odd_first_value_is_all_that_is_lost():
    driver = Driver().send(*with_x(EVENTS[:1], lambda _: "ERR"), *EVENTS[1:])
    assert driver.columns == [("y", None), ("x", None)]
    assert driver.score.correct >= Driver().send(*EVENTS).score.correct - 1


def test_quoted_measurements_are_the_same_as_bare_ones():
    assert Driver().send(*with_x(EVENTS, str)).predictions == Driver().send(*EVENTS).predictions


def test_a_declared_type_is_not_outvoted():
    driver = Driver(features={"x": "number"}).send(*having("ABCDE" * 20))
    assert (driver.stream.schema.types, driver.unreadable) == ({"x": "number"}, {"x": 100})


@pytest.mark.parametrize(
    "values",
    [
        ["A", 1.5, "B", "A", 2.5, "B", "A", "A", 3.5, 4.5] * 3,
        ["a", "a", "a", [1, 2], [1, 2], [1, 2], [2**53 + 1, 2**53]],
    ],
)
def test_restarts_change_nothing_while_a_type_is_unsettled(values):
    events, restarted = having(values), Driver()
    for event in events:
        restarted.send(event).restart()
    assert restarted.state() == Driver().send(*events).state()


def test_a_setting_retypes_one_feature_and_keeps_the_rest_of_the_stream():
    codes = with_x(EVENTS, lambda x: str(round(100 * x)))
    driver = Driver().send(*codes[:100], question(codes[100]))
    assert driver.stream.schema.types["x"] == "category"
    driver.restart(features={"x": "number"}).restart(features={})
    driver.send(answer(codes[100]), *codes[101:])
    assert driver.columns == [("y", None), ("x", None)]
    assert (driver.stream.events, driver.outcomes) == (400, {"joined": 1})
    right = [p["prediction"] == e["label"] for p, e in zip(driver.predictions, codes, strict=True)]
    assert sum(right[-200:]) > 190


def test_a_feature_that_changes_back_has_lost_nothing():
    driver = Driver().send(*EVENTS[:200]).restart(features={"x": "category"})
    driver.restart(features={"x": "number"}).send(*EVENTS[200:])
    assert driver.predictions == Driver().send(*EVENTS).predictions


def test_unreadable_values_are_counted_for_a_bounded_number_of_features():
    driver = Driver().send(*({"features": {f"f{number}": {}}} for number in range(100)))
    assert (len(driver.unreadable), driver.unreadable.total()) == (21, 100)
