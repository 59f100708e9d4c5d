"""Labels that name an entity and a time."""

import pytest
from pydantic import ValidationError

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.formats import copied
from tests.support.outcomes import BY_MACHINE, MINUTE, SETTINGS, START, factory, reading, ticket
from tests.support.processing import Driver, as_bytes

PROMPT = {"labels": {"horizon": "30m"}, "label_fields": BY_MACHINE}  # labels are learned at once
# A ticket at minute 40 is for four of these.
READINGS = [reading(minute, machine) for minute in range(0, 60, 10) for machine in ("M1", "M2")]


def flat(event):
    return {"ts": event["ts"], **event["features"]}


def from_topics(driver, events=(), labels=(), timestamp=0):
    sent = [(one, False) for one in events] + [(one, True) for one in labels]
    return driver.apply(
        copied(Record(at, b"s", as_bytes(one), timestamp), f"{is_label}", is_label=is_label)
        for at, (one, is_label) in enumerate(sent, driver.processor.offset)
    )


def joined(driver):
    return {name: one.outcomes["joined"] for name, one in driver.processor.streams.items()}


@pytest.mark.parametrize(("minute", "count"), [(40, 4), (39.99, 3), (40.01, 3), (80, 1), (81, 0)])
def test_it_labels_its_entitys_events_within_the_horizon(minute, count):
    driver = Driver(**PROMPT).send(*READINGS, ticket(minute))
    assert driver.outcomes == ({"joined": count} if count else {"orphan": 1})
    assert driver.score.scored == count


def test_tickets_teach_what_labels_by_id_would():
    records = list(factory("tickets"))
    events = [dict(one) for one in records if "features" in one]
    tickets = [one for one in records if one.get("label") == "fail"]
    for one in tickets:
        for event in events:
            if (
                event["features"]["machine"] == one["entity"]
                and 0 <= one["ts"] - event["ts"] <= 1800
            ):
                event["label"] = "fail"
    labels = {"wait": "4h", "default": "ok"}
    told = [one for one in records if one.get("label") != "ok"]
    ours = Driver(entities=[], labels=labels | {"horizon": "30m"}, label_fields=BY_MACHINE)
    theirs = Driver(entities=[], labels=labels).send(*events)
    assert ours.send(*told).scores == theirs.scores
    assert ours.chances("fail")[250:] == pytest.approx(theirs.chances("fail")[250:], abs=1e-5)


def test_a_second_ticket_is_a_duplicate_or_a_correction():
    driver = Driver(**PROMPT).send(*READINGS, ticket(40), ticket(40), ticket(20, label="ok"))
    assert driver.outcomes == {"joined": 5, "duplicate": 4, "corrected": 2}
    assert driver.score.scored == 5


def test_one_that_comes_after_the_wait_corrects_the_default():
    driver = Driver(**SETTINGS["tickets"]).send(
        *READINGS, *(reading(n, "M3") for n in range(60, 260))
    )
    assert driver.send(ticket(40)).outcomes["corrected"] == 4


@pytest.mark.parametrize("place", [0, 1, 6])
@pytest.mark.parametrize("keeps_journal", [False, True])
def test_one_that_comes_before_its_events_or_its_stream_finds_them(place, keeps_journal):
    driver = Driver(keeps_journal, **PROMPT).send(*READINGS[:place], ticket(40)).restart()
    assert driver.send(*READINGS[place:]).outcomes["joined"] == driver.score.scored == 4


def test_one_at_time_zero_keeps_that_time_until_its_streams_first_event():
    early = {"entity": "M1", "ts": 0, "label": "fail"}
    driver = Driver(**PROMPT).apply([Record(0, b"s", as_bytes(early), 1000 * START)])
    assert driver.send(reading(0) | {"ts": 0}).outcomes == {"joined": 1}


def test_an_event_that_is_sent_again_does_not_take_its_ticket_again():
    event = reading(20, id="e")
    driver = Driver(**PROMPT).send(event, ticket(40), {"id": "e", "label": "ok"}, event)
    assert driver.outcomes == {"joined": 1, "corrected": 1}


def test_a_new_event_with_a_known_id_takes_its_ticket():
    driver = Driver(**PROMPT).send(reading(0, id="e"), ticket(40), reading(20, id="e"))
    assert driver.outcomes == {"orphan": 1, "joined": 1, "expired": 1}


def test_an_events_own_label_wins_over_an_earlier_ticket():
    driver = Driver(**PROMPT).send(reading(0), ticket(40), reading(20, label="ok"))
    assert driver.send(ticket(40, label="ok")).outcomes == {"orphan": 1, "duplicate": 1}


@pytest.mark.parametrize(("own", "named"), [(7, "7"), ("7", 7), (7.0, 7), ("007", "007"), (0, 0)])
def test_an_entity_is_found_however_it_is_typed(own, named):
    driver = Driver(**PROMPT).send(reading(20, own), reading(20, "M2"), ticket(40, named))
    assert driver.outcomes == {"joined": 1}


def test_entities_beyond_the_budget_of_categories_are_told_apart():
    driver = Driver(**PROMPT).send(*(reading(20, f"M{n}") for n in range(200)))
    assert driver.send(*(ticket(40, f"M{n}") for n in range(0, 200, 10))).outcomes == {"joined": 20}


def test_the_stream_itself_can_be_the_entity():
    events = [{"ts": one["ts"], "features": {"heat": 50}} for one in READINGS[::2]]
    driver = Driver(**PROMPT).send(*events, ticket(40, "other"), ticket(40, "s"))
    assert driver.outcomes == {"orphan": 1, "joined": 4}


def test_the_field_that_names_the_stream_can_be_the_entity():
    driver = Driver(True, fields={"stream": "machine"}, **PROMPT)
    told = {"machine": "M1", "ts": START + 40 * MINUTE, "label": "fail"}
    from_topics(from_topics(driver, labels=[told | {"machine": "M2"}]), map(flat, READINGS), [told])
    state = driver.state()
    assert joined(driver) == {"M1": 4, "M2": 4}
    assert driver.restart().state() == state


def test_one_that_names_no_stream_goes_to_all_that_have_its_events():
    driver = Driver(True, fields={"stream": "site"}, **PROMPT)
    from_topics(driver, [flat(reading(0, "M2")) | {"site": "c"}]).restart()
    events = [flat(one) | {"site": site} for one in READINGS for site in "ab"]
    told = {"machine": "M1", "ts": START + 40 * MINUTE, "label": "fail"}
    state = from_topics(driver, events, [told, told | {"machine": "M9"}]).state()
    assert (joined(driver), driver.outputs.stray_labels) == ({"a": 4, "b": 4, "c": 0}, 1)
    assert driver.restart().state() == state


def test_a_labels_topic_can_have_nested_paths_and_its_own_ids():
    paths = {"entity": "asset.machine", "ts": "times.down", "class": "fail"}
    driver = Driver(True, fields={}, labels=PROMPT["labels"], label_fields=paths)
    events = [{"ts": one["ts"], "asset": one["features"]} for one in READINGS]
    told = {"id": "T-1", "asset": {"machine": "M1"}, "times": {"down": "2027-01-15T08:40:00Z"}}
    state = from_topics(from_topics(driver, events).restart(), labels=[told]).state()
    assert driver.outcomes == {"joined": 4}
    assert driver.restart().state() == state
    from_topics(driver, labels=[{"id": "T-2", "asset": {}}])
    assert (
        "nothing at 'asset.machine'; check label_fields.entity" in driver.dead_letters[0]["reason"]
    )


def test_one_with_no_time_has_that_of_its_record():
    told, driver = {"machine": "M1", "label": "fail"}, Driver(**PROMPT).send(*READINGS)
    assert from_topics(driver, [], [told], 1000 * (START + 40 * MINUTE)).outcomes == {"joined": 4}


@pytest.mark.parametrize("events", [[], READINGS], ids=["first", "later"])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ts": None}, "has no time"),
        ({"ts": "soon"}, "'soon' can't be read"),
        ({"ts": [1, 2]}, "can't be read"),
        ({"entity": ["M1"]}, "entity must be text"),
        ({"entity": "M" * 2000}, "limits.text_length"),
        ({"entity": None}, "entity"),
        ({"entity": ""}, "entity"),
        ({"label": None}, "label"),
    ],
)
def test_a_bad_one_is_a_dead_letter_and_changes_nothing(events, change, reason):
    driver = Driver(**PROMPT).send(*events)
    state = driver.state()
    (letter,) = driver.send(ticket(40) | change).dead_letters
    assert reason in letter["reason"]
    assert (driver.state(), len(driver.processor.strays)) == (state, 0)


def test_a_label_with_an_id_and_an_empty_entity_goes_by_its_id():
    driver = Driver(**PROMPT).send(reading(0, id=1), {"id": 1, "entity": None, "label": "ok"})
    assert driver.outcomes == {"joined": 1}


def test_one_of_a_class_too_many_is_refused():
    driver = Driver(limits={"classes": 1}, **PROMPT).send(
        *READINGS, ticket(40), ticket(50, "M2", "b")
    )
    assert "one class too many" in driver.dead_letters[0]["reason"]


def test_one_can_reach_more_events_than_a_batch_holds():
    driver = Driver(**PROMPT).send(*(reading(n / 1000) for n in range(5000)), ticket(10))
    assert driver.score.scored == 5000


def test_one_in_a_pause_is_scored_and_not_learned():
    driver = Driver(**PROMPT).send(*READINGS, ticket(40, label="ok")).command(Command.PAUSE)
    driver.send(ticket(40, "M2")).command(Command.RESUME).send(reading(60, "M2"))
    assert (driver.score.scored, driver.predictions[-1]["prediction"]) == (8, "ok")


def test_a_rollback_keeps_one_whose_class_the_version_lacks():
    driver = Driver(**PROMPT).send(*READINGS[:2])
    version = saved_model(driver.stream)
    driver.send(ticket(40)).command(Command.ROLLBACK, version).restart()
    assert driver.send(*READINGS[2:]).outcomes["joined"] == 4


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": {"horizon": "1h"}}, "both label_fields.entity and labels.horizon"),
        ({"label_fields": BY_MACHINE}, "both label_fields.entity and labels.horizon"),
        (PROMPT | {"labels": {"horizon": 100}}, "horizon must be a time"),
        (PROMPT | {"labels": {"horizon": "2h", "wait": "1h"}}, "as long as the horizon"),
        (PROMPT | {"label_fields": BY_MACHINE | {"id": "ref"}}, "label_fields.id, not both"),
        (PROMPT | {"features": {"machine": "number"}}, "an entity is a category"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValidationError, match=message):
        ProcessorSettings(**settings)
