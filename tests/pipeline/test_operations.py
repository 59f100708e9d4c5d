"""Challengers, resets, saved models and other people's JSON."""

import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.processing import Driver, answer, question, two_classes

EVENTS = two_classes(300)


def learned(driver, name):
    (model,) = [model for model in driver.stream.models if model.name == name]
    state = {key: array.tobytes() for key, array in model.learner.state().items()}
    return state, driver.scores[name].correct


def test_promoting_a_challenger_loses_nothing_in_either_model():
    first, rest = (
        [*EVENTS[:100], *map(question, EVENTS[100:150])],
        [*map(answer, EVENTS[100:150]), *EVENTS[150:]],
    )
    promoted = (
        Driver(model=["egnn", "fmm"])
        .send(*first)
        .restart(model=["fmm", "egnn"])
        .restart()
        .send(*rest)
    )
    for name in ("egnn", "fmm"):
        alone = Driver(model=[name]).send(*first, *rest)
        assert learned(promoted, name) == learned(alone, name)
    assert promoted.predictions[150:] == alone.predictions[150:]


def test_a_new_challenger_is_scored_only_on_events_that_it_saw():
    driver = Driver(model=["egnn"]).send(*EVENTS[:100], question(EVENTS[100]))
    driver.restart(model=["egnn", "small"], models={"small": {"kind": "fmm", "budget": 9}})
    driver.restart(model=[]).send(answer(EVENTS[100]), *EVENTS[101:])
    scores = driver.scores
    assert (scores["egnn"].scored, scores["small"].scored) == (300, 199)
    assert scores["small"].accuracy > 0.9


def test_a_model_is_dropped_only_when_retired():
    driver = Driver(model=["egnn", "fmm"]).send(*EVENTS).restart(retire=["egnn"]).restart(model=[])
    assert learned(driver, "fmm") == learned(Driver(model=["fmm"]).send(*EVENTS), "fmm")
    assert driver.stream.models.predictors == ["fmm", "majority", "no_change"]


def test_a_reset_applies_between_the_records_around_it():
    driver = Driver().send(*map(question, two_classes(600)))
    driver.send(EVENTS[0], key=b"other").snapshot()
    event = b'{"features": [1], "label": "a"}'
    records = [
        Record(700, b"s", event),
        Record(701, b"s", b"", 0, Command.RESET.headers),
        Record(702, b"s", event),
    ]
    outputs = driver.apply(records).outputs
    assert len(outputs.predictions) == 2
    assert any(b'"type":"reset"' in one.value for one in outputs.alerts)
    assert {part for name, part in driver.snapshot() if name == "s"} == {"main", "place"}
    assert (driver.restart().stream.events, list(driver.stream.schema.types)) == (1, ["x1"])


def test_a_saved_model_starts_a_stream_at_any_offset():
    saved = saved_model(Driver().send(*EVENTS[:200], question(EVENTS[0])).stream)
    warm = Driver()
    warm.processor = Processor(warm.settings, saved={"s": {"main": saved}})
    unbroken = Driver().send(*EVENTS[:200], question(EVENTS[0]), *EVENTS[200:]).predictions[201:]
    assert [p | {"offset": 0} for p in warm.send(*EVENTS[200:]).predictions] == [
        p | {"offset": 0} for p in unbroken
    ]
    assert warm.waiting == 0


@pytest.mark.parametrize("choice", [{"features": ["sensor"]}, {"ignore": ["meta"]}])
def test_settings_find_the_event_in_nested_json(choice):
    def own(event):
        meta = {"uuid": event["id"], "at": 5, "host": event["id"]}
        return {"meta": meta, "sensor": event["features"], "outcome": {"class": event["label"]}}

    fields = {"id": "meta.uuid", "ts": "meta.at", "label": "outcome.class"} | choice
    driver = Driver(fields=fields, reasons="never").send(*map(own, EVENTS))
    plain = Driver(reasons="never").send(*(event | {"ts": 5} for event in EVENTS))
    assert driver.predictions == plain.predictions
    assert list(driver.stream.schema.types) == ["sensor.x", "sensor.y"]

    driver.send(
        {"meta": {"uuid": 7}, "sensor": {"v": [1, 2, 3]}}, {"meta.uuid": 7, "outcome.class": "a"}
    )
    assert driver.outcomes == {"joined": 1}
    assert "sensor.v.3" in driver.stream.schema.types


def test_with_entity_keys_a_partition_can_be_one_stream():
    driver = Driver(stream_per="partition").send_keyed(
        [(event["id"].encode(), event) for event in EVENTS]
    )
    assert driver.predictions == Driver().send(*EVENTS, key=None).predictions


@pytest.mark.parametrize("more", [{"a": None}, {"checked_by": "qa"}, {"a": 1}])
def test_in_a_users_json_a_late_label_may_carry_other_fields(more):
    label = {"id": 1, "label": "x"} | more
    driver = Driver(fields={}).send({"id": 1, "a": 1, "label": None}, label, label)
    assert (len(driver.predictions), list(driver.stream.schema.types)) == (1, ["a"])
    assert driver.outcomes == {"joined": 1, "duplicate": 1}


def test_in_a_users_json_a_list_is_tags_or_a_feature_for_each_position():
    driver = Driver(fields={}).send({"tags": ["x", "y"], "at": [3, 1], "items": [{"price": 1}]})
    assert list(driver.stream.schema.types) == ["at.1", "at.2", "items.1.price", "tags"]


@pytest.mark.parametrize("event", [{"k" * 400_000: [0] * 200_000}, {"v": [0] * 200_000}])
def test_a_users_json_that_would_flatten_to_too_much_is_refused(event):
    assert Driver(fields={}).send(event).dead_letters[0]["cause"] == "over_limit"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ([("a.b", 1), ("a", {"b": 2})], "two fields have the path 'a.b'"),
        ([("id", 1), ("label", "x"), *zip("abcdefghi", [None] * 9, strict=True)], "too many"),
    ],
)
def test_a_users_json_is_refused_alike_in_any_key_order(fields, reason):
    driver = Driver(fields={}, limits={"features": 3}).send(dict(fields), dict(reversed(fields)))
    assert [reason in letter["reason"] for letter in driver.dead_letters] == [True, True]


def test_a_key_too_long_for_its_outputs_is_refused_also_where_it_names_no_stream():
    driver = Driver(stream_per="partition").send_keyed(
        [(b"k", EVENTS[0]), (b"k" * 10**6, EVENTS[0])]
    )
    assert "the key is too long" in driver.dead_letters[0]["reason"]
