"""Ids and raw times in flat records."""

import random

from granulo.pipeline.features.screening import note_on_left_out
from tests.support.processing import Driver, two_classes


def records(count, **more):
    chance = random.Random(0)
    for number, event in enumerate(two_classes(count)):
        yield event["features"] | {
            "label": event["label"],
            "reading_id": 500_000 + number,
            "traceId": chance.randbytes(8).hex(),
            "timestamp": 1_800_000_000 + number,
            "seen": f"2026-03-01T09:{number % 60:02}:00Z",
            "response_time": number % 700,
            **{name: value(chance) for name, value in more.items()},
        }


def test_ids_and_times_are_left_out_and_the_user_is_told():
    driver = Driver(fields={}).send(*records(1000))
    assert set(driver.stream.schema.types) == {"x", "y", "response_time"}
    note = note_on_left_out(driver.restart().stream.fields, has_time=False)
    assert all(word in note for word in ("'reading_id' (id)", "'seen' (time)", "fields.ts"))


def test_an_id_that_repeats_is_a_category_even_if_it_is_a_number():
    sent = list(records(1000, merchant_id=lambda chance: chance.randrange(2000)))
    driver = Driver(fields={}).send(*sent[:50]).restart().send(*sent[50:])
    assert driver.stream.schema.types["merchant_id"] == "category"
    assert driver.state() == Driver(fields={}).send(*sent).state()


def test_a_placeholder_makes_no_feature_of_them():
    sent = records(
        1000,
        updated_at=lambda chance: chance.choice([0, 1_800_000_000]),
        span_id=lambda chance: chance.choice(["", "N/A", chance.randbytes(8).hex()]),
    )
    assert set(Driver(fields={}).send(*sent).stream.schema.types) == {"x", "y", "response_time"}


def test_a_record_that_is_sent_again_is_no_repeat():
    sent = [record | {"id": number} for number, record in enumerate(records(50))]
    assert "traceId" not in Driver(fields={}).send(*sent, *sent).stream.schema.types


def test_a_field_that_is_named_or_was_learned_before_stays():
    driver = Driver(fields={"features": ["*", "timestamp"]}, features={"reading_id": "number"})
    driver.send(*records(30)).restart(fields={}).send(*records(1))
    assert {"timestamp", "reading_id"} <= driver.stream.schema.types.keys()
    assert driver.stream.fields.left_out.keys() == {"traceId", "seen"}


def test_a_field_that_was_left_out_is_learned_once_the_settings_name_it():
    driver = Driver(fields={}).send(*records(30))
    driver.restart(fields={"features": ["*", "timestamp"]}, features={"reading_id": "number"})
    assert {"timestamp", "reading_id"} <= driver.send(*records(1)).stream.schema.types.keys()


def test_own_form_events_are_screened_too_but_not_for_the_papers_models():
    events = [{"label": record.pop("label"), "features": record} for record in records(30)]
    assert set(Driver().send(*events).stream.schema.types) == {"x", "y", "response_time"}
    assert len(Driver(preset="paper").send(*events).stream.schema.types) == 7


def test_fields_with_no_type_take_the_same_room_after_a_restart():
    sent = [{f"n{number}": "NA"} for number in range(4)]
    sent += [{"shop_id": 5, "id": number, "label": "a"} for number in range(9)]
    given = {"fields": {}, "limits": {"features": 3}}
    for keeps_journal in (True, False):
        driver = Driver(keeps_journal, **given).send(*sent[:4]).restart().send(*sent[4:]).restart()
        assert driver.state() == Driver(**given).send(*sent).state()
