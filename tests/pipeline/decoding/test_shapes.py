"""The fast decoder must be a shortcut and nothing more."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.decoding import shapes
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.flat import FlatDecoder
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.settings import Fields, Limits
from tests.support.processing import Driver, as_bytes

PLAIN = st.integers(-(2**63), 2**64 - 1) | st.floats(-2e30, 2e30) | st.none()
NUMBER = st.one_of(
    PLAIN,
    st.lists(st.integers(0, 3) | st.just(2e30), min_size=1, max_size=3),
    st.sampled_from([True, "1", "N/A", "1e40", {"low": 1, "high": 2}]),
)
CATEGORY = st.sampled_from(
    ["a", " a", "1", 1, 1.0, 1.5, "true", "True", True, False, "", None, [1, 2]]
)
NEARLY_TIDY = st.fixed_dictionaries(
    {},
    optional={
        "features": st.tuples(NUMBER, CATEGORY, st.none())
        | st.lists(PLAIN, max_size=4)
        | st.fixed_dictionaries({"x2": CATEGORY, "x1": NUMBER})
        | st.fixed_dictionaries({}, optional={"x1": PLAIN, "x2": CATEGORY, "x3": NUMBER}),
        "label": st.sampled_from(["1", 1, 1.0, " 1", " ", True, "2", "", None]),
        "id": st.sampled_from(["", "a", 5, 5.0, None]),
        "incumbent": st.sampled_from(
            ["1", 2, 0.5, True, "", {"1": 1}, {"2": 0.25, "1": None}, {"1": 7}, {}, []]
        ),
        "ts": st.sampled_from([1.5, "noon", [1]]),
    },
)
FIRST = [
    {"features": {"x1": 1, "x2": category, "x3": None}, "label": "1"}
    for category in ("a", "1", "true", "a") * 6
]


def only_the_fast_decoder():
    return mock.patch.object(Decoder, "decode", side_effect=AssertionError("it was not used"))


@settings(max_examples=300)
@given(st.lists(NEARLY_TIDY, max_size=8), st.sampled_from([3, 32]), st.sampled_from([1, 24]))
def test_it_agrees_with_the_general_one(events, categories, first):
    def outcome():
        driver = Driver(budgets={"categories": categories}).send(*FIRST[:first], *events)
        return driver.predictions, driver.alerts, driver.dead_letters, driver.state()

    with mock.patch("granulo.pipeline.decoding.records.ShapeDecoder", Decoder):
        general = outcome()
    assert outcome() == general


FLAT = st.fixed_dictionaries(
    {},
    optional={
        "x": NUMBER,
        "c": CATEGORY,
        "skip": st.sampled_from([1, "a", None, {"a": 1}]),
        "label": st.sampled_from(["1", 1, 1.0, " ", True, None]),
        "id": st.sampled_from(["", "a", 5, 5.0, None]),
        "ts": st.sampled_from([1.5, 7, "noon", [1], True]),
        "shop": st.sampled_from(["s", " s", 1, "", 1.0, None]),
        "old": st.sampled_from([0.5, "1", 3, {"1": 1}, None]),
    },
)


@settings(max_examples=200)
@given(st.lists(FLAT, max_size=8), st.sampled_from([{}, {"stream": "shop", "incumbent": "old"}]))
def test_so_does_the_one_for_flat_records(records, fields):
    first = {"x": 1, "c": "a", "skip": 0, "id": 0, "shop": "s", "old": 1}

    def outcome():
        driver = Driver(model=["fmm"], fields=fields | {"ignore": "skip"}).send(first, *records)
        return driver.predictions, driver.alerts, driver.dead_letters, driver.state()

    with mock.patch("granulo.pipeline.decoding.records.FlatDecoder", Decoder):
        general = outcome()
    assert outcome() == general


def test_tidy_flat_records_take_it_as_json_or_as_documents():
    decoder, record = FlatDecoder(Limits(), Fields()), {"id": 1, "x": 2.5, "c": "a", "label": 1}
    decoder.decode(record)
    with only_the_fast_decoder():
        events = [decoder.decode(value) for value in (record, as_bytes(record))]
    assert events == [Event(("x", "c"), (2.5, "a"), 1, "1")] * 2


@pytest.mark.parametrize(
    "features",
    [{"x": 2.5, "c": "a"}, {"c": True, "x": [2, 3]}, {"c": 7}, {"x": None, "c": "new"}, [1, "a"]],
)
def test_it_takes_tidy_records_of_every_kind(features):
    driver = Driver().send({"features": {"x": 1, "c": "a"}, "label": "y"})
    with only_the_fast_decoder():
        driver.send({"features": features}, {"features": features, "label": "new", "ts": 1})
        driver.send({"id": 1, "features": features}, {"id": 1, "label": "y"})
    assert (len(driver.predictions), driver.score.scored) == (4, 3)


def test_it_comes_to_take_keys_whose_features_differ_or_are_optional():
    events = [
        (b"s", {"features": {"x": 1, "y": 2}}),
        (b"s", {"features": {"x": 1, "z": 2}}),
        (b"t", {"features": {"other": 1}}),
    ]
    driver = Driver().send_keyed(events * 500)
    with only_the_fast_decoder():
        assert len(driver.send_keyed(events).predictions) == 1503


def test_few_decoders_are_built_while_features_keep_coming():
    events = ({"features": {f"word{number}": 1}} for number in range(250))
    with mock.patch.object(shapes, "_shape", wraps=shapes._shape) as build:  # noqa: SLF001
        assert len(Driver(model=["fmm"]).send(*events).predictions) == 250
    assert build.call_count <= 4


def test_a_name_that_needs_escaping_is_read():
    driver = Driver().send(*[{"features": {'say "hi"': 1}}] * 3)
    assert (len(driver.predictions), driver.columns) == (3, [('say "hi"', None)])
