import random

import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.outputs.collected import Outputs
from tests.support.processing import Driver, answer, as_bytes, question, two_classes

KEYS = [b"a", b"b", b"c", b"d", b"\xff", b"\\xff", b"partition-0", None]


def fleet(**settings):
    driver = Driver(keeps_journal=True, **settings)
    return driver.send_keyed((key, question(one)) for one in two_classes(20) for key in KEYS[:4])


def test_a_stream_is_unpacked_only_when_a_record_asks_for_it():
    driver = fleet().restart()
    assert len(driver.processor.streams) == 4
    assert not driver.processor.streams.unpacked
    driver.send(answer(two_classes(1)[0]), key=b"c")
    assert list(driver.processor.streams.unpacked) == ["c"]
    assert driver.processor.streams["c"].outcomes["joined"] == 1


def test_streams_that_stay_packed_outlast_later_checkpoints():
    driver = fleet().restart()
    for event in two_classes(3):
        driver.send(*[event] * 300, key=b"a").restart()
    assert driver.processor.streams["d"].waiting == 20


def test_other_settings_are_checked_against_every_stream_at_once():
    with pytest.raises(PipelineError, match="waiting events would be dropped"):
        fleet().restart(budgets={"waiting_events": 5})


def test_unpacking_gives_way_to_other_work():
    processor = fleet().restart().processor
    event, first = as_bytes(two_classes(1)[0]), processor.offset
    records = Records.of(Record(first + at, key, event) for at, key in enumerate(KEYS[:4]))
    processor.accept(records, Outputs(0), until=lambda: True)
    assert processor.offset < first + 4
    assert processor.streams.packed


def test_a_label_that_names_no_stream_finds_a_packed_one():
    driver = Driver(keeps_journal=True, fields={"stream": "shop"})
    driver.send(*({"id": shop, "shop": shop, "x": 1} for shop in "abc")).restart()
    driver.send({"id": "b", "label": "ok"})
    assert {name: one.waiting for name, one in driver.processor.streams.items()} == {
        "a": 1,
        "b": 0,
        "c": 1,
    }


@pytest.mark.parametrize("seed", range(4))
def test_no_result_depends_on_when_streams_are_unpacked_even_in_a_full_partition(seed):
    chance, limits = random.Random(seed), {"partition_bytes": 900_000}
    steady, restarted = (Driver(keeps_journal=True, limits=limits) for _ in range(2))
    events = two_classes(4000, seed)
    for start in range(0, len(events), 200):
        keys = chance.sample(KEYS[: 2 + start // 400], 2)
        forms = chance.choices([question, answer, dict], [8, 1, 1], k=200)
        picked = (
            chance.choice(events) if f is answer else events[start + n] for n, f in enumerate(forms)
        )
        sent = [(chance.choice(keys), form(one)) for form, one in zip(forms, picked, strict=True)]
        command = chance.choice([Command.PAUSE, Command.RESUME, Command.RESET, None, None])
        for driver in steady, restarted:
            driver.send_keyed([*sent, (keys[0], b"not JSON")])
            if command:
                driver.command(command, key=KEYS[start % 3])
        restarted.restart().processor.streams.unpack(until=lambda: chance.random() < 0.5)
    assert any(letter["cause"] == "over_limit" for letter in steady.dead_letters)
    assert any(one.outcomes["expired"] for one in steady.processor.streams.values())
    for topic in ("predictions", "alerts", "dead_letters"):
        assert getattr(restarted, topic) == getattr(steady, topic)
    assert restarted.state() == steady.state()
