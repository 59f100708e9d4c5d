"""The fast path must be a shortcut and nothing more."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.features.encoder import FeatureSpace
from tests.support.processing import Driver

PLAIN = st.integers(-(2**63), 2**64 - 1) | st.floats(-2e30, 2e30) | st.none()
NUMBER = st.one_of(
    PLAIN,
    st.lists(st.integers(0, 3) | st.just(2e30), min_size=1, max_size=3),
    st.sampled_from([True, "1", "N/A", {"low": 1, "high": 2}]),
)
CATEGORY = st.sampled_from(["a", " a", "1", 1, 1.0, 1.5, "true", "True", True, False, "", None])
NEARLY_USUAL = st.fixed_dictionaries(
    {},
    optional={
        "features": st.tuples(NUMBER, CATEGORY, st.none())
        | st.lists(PLAIN, max_size=4)
        | st.fixed_dictionaries({"x2": CATEGORY, "x1": NUMBER})
        | st.fixed_dictionaries({}, optional={"x1": PLAIN, "x2": CATEGORY, "x3": NUMBER}),
        "label": st.sampled_from(["1", 1, 1.0, " 1", True, "2", "", None]),
        "id": st.sampled_from(["", "a", 5, 5.0, None]),
        "ts": st.sampled_from([1.5, "noon", [1]]),
    },
)
FIRST = [{"features": [1, category, None], "label": "1"} for category in ("a", "1", "true", "a")]


@settings(max_examples=300)
@given(st.lists(NEARLY_USUAL, max_size=8), st.sampled_from([3, 32]))
def test_the_fast_path_agrees_with_the_general_one(events, categories):
    def outcome():
        driver = Driver(budgets={"categories": categories}).send(*FIRST, *events)
        return driver.predictions, driver.alerts, driver.dead_letters, driver.snapshot()

    with mock.patch("granulo.pipeline.features.encoder.usual_reader", return_value=None):
        general = outcome()
    assert outcome() == general


@pytest.mark.parametrize("fields", [None, {"features": ["features"]}])
@pytest.mark.parametrize(
    "features",
    [{"x": 2.5, "c": "a"}, {"c": True, "x": 2}, {"c": 7}, {"x": None, "c": None}],
)
def test_tidy_events_of_every_kind_take_the_fast_path(features, fields):
    driver = Driver(fields=fields)
    driver.send(*({"features": {"x": 1, "c": c}, "label": "y"} for c in ("a", "true", "7", "a")))
    with mock.patch.object(FeatureSpace, "parse", side_effect=AssertionError):
        driver.send({"features": features}, {"features": features, "label": "y"})
        driver.send({"id": 1, "features": features}, {"id": 1, "label": "y"})
    assert (len(driver.predictions), driver.score.scored) == (7, 6)


def test_a_first_event_without_features_after_a_restart_has_every_column():
    events = [{"features": {"x": 1, "c": "a"}, "label": "y"}, {"features": {}, "label": "n"}]
    restarted = Driver().send(events[0]).restart().send(events[1])
    assert restarted.snapshot() == Driver().send(*events).snapshot()


def test_no_reader_is_made_while_features_keep_coming():
    events = ({"features": {f"word{number}": 1}} for number in range(50))
    with mock.patch("granulo.pipeline.features.encoder.usual_reader", side_effect=AssertionError):
        assert len(Driver().send(*events).predictions) == 50
