"""The processor as a whole: determinism, scores and limits."""

import random
from itertools import islice, pairwise
from operator import itemgetter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from granulo.pipeline.inputs.records import Record
from harness.faults.traffic import stream_values
from tests.support.processing import Driver, as_bytes, two_classes

TIGHT = {
    "model": ["egnn", "fmm"],
    "budgets": {"categories": 3, "waiting_events": 10},
    "limits": {"classes": 4, "partition_streams": 3, "partition_bytes": 280_000},
}


def untidy_records(count):
    """Several streams, with every kind of record, and features and classes that come late."""
    chance = random.Random(0)
    for number, event in enumerate(two_classes(count)):
        features = event["features"]
        if number > 100:
            features |= {"line": chance.choice("ABCDE"), "load": sorted([0.5, chance.random()])}
        if chance.random() < 0.02:
            features[f"rare{chance.randrange(9)}"] = 1
        record = chance.choice(
            [
                event,
                event | {"label": chance.choice("abcdef")},
                {"features": features},
                {"features": features, "id": number},
                {"id": number - chance.randrange(-5, 40), "label": "a"},
                b"{",
            ]
        )
        yield chance.choice([b"s", b"s", b"t", None, b"u"]), record


def results(driver):
    topics = driver.predictions, driver.alerts, driver.dead_letters
    return [sorted(topic, key=itemgetter("offset")) for topic in topics], driver.state()


@settings(max_examples=15)
@given(st.dictionaries(st.integers(1, 599), st.booleans(), max_size=12))
def test_batch_boundaries_and_restarts_change_nothing(cuts):
    records = list(untidy_records(600))
    broken = Driver(**TIGHT)
    for start, end in pairwise([0, *sorted(cuts), len(records)]):
        broken.send_keyed(records[start:end])
        if cuts.get(end):
            broken.restart()
    assert results(broken) == results(Driver(**TIGHT).send_keyed(records))


@pytest.mark.parametrize(
    "labels", [{}, {"wait": 150}, {"wait": "3m", "default": "a"}, {"default": "new"}]
)
@pytest.mark.parametrize("fields", [None, {"incumbent": "incumbent"}])
def test_nor_do_they_with_waits_corrections_thinning_and_an_incumbent(labels, fields):
    chance = random.Random(0)
    given = {"labels": labels, "fields": fields, "budgets": {"waiting_events": 100}}
    given |= {"model": ["ensemble", "cfmm"]}
    records = list(islice(stream_values(chance, "AB", wait=180), 2500))
    broken, start = Driver(**given), 0
    while start < len(records):
        broken.send(*records[start : (start := start + chance.choice([1, 1, 2, 7, 40, 300]))])
        if chance.random() < 0.3:
            broken.restart()
    assert results(broken) == results(Driver(**given).send(*records))
    assert {"joined", "corrected", "duplicate"} <= broken.outcomes.keys()
    assert broken.scores["incumbent"].scored > 100


def test_one_record_at_a_time_is_the_same_as_one_batch():
    records, singly = list(untidy_records(600)), Driver(**TIGHT)
    for record in records:
        singly.send_keyed([record])
    assert results(singly) == results(Driver(**TIGHT).send_keyed(records))
    reasons = " ".join(letter["reason"] for letter in singly.dead_letters)
    assert all(f"limits.{limit}" in reasons for limit in TIGHT["limits"])


def test_records_that_were_applied_are_skipped():
    events = two_classes(20)
    driver = Driver().send(*events[:15])
    driver.apply(Record(i, b"s", as_bytes(e)) for i, e in enumerate(events))
    assert len(driver.outputs.predictions) == 5
    assert driver.state() == Driver().send(*events).state()


def test_each_key_has_its_own_models_and_outputs_keep_it():
    driver = Driver()
    keys = [b"s", None, b"\xff", b"s"]
    records = [Record(i, key, b'{"features": [1], "label": "a"}') for i, key in enumerate(keys)]
    outputs = driver.apply(records).outputs
    assert list(driver.processor.streams) == ["s", "partition-0", "\\xff"]
    assert [r.key for r in outputs.predictions if b'"prediction":null' in r.value] == keys[:3]


@pytest.mark.parametrize("keys", [(b"\xff\xfe", rb"\xff\xfe"), (b"partition-0", None)])
def test_keys_that_are_spelled_alike_have_streams_of_their_own(keys):
    events = [
        (key, {"features": [1], "label": label}) for key, label in zip(keys, "ab", strict=True)
    ]
    driver = Driver().send_keyed(events).restart().send_keyed(events[::-1])
    assert [p["prediction"] for p in driver.predictions] == [None, None, "b", "a"]
    first, second = sorted(driver.processor.streams)
    assert second == f"{first} (2)"


def test_the_first_model_is_published_and_all_are_scored():
    events = two_classes(300)
    both = Driver(model=["fmm", "egnn"]).send(*events)
    assert both.predictions == Driver(model=["fmm"]).send(*events).predictions
    alone = Driver(model=["egnn"]).send(*events)
    assert both.scores["egnn"].correct == alone.score.correct


def test_the_baselines_and_kappa():
    driver = Driver().send(*({"features": [1], "label": label} for label in "aabbba"))
    majority, no_change = driver.recent(row=1), driver.recent(row=2)
    assert majority.accuracy() == 1 / 5  # it says -, a, a, a, a, b
    assert no_change.accuracy() == 3 / 5  # it says -, a, a, b, b, b
    chance = 2 / 5 * 2 / 5 + 3 / 5 * 3 / 5
    assert no_change.kappa() == pytest.approx((3 / 5 - chance) / (1 - chance))


def test_scores_agree_with_the_published_predictions():
    events = two_classes(1500)
    driver = Driver().send(*events)
    right = [p["prediction"] == e["label"] for p, e in zip(driver.predictions, events, strict=True)]
    assert driver.score.accuracy == sum(right) / 1500
    assert driver.recent().accuracy() == sum(right[-1000:]) / 1000


def test_a_stream_refuses_features_past_the_limit_and_serves_the_rest():
    driver = Driver(limits={"features": 2})
    driver.send({"features": {"x": 1, "y": 1}}, {"features": {"z": 1}}, {"features": {"y": 1}})
    assert [prediction["offset"] for prediction in driver.predictions] == [0, 2]
    assert "feature 'z' is one too many" in driver.dead_letters[0]["reason"]


def test_a_fetch_of_megabytes_is_published_whole_however_long_its_ids_are():
    ids = [f"{chr(1) * 200}{number}" for number in range(5000)]
    events = ({"id": own, "features": {"x": 0.5}, "note": "n" * 300} for own in ids)
    assert [one["id"] for one in Driver().send(*events).predictions] == ids
