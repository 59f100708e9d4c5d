"""Records that were copied from a user's own topics."""

import struct

import orjson
import pytest
from msgspec.structs import replace

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.formats.copies import MOST_VALUE_BYTES, ORIGIN_HEADER, Origins, shortened_copy
from granulo.pipeline.inputs.records import Record, Records, SourcePlace
from tests.support.formats import copied
from tests.support.processing import Driver, as_bytes

TRACE = ("traceparent", b"00-ab-cd-01")
PAYMENT = {"ref": 7, "amount": 5.5, "shop": "north"}


def copies(driver, values, first=0, topic="payments", topic_id="one", time=1000, headers=()):
    records = []
    for number, value in enumerate(values):
        source = Record(first + number, b"card", as_bytes(value), time, headers)
        copy = copied(source, topic, 2, topic_id, is_label=topic == "outcomes")
        if len(copy.value) > MOST_VALUE_BYTES:
            copy = shortened_copy(copy)
        records.append(replace(copy, offset=driver.processor.offset + number, timestamp=9999))
    return driver.processor.process(Records.of(records))


@pytest.fixture
def driver():
    return Driver(fields={"id": "ref"}, label_fields={"id": "payment.ref", "label": "result"})


def test_outputs_keep_the_key_and_the_tracing_headers_and_say_where_they_came_from(driver):
    headers = [TRACE, ("authorization", b"secret"), *Command.RESET.headers]
    outputs = copies(driver, [PAYMENT | {"label": "a"}, b"{"], first=40, headers=headers)
    for published, offset in (
        (outputs.predictions, 40),
        (outputs.alerts, 40),
        (outputs.dead_letters, 41),
    ):
        (output,) = published
        assert (output.key, output.headers) == (b"card", [TRACE])
        assert orjson.loads(output.value)["source"] == {
            "topic": "payments",
            "partition": 2,
            "offset": offset,
        }
    assert driver.stream.events == 1


def test_a_copy_has_the_header_that_earlier_releases_wrote_and_read():
    schema = ("__value_schema_id", b"\0\0\0\0\7")
    original = Record(2**40, b"card", b"{}", -1, [("baggage", bytes(16_360)), TRACE, schema])
    copy = copied(original, "outcomes", 2, "id", is_label=True)
    origin = struct.pack("<BqqH", 3, 2**40, -1, 13) + b"outcomes/2/id" + b"card"
    assert (copy.key, copy.headers) == (b"s", [(ORIGIN_HEADER, origin), schema, TRACE])
    assert list(Origins().unwrap(Records.of([copy])).records) == [
        Record(
            2**40,
            b"card",
            b"{}",
            -1,
            [schema, TRACE],
            SourcePlace("outcomes", 2, 2**40),
            True,
            b"s",
        )
    ]


@pytest.mark.parametrize("applied", range(8))
def test_only_the_copies_that_were_noted_as_applied_count_as_seen(applied):
    places = [(0, 0), (1, 5), (0, 1), (0, 0), (1, 5), (1, 6), (0, 1)]
    records = Records.of(copied(Record(at, None, b"{}"), "t", number) for number, at in places)
    origins, are_repeats = Origins(), [False, False, False, True, True, False, True]
    opened = origins.unwrap(records)
    assert opened.is_dropped.tolist() == are_repeats
    origins.note_applied(opened, applied)
    assert origins.unwrap(records).is_dropped.tolist() == [True] * applied + are_repeats[applied:]


def test_a_repeat_is_dropped_after_a_restart_too(driver):
    copies(driver, [PAYMENT, b"{", PAYMENT])
    outputs = copies(driver.restart(), [b"{", PAYMENT, PAYMENT], first=1)
    assert (len(outputs.predictions), outputs.dead_letters, driver.stream.events) == (1, [], 3)


@pytest.mark.parametrize("sign", [{"topic_id": "two"}, {"time": 2000}])
def test_a_topic_that_is_made_again_is_read_from_its_start(driver, sign):
    copies(driver, [PAYMENT] * 5)
    for _ in range(2):
        copies(driver, [PAYMENT] * 3, **sign)
    assert driver.stream.events == 8


def test_no_record_of_a_labels_topic_is_an_event(driver):
    copies(driver, [PAYMENT])
    labels = [{"payment": PAYMENT, "result": "fraud", "amount": 1}, {"payment": PAYMENT}]
    (letter,) = copies(driver, labels, topic="outcomes", time=4000).dead_letters
    assert (driver.outcomes, driver.stream.events, driver.stream.join.progress.delay_ms) == (
        {"joined": 1},
        1,
        3000,
    )
    assert b"nothing at 'result'; check label_fields.label" in letter.value


def test_a_labels_topic_may_mean_one_class():
    driver = Driver(fields={"id": "ref"}, label_fields={"class": "fraud"})
    copies(driver, [PAYMENT])
    copies(driver, [{"ref": 7}], topic="outcomes")
    assert driver.recent().actual() == {"fraud": 1}


def test_a_field_names_the_stream_and_a_label_without_it_finds_its_event():
    driver = Driver(fields={"id": "ref", "stream": "shop"})
    outputs = copies(driver, [PAYMENT, PAYMENT | {"ref": 8, "shop": 12}, {"ref": 9, "amount": 1}])
    assert b"nothing at 'shop'" in outputs.dead_letters[0].value
    labels = [
        {"ref": 7, "label": "a", "shop": "north"},
        {"ref": 8, "label": "b"},
        {"ref": 0, "label": "b"},
    ]
    assert copies(driver.restart(), labels, topic="outcomes").stray_labels == 1
    streams = driver.processor.streams
    assert {name: list(stream.classes) for name, stream in streams.items()} == {
        "north": ["a"],
        "12": ["b"],
    }
    assert list(streams["north"].schema.types) == ["amount"]


def test_a_record_too_large_to_copy_is_a_dead_letter_with_its_origin():
    driver = Driver(limits={"record_bytes": 10**7})
    (letter,) = copies(driver, [{"features": [1], "note": "x" * 2_000_000}]).dead_letters
    assert orjson.loads(letter.value)["source"]["offset"] == 0
    assert b"too many to copy" in letter.value
