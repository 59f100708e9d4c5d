"""Entities' histories are the same however they are batched, stored and restored."""

import random
from itertools import islice

import msgspec
import numpy as np
import pytest

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.checkpoints import load_checkpoint
from granulo.pipeline.storage.envelope import UnreadableStateError, unseal
from granulo.pipeline.storage.snapshots import saved_model
from tests.pipeline.storage.test_snapshots import MAIN, rewritten, wrong_arrays
from tests.support.entities import HistoryDriver, card_payments, payment
from tests.support.processing import answer, labelled_late, question
from tests.support.samples import SAMPLES, read_sample

COUNT = {"by": "card", "take": "count"}
OWN = {
    "n": COUNT | {"half_life": "1h"},
    "usual": {"by": "card", "take": "ratio", "of": "amount", "last": 8},
    "risk": {"by": "card", "take": "rate", "class": "fraud", "half_life": 500},
    "score": {"by": "card", "take": "score", "class": "fraud", "last": 4},
}
SIDE_BY_SIDE = {
    "model": ["egnn", "ensemble", "second"],
    "models": {"egnn": {"derived_features": True}, "second": {"kind": "ensemble"}},
}
EVENTS = card_payments(1500)


def crowd(count):
    """Half the payments are of a few cards, and the rest of new ones. Some are intervals."""
    events = card_payments(count, cards=50)
    for number, event in enumerate(events):
        own = event["features"]
        own["card"] = f"new{number}" if number % 2 else own["card"]
        if number % 97 == 50:
            own["amount"] = [own["amount"], own["amount"] + 5]
    return events


def slots(driver):
    return int(driver.stream.derived.entities.kernel.tables.tables["slots"].max())


@pytest.mark.parametrize(
    ("settings", "grows"),
    [
        ({"labels": {"wait": "1h", "default": "ok"}}, True),
        ({"aggregates": OWN, "budgets": {"entity_bytes": 1000}}, False),
        ({"aggregates": OWN, **SIDE_BY_SIDE}, True),
        ({"aggregates": OWN, "limits": {"partition_bytes": 2_000_000}}, False),
    ],
    ids=["found", "forgetting", "three models", "tight partition"],
)
def test_batches_restarts_and_the_journal_change_nothing(settings, grows):
    chance, records = random.Random(0), list(labelled_late(crowd(2400), 20))
    unbroken = HistoryDriver(**settings).send(*records)
    driver, remaining = HistoryDriver(keeps_journal=True, **settings), iter(records)
    while batch := list(islice(remaining, chance.choice([1, 7, 60, 400]))):
        own = driver.send(*batch).processor.changes
        if own.behind and chance.random() < 0.4:
            driver.stored |= own.take_snapshot(driver.stream)
        if chance.random() < 0.3:
            driver.restart()
    assert not driver.dead_letters
    assert "score" in {own.take for own in driver.kept}
    assert (slots(driver) > 1024) == grows
    assert driver.predictions == unbroken.predictions
    assert driver.alerts == unbroken.alerts
    assert driver.restart().state() == unbroken.state()


def test_the_journal_knows_which_stream_was_given_room_to_grow():
    limits = {"partition_bytes": 1_200_000}
    settings = {"aggregates": {"n": COUNT}, "entities": [], "model": ["fmm"], "limits": limits}
    driver = HistoryDriver(keeps_journal=True, **settings)
    for start in range(0, 3000, 100):
        events = ({"features": {"card": f"c{n}"}} for n in range(start, start + 100))
        driver.send_keyed((key, event) for event in events for key in (b"s", b"t")).snapshot()
    sizes = [stream.derived.entities.size for stream in driver.processor.streams.values()]
    before = driver.state()
    assert 32 * 1024 < sum(sizes) < 2 * 32 * 3000 / 0.6
    assert driver.processor.changes.behind
    assert driver.restart().state() == before


def test_a_full_table_forgets_the_least_useful_first():
    aggregates = {"n": COUNT, "frauds": COUNT | {"class": "fraud"}}
    driver = HistoryDriver(aggregates=aggregates, entities=[], budgets={"entity_bytes": 1})
    driver.send(payment(0, "once", "ok"), payment(1, "stolen", "fraud"))
    driver.send(*(payment(n, f"c{n}" if n % 500 else "regular") for n in range(2, 4001)))
    assert driver.stream.derived.entities.counts == {("card",): 1024}
    driver.send(*(payment(5000, card) for card in ("once", "stolen", "regular", "c3999")))
    assert driver.values("n")[-4:] == [1, 2, 9, 2]


def test_a_table_with_room_forgets_nobody():
    driver = HistoryDriver(aggregates={"n": COUNT}, entities=[], model=["fmm"])
    driver.send(*(payment(n, f"c{n % 3000}") for n in range(6000)))
    assert driver.values("n")[3000:].count(2) >= 2998


@pytest.mark.parametrize("command", [Command.ROLLBACK, Command.START])
def test_histories_come_back_with_a_version(command):
    clean = HistoryDriver().send(*EVENTS[:1200])
    poison = [payment(n, f"c{n % 100}", "fraud", amount=9e6) for n in range(300)]
    driver = (
        HistoryDriver().send(*EVENTS[:1200], *poison).command(command, saved_model(clean.stream))
    )
    ours, theirs = (own.restart().after(*EVENTS[1200:1210]) for own in (driver, clean))
    assert "card.amount_ratio" in ours
    assert ours == theirs


def test_a_warm_start_has_the_histories():
    first = HistoryDriver().send(*EVENTS[:1200])
    driver = HistoryDriver()
    driver.processor = Processor(driver.settings, saved={"s": {"main": saved_model(first.stream)}})
    assert driver.after(*EVENTS[1200:]) == first.after(*EVENTS[1200:]) != {}
    assert driver.chances() == first.chances()[1200:]


def test_a_rollback_keeps_the_waiting_values_of_an_aggregate_that_was_once_changed():
    driver = HistoryDriver(aggregates={"n": OWN["usual"]}, entities=[]).send(*EVENTS[:50])
    driver.restart(aggregates={"n": COUNT}, entities=[], allow_loss=True)
    version = saved_model(driver.stream)
    driver.send(question(EVENTS[50])).command(Command.ROLLBACK, version).send(answer(EVENTS[50]))
    assert driver.outputs.batches[-1].result.derived[-1, -1] == 1


@pytest.mark.parametrize("name", SAMPLES)
def test_a_stream_that_a_release_stored_gains_histories(name):
    sample = read_sample(name)
    checkpoint = load_checkpoint(sample.table)
    driver = HistoryDriver(**sample.settings, aggregates={"n": COUNT})
    driver.processor = Processor(driver.settings, offset=checkpoint.offset)
    driver.processor.restore(checkpoint.parts)
    driver.stored = dict(checkpoint.parts)
    events = [{"features": event["features"]} for event in card_payments(1100, card="user")]
    told = driver.after(*events, *({"features": {"card": "a"}} for _ in range(3)))
    assert told["n"] == 3
    assert ("user",) in driver.kept_by
    assert driver.state() == driver.restart().state()


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ({}, {"entities": []}, "entities leaves out histories that it has"),
        ({}, {"entities": ["shop"]}, "entities leaves out histories that it has"),
        ({"aggregates": OWN}, {"aggregates": {"n": COUNT}}, "aggregates.n is not as it was"),
        ({}, {"aggregates": {"card.amount_ratio": COUNT}}, "card.amount_ratio is not as it was"),
    ],
)
def test_a_change_that_loses_histories_needs_allow_loss(before, after, message):
    driver = HistoryDriver(**before, **SIDE_BY_SIDE).send(*EVENTS[:600])
    with pytest.raises(PipelineError, match=f"{message}.*--allow-loss"):
        HistoryDriver(**after).processor.restore(driver.snapshot())
    driver.restart(**after, allow_loss=True)
    twin = HistoryDriver(**after)
    twin.processor = Processor(twin.settings, offset=driver.processor.offset)
    twin.processor.restore(driver.snapshot())
    told = driver.after(*EVENTS[600:900])
    assert twin.send(*EVENTS[600:900]).predictions == driver.predictions[600:]
    assert twin.state() == driver.state()
    for name in after.get("aggregates", ()):
        cards = [event["features"]["card"] for event in EVENTS[600:900]]
        assert told[name] == cards.count(cards[-1])
    assert bool(driver.kept) == ("entities" not in after)


def test_entities_that_are_left_out_gain_no_histories_once_labels_come():
    driver = HistoryDriver().send(*map(question, EVENTS[:600]))
    driver.restart(entities=[], allow_loss=True).send(*EVENTS[600:])
    assert not driver.kept


def test_an_entity_that_is_named_later_is_followed_soon():
    events = [own | {"features": own["features"] | {"shop": "a"}} for own in card_payments(6700)]
    driver = HistoryDriver(entities=["card"], model=["fmm"]).send(*events[:3200])
    driver.restart(entities=["card", "shop"]).send(*events[3200:])
    assert ("shop",) in driver.kept_by


def test_settings_that_are_silent_or_agree_lose_nothing():
    driver = HistoryDriver(aggregates=OWN).send(*EVENTS[:600])
    kept, schema = driver.kept, driver.stream.schema
    printed = {schema.columns[i].name: own.as_setting() for i, own in schema.aggregates.items()}
    for settings in ({"entities": ["card"]}, {"entities": [], "aggregates": printed}):
        assert driver.restart(**settings).kept == kept


def test_no_automatic_aggregate_takes_the_name_of_the_users_own():
    driver = HistoryDriver(aggregates={"card.since_last": COUNT}).send(*EVENTS[:600])
    assert driver.derived.count("card.since_last") == 1


@pytest.fixture(scope="module")
def sealed():
    """It is in the middle of a survey."""
    return HistoryDriver(aggregates=OWN).send(*EVENTS[:1100]).snapshot()[MAIN]


def restored(sealed, change):
    driver = HistoryDriver()
    driver.processor.restore({MAIN: rewritten(sealed, change)})
    return driver


def own_arrays(sealed):
    arrays = msgspec.msgpack.decode(unseal(sealed))["arrays"].items()
    return {n: own for n, own in arrays if "/entities/" in n or n.endswith(("/run", "/filled"))}


def test_an_array_of_the_wrong_shape_type_or_range_is_refused(sealed):
    accepted = set()
    for name, packed in own_arrays(sealed).items():
        for array in wrong_arrays(*packed):
            wrong = {name: (array.dtype.str, array.shape, array.tobytes())}
            try:
                restored(sealed, lambda main, wrong=wrong: main["arrays"].update(wrong))
                accepted.add(name.rsplit("/")[-1])
            except UnreadableStateError:
                pass
    assert len(own_arrays(sealed)) == 9
    assert accepted == {"keys", "due", "run"}  # which may have any value, or any length


def test_noise_in_the_histories_still_gives_predictions(sealed):
    chance = random.Random(0)
    noise = {
        name: (kind, shape, chance.randbytes(len(data)))
        for name, (kind, shape, data) in own_arrays(sealed).items()
        if name.endswith(("heads", "cells", "shares", "clock"))
    }
    driver = restored(sealed, lambda main: main["arrays"].update(noise)).send(*EVENTS[1100:])
    assert len(driver.predictions) == 400
    assert np.isfinite(driver.chances()).all()


@pytest.mark.parametrize(
    "change",
    [
        {"by": ["nothing"]},
        {"by": ["card"] * 4},
        {"of": "card"},
        {"of": None, "label": "fraud"},
        {"half_life": [0, True]},
        {"half_life": [-1, False]},
        {"role": ["card", "card"]},
        {"last": -1},
    ],
    ids=str,
)
def test_a_stored_aggregate_that_makes_no_sense_is_refused(sealed, change):
    def damage(main):
        next(column for column in main["columns"] if column[0] == "usual")[4].update(change)

    with pytest.raises(UnreadableStateError):
        restored(sealed, damage)
