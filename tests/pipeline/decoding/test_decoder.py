"""What the processor accepts, and what it refuses."""

import base64

import orjson
import pytest
from pydantic import ValidationError

from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.records import Record, Records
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
    (b'{"features": {"x": ' + b"[" * 500 + b"]" * 500 + b'}, "id": 1}', "not valid JSON"),
    (b" " * 1_000_001, "limits.record_bytes"),
    (b'{"features": [1], "label": Infinity}', "label must be"),
    (b'{"features": {"x": "\\ud800"}}', "not valid JSON"),
    ({"features": {"x": 1e300, "y": 1}}, "feature 'x' is 1e+300 (limits.magnitude"),
    ({"features": {"new": 1, "x": "1e300"}, "label": "new"}, "feature 'x' is 1e+300"),
    ({"features": {"x": [0, 1e300]}}, "feature 'x' is 1e+300"),
    (b'{"features": {"x": 1' + b"0" * 400 + b"}}", "limits.magnitude"),
    ({"features": {"new": 1e300}}, "feature 'new' is 1e+300"),
    ({"id": "7", "label": LONG}, "label is too long"),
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
    (orjson.dumps(GOOD) + b" " * 1_000_000, "limits.record_bytes"),
    (orjson.dumps(GOOD)[:-1] + b', "id": 99999999999999999999999}', "id must be"),
    (orjson.dumps(GOOD)[:-1] + b', "id": "\xff"}', "not valid JSON"),
]


@pytest.mark.parametrize(("bad", "reason"), REFUSED, ids=range(len(REFUSED)))
def test_a_bad_record_is_dead_lettered_and_changes_nothing(bad, reason):
    driver = Driver().send(GOOD, bad)
    before = driver.state()
    assert [letter["offset"] for letter in driver.dead_letters] == [1]
    assert reason in driver.dead_letters[0]["reason"]

    clean = Driver().send(GOOD)
    assert before == clean.state()
    clean.processor.offset += 1
    assert driver.send(GOOD).state() == clean.send(GOOD).state()
    assert driver.predictions == clean.predictions


@pytest.mark.parametrize(
    "value",
    [
        b"NaN",
        b"-Infinity",
        b"1e999",
        b'"1e999"',
        b'"A7"',
        b'{"a": 1}',
        b"[2, 1]",
        b"[1, 2, 3]",
        b"[1, null]",
        b"[0, NaN]",
    ],
)
def test_an_unreadable_value_is_missing_and_counted_and_its_event_is_served(value):
    events = two_classes(50)
    driver = Driver().send(*events, b'{"features": {"x": %b, "y": 1}, "label": "a"}' % value)
    twin = Driver().send(*events, {"features": {"x": None, "y": 1}, "label": "a"})
    assert (driver.predictions, driver.dead_letters) == (twin.predictions, [])
    assert (driver.unreadable, twin.unreadable) == ({"x": 1}, {})


def test_nan_in_place_of_a_label_is_no_label():
    driver = Driver().send(b'{"features": [1], "label": NaN}')
    assert (len(driver.predictions), driver.stream.classes) == (1, {})


def test_packed_events_give_what_their_json_gives():
    packed = [
        {"id": 7, "features": {"x": 1.5, "c": " A ", "load": (0.0, 1.0)}},
        {"id": 7, "label": "1.0"},
        {"features": {"c": "A", "x": float("nan")}, "label": " 1"},
    ]
    written = [
        {"id": 7, "features": {"x": 1.5, "c": "A", "load": [0, 1]}},
        {"id": 7, "label": 1},
        {"features": {"c": "A"}, "label": 1},
    ]
    driver, twin = Driver(), Driver().send(*written)
    records = (Record(offset, b"s", pack(one)) for offset, one in enumerate(packed))
    outputs = driver.processor.process(Records.of(records, is_packed=True))
    assert list(outputs.predictions) == list(twin.outputs.predictions)
    assert driver.state() == twin.state()


def test_a_dead_letter_keeps_the_records_bytes_as_far_as_they_fit():
    small, large = Driver().send(b"\xff{", b"\x00" * 3_000_000).dead_letters
    assert base64.b64decode(small["value_base64"]) == b"\xff{"
    assert (small["truncated"], large["truncated"], large["size"]) == (False, True, 3_000_000)
    assert len(orjson.dumps(large)) < 1_000_000


def test_a_refused_first_record_starts_no_stream():
    assert not Driver().send({"features": {"x": 1e300}}).processor.streams


def test_labels_are_trimmed_text_and_the_same_after_a_restart():
    labels = [1, "1", 1.0, "1.0", " 1 ", True, "left", "e\u0301", "\xe9", "", None]
    driver = Driver()
    for label in labels:
        driver.send(GOOD | {"label": label}).restart()
    assert list(driver.stream.classes) == ["1", "true", "left", "\xe9"]
    assert list(driver.recent().actual().values()) == [5, 1, 1, 2]


def test_a_prediction_has_the_documented_fields():
    first, second = Driver(model=["egnn"]).send(GOOD, GOOD | {"id": "a17", "ts": 5.5}).predictions
    assert (first["id"], first["prediction"], first["granule"]) == (None, None, None)
    assert second == {
        "stream": "s",
        "id": "a17",
        "partition": 0,
        "offset": 1,
        "model": "egnn",
        "version": "v1",
        "prediction": "a",
        "confidence": None,
        "probabilities": None,
        "reasons": None,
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


def test_empty_lists_count_as_features_so_that_no_record_has_too_many_paths():
    driver = Driver(fields={}).send({"x": 1, "a": [[]] * 1999}, {"x": 1, "a": [{}] * 300_000})
    assert (len(driver.predictions), driver.columns) == (1, [("x", None)])
    assert "limits.features" in driver.dead_letters[0]["reason"]


def test_any_number_of_other_fields_are_passed_over():
    others = {f"{number:x}": 0 for number in range(90_000)}
    driver = Driver().send(GOOD, others | GOOD, GOOD)
    assert driver.state() == Driver().send(*[GOOD] * 3).state()


def test_the_limit_on_features_has_a_maximum():
    with pytest.raises(ValidationError, match="less than or equal to 9000"):
        Driver(limits={"features": 9_001})
