"""What the processor accepts, and what it refuses."""

import base64

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.processing import Driver, two_classes

GOOD = {"features": {"x": 1.0, "y": 2.0}, "label": "a"}
LONG = "z" * 1001

REFUSED = [
    (b"{", "not valid JSON"),
    (b"", "not valid JSON"),
    (b"\xff", "not valid JSON"),
    (b"[]", "not a JSON object"),
    (None, "no value"),
    (b"[" * 100_000, "not valid JSON"),
    (b'{"features": {"x": ' + b"[" * 500 + b"]" * 500 + b'}, "id": 1}', "'x'"),
    (b" " * 1_000_001, "limits.record_bytes"),
    (b'{"features": {"x": NaN, "y": 1}}', "feature 'x' is not a finite number"),
    (b'{"features": {"x": 1, "y": 1e999}}', "feature 'y' is not a finite number"),
    (b'{"features": [1, [0, Infinity]]}', "feature 'x2' is not a finite number"),
    (b'{"features": [1], "label": NaN}', "'label' is not a finite number"),
    ({"features": {"x": 1e300, "y": 1}}, "feature 'x' is 1e+300 (limits.magnitude"),
    ({"features": {"x": "1e999", "y": 1}}, "feature 'x' is inf"),
    ({"features": {"x": "A7", "y": 1}}, "feature 'x' must be a number, but is 'A7'"),
    ({"features": {"x": True, "y": 1}}, "feature 'x' must be a number"),
    ({"features": {"new": 1, "x": {"a": 1}}, "label": "new"}, "feature 'x' must be a number"),
    ({"features": {"x": [2, 1]}}, "feature 'x' is the interval [2.0, 1.0]"),
    ({"features": {"x": [1, 2, 3]}}, "feature 'x' is a list"),
    ({"features": {"x": [1, None]}}, "feature 'x' must be a number"),
    ({"features": {"c": LONG}}, "feature 'c' is too long"),
    ({"features": {LONG: 1}}, "limits.text_length"),
    ({"features": [0] * 2001}, "limits.features"),
    ({"features": 5}, "features must be"),
    ({"label": "a"}, "features is missing"),
    ({"id": "7"}, "features is missing"),
    (GOOD | {"label": ["a"]}, "label must be"),
    (GOOD | {"label": LONG}, "label is too long"),
    (GOOD | {"id": 1.5}, "id must be"),
    (GOOD | {"id": LONG}, "id is too long"),
    (GOOD | {"features": {"x": -1e31, "y": 1}}, "limits.magnitude"),
    (GOOD | {"features": {"x": True, "y": 1}}, "feature 'x' must be a number"),
    (orjson.dumps(GOOD) + b" " * 1_000_000, "limits.record_bytes"),
    (orjson.dumps(GOOD)[:-1] + b', "id": 99999999999999999999999}', "id must be"),
    (orjson.dumps(GOOD)[:-1] + b', "id": "\xff"}', "not valid JSON"),
]


@pytest.mark.parametrize(("bad", "reason"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_record_is_dead_lettered_and_changes_nothing(bad, reason):
    driver = Driver().send(GOOD, bad)
    before = driver.snapshot()
    assert [letter["offset"] for letter in driver.dead_letters] == [1]
    assert reason in driver.dead_letters[0]["reason"]

    clean = Driver().send(GOOD)
    assert before == clean.snapshot()
    clean.processor.offset += 1
    assert driver.send(GOOD).snapshot() == clean.send(GOOD).snapshot()
    assert driver.predictions == clean.predictions


def test_a_dead_letter_keeps_the_records_bytes_as_far_as_they_fit():
    small, large = Driver().send(b"\xff{", b"\x00" * 3_000_000).dead_letters
    assert base64.b64decode(small["value_base64"]) == b"\xff{"
    assert (small["truncated"], large["truncated"], large["size"]) == (False, True, 3_000_000)
    assert len(orjson.dumps(large)) < 1_000_000


def test_a_refused_first_record_starts_no_stream():
    assert not Driver().send({"features": {"x": [2, 1]}}).processor.streams


def test_labels_are_trimmed_text_and_the_same_after_a_restart():
    labels = [1, "1", 1.0, "1.0", " 1 ", True, "left", "e\u0301", "\xe9", "", None]
    driver = Driver()
    for label in labels:
        driver.send(GOOD | {"label": label}).restart()
    assert list(driver.stream.classes) == ["1", "true", "left", "\xe9"]
    assert driver.score.actual.tolist() == [5, 1, 1, 2]


def test_a_prediction_has_the_documented_fields():
    first, second = Driver(model=["egnn"]).send(GOOD, GOOD | {"id": "a17", "ts": 5.5}).predictions
    assert (first["id"], first["prediction"], first["granule"]) == (None, None, None)
    assert second == {
        "stream": "s",
        "id": "a17",
        "partition": 0,
        "offset": 1,
        "model": "egnn",
        "prediction": "a",
        "confidence": None,
        "granule": 0,
        "outlier": False,
        "outlier_score": 0.0,
    }


def test_new_classes_and_outliers_are_alerts():
    driver = Driver().send(*two_classes(100), {"id": 7, "features": {"x": 2e5, "y": 0}})
    new_classes = [alert["class"] for alert in driver.alerts if alert["type"] == "new_class"]
    assert sorted(new_classes) == ["a", "b"]
    assert driver.predictions[-1]["outlier"]
    assert {"type": "outlier", "id": 7, "offset": 100}.items() <= driver.alerts[-1].items()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats() | st.text("a1. ?", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner),
    max_leaves=6,
)
ANY_RECORD = st.binary(max_size=20) | st.dictionaries(
    st.sampled_from(["id", "features", "label"]), JSON
)


@settings(max_examples=150)
@given(st.lists(ANY_RECORD, max_size=8))
def test_any_record_is_answered_or_refused(records):
    driver = Driver().send(*records).restart()
    answered = [output["offset"] for output in driver.predictions + driver.dead_letters]
    assert len(answered) == len(set(answered))
    for offset, record in enumerate(records):
        is_late_label = isinstance(record, dict) and record.get("features") is None
        assert offset in answered or is_late_label
    assert all(0 <= prediction["outlier_score"] <= 1 for prediction in driver.predictions)
