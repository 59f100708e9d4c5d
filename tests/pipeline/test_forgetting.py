"""`forget` erases one entity, and nothing brings it back."""

import random
import struct

import numpy as np
import pytest

from granulo.pipeline.commands.history import History
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.erasing import code_of_value
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.storage.checkpoints import FORGOTTEN, Checkpoint, Parts, load_checkpoint
from granulo.pipeline.storage.model_files import saved_file
from granulo.pipeline.storage.snapshots import saved_model
from granulo.pipeline.storage.writer import CheckpointWriter
from tests.support.entities import START, HistoryDriver, card_payments, payment
from tests.support.outcomes import SETTINGS, factory, reading, ticket
from tests.support.processing import Driver, answer, as_bytes, forgetting, labelled_late

ANN, STRANGER, AMOUNT = "ann@example.com", "new@example.com", 4321.0987
OWN = {
    "aggregates": {
        "spent": {"by": "card", "take": "sum", "of": "amount"},
        "visits": {"by": ["card", "shop"], "take": "count"},
        "calls": {"by": ["shop", "age", "card"], "take": "count"},
    },
    "features": {"age": "category"},
}


def with_ann(count=1500, first=0):
    """From that event on, one payment in 25 is hers, and is a fraud."""
    events = card_payments(count)
    for number, event in enumerate(events):
        event["features"] |= {"shop": f"s{number % 3}", "age": 30}
        if number >= first and number % 25 == 0:
            event["features"] |= {"card": ANN, "amount": AMOUNT}
            event["label"] = "fraud"
    return events


def traces(parts, value=ANN):
    """The parts that have its name, or its code in any of the forms that a stream keeps."""
    code = code_of_value(value)
    forms = f"{value}".encode(), b"%d" % code, *(struct.pack(f, code) for f in ("<d", ">d", "<q"))
    forms += (struct.pack("<f", code),)
    return [n for n, part in parts.items() if n != FORGOTTEN and any(f in part for f in forms)]


def next_payment(driver, card):
    event = payment(10**6, card, ts=START + 10**5, amount=50, shop="s0", age=30)
    made = driver.send(event).predictions[-1]
    reasons = [(one["feature"], one["effect"]) for one in made["reasons"] or ()]
    return made["probabilities"], made["outlier_score"], reasons, str(driver.told[-1])


def copy_of(driver):
    copy = HistoryDriver(**driver.settings.model_dump(exclude_unset=True, by_alias=True))
    copy.processor.restore(driver.snapshot())
    return copy


def is_stranger(driver):
    return next_payment(copy_of(driver), ANN) == next_payment(copy_of(driver), STRANGER)


@pytest.mark.parametrize("first", [0, 600], ids=["with a slot", "without"])
def test_nothing_stored_has_it_and_its_next_event_is_a_strangers(first):
    events = with_ann(first=first)
    driver = HistoryDriver(keeps_journal=True, model=["ensemble", "egnn"], **OWN)
    records = list(labelled_late(events, 100))[:-100]
    driver.send(*records[:-30]).snapshot()
    driver.send(*records[-30:], *events[-25:-24], key=b"t").send(*records[-30:])
    assert traces(driver.snapshot())
    assert not is_stranger(driver)
    others, waiting = next_payment(copy_of(driver), "c7")[-1], driver.waiting

    driver.forget("card", ANN)
    assert traces(driver.snapshot()) == []
    assert is_stranger(driver)
    assert next_payment(copy_of(driver), "c7")[-1] == others
    assert driver.waiting == waiting - 4
    assert driver.alerts[-1]["events"] > 30
    assert "example" not in str(driver.alerts[-1])
    joined = driver.outcomes["joined"]
    assert driver.send(answer(events[-25])).outcomes["joined"] == joined
    state = driver.state()
    assert driver.restart().state() == state


def test_its_rows_leave_the_window_and_the_others_can_still_be_corrected():
    events = with_ann(300)
    driver = Driver().send(*events)
    exact = struct.pack("<d", AMOUNT)
    before = saved_file(driver.stream).count(exact)
    driver.forget("card", ANN)
    model = driver.stream.models.published.learner
    assert before > 24
    assert AMOUNT not in model.state()["window.values"]
    assert model.state()["window.rows"] == 288
    assert not any(np.isclose(rule.core_low, AMOUNT).any() for rule in model.rules())
    driver.send(answer(events[1]) | {"label": "other"})
    assert model.state()["window.rows"] == 288


def test_a_stream_goes_on_when_all_its_events_were_that_entitys():
    events = with_ann(300)
    driver = Driver().send(*(e | {"features": e["features"] | {"card": ANN}} for e in events))
    driver.forget("card", ANN).restart().send(answer(events[-1]), payment(0), *card_payments(600))
    assert driver.recent().accuracy() > 0.8


@pytest.mark.parametrize("way", ["rollback", "reset", "warm start", "any stream"])
def test_an_earlier_model_does_not_bring_it_back(way):
    driver = HistoryDriver(**OWN).send(*with_ann(700))
    version, file = saved_model(driver.stream), saved_file(driver.stream, has_all_names=True)
    if way in ("warm start", "any stream"):
        driver = HistoryDriver(**OWN).starting_from(file, "s" if way == "warm start" else "*")
    driver.forget("card", ANN).restart()
    if way in ("rollback", "reset"):
        driver.command(*(Command.ROLLBACK, version) if way == "rollback" else (Command.START, file))
    driver.send(payment(0))
    assert (driver.dead_letters, driver.stream.events) == ([], 1 if way == "any stream" else 701)
    assert traces(driver.snapshot()) == []
    assert is_stranger(driver)


def test_an_id_that_was_learned_as_a_number_loses_its_events():
    events = [payment(n, 81234 if n % 10 == 0 else n % 97, "ab"[n % 2]) for n in range(200)]
    driver = Driver().send(*events).forget("card", "81234")
    assert driver.alerts[-1]["events"] == 20
    assert 81234 not in driver.stream.models.published.learner.state()["window.values"]


def test_an_id_that_is_left_out_leaves_the_journal():
    driver = Driver(keeps_journal=True).send({"features": {"order_id": "o-1", "x": 1}})
    driver.snapshot()
    assert traces(driver.send({"features": {"order_id": ANN, "x": 2}}).snapshot())
    assert traces(driver.forget("order_id", ANN).snapshot()) == []


def test_it_is_erased_in_each_of_its_roles():
    sent = {"by": "to", "as": "card", "take": "count"}
    driver = Driver(aggregates={"sent": sent})
    driver.send(payment(0, ANN, to="bob"), payment(1, "bob", to=ANN), payment(2, "bob", to="cy"))
    driver.forget("card", ANN)
    assert (driver.alerts[-1]["features"], driver.waiting) == (["card", "to"], 1)
    assert traces(driver.snapshot()) == []


def test_its_tickets_go_and_so_do_those_that_wait_for_a_stream():
    driver = Driver(**SETTINGS["tickets"]).send(*factory("tickets", 100))
    driver.send(ticket(200, ANN), ticket(200, "M1")).send(ticket(200, ANN), key=b"later")
    assert len(traces(driver.snapshot())) == 2
    kept = len(driver.stream.join.tickets.kept)
    assert traces(driver.forget("machine", ANN).snapshot()) == []
    assert len(driver.stream.join.tickets.kept) == kept - 1
    joined = driver.outcomes["joined"]
    assert driver.send(reading(199, ANN), reading(199, "M1")).outcomes["joined"] == joined + 1


def test_a_stream_whose_key_is_the_entity_goes_with_its_versions_and_its_file():
    key, events = ANN.encode(), [{"features": [n % 2], "label": n % 2} for n in range(600)]
    file = saved_file(Driver().send(*events).stream)
    driver, history = Driver().starting_from(file, ANN), History(0, {}, 8, 30)

    def versions(now):
        history.note([driver.outputs], driver.processor.streams, now)
        return history.plan(driver.processor.streams, now)

    driver.send(*events, key=key).snapshot()
    written = versions(0).contents
    driver.forget("customer", ANN)
    plan = versions(1)
    assert plan.parts == {(ANN, "versions"): None}
    assert plan.contents == dict.fromkeys(written) != {}  # deleted before the checkpoint counts
    assert ANN not in str(list(driver.snapshot()))
    driver.restart().command(Command.ROLLBACK, file, key=key)
    assert "forgotten" in driver.dead_letters[0]["reason"]
    driver.send(events[0], key=key)
    assert (driver.predictions[-1]["prediction"], driver.predictions[-1]["version"]) == (None, "v0")


@pytest.mark.parametrize(
    ("settings", "cards", "stays"),
    [
        ({}, ["7"], False),
        ({}, [7], False),
        ({}, ["c1", "c2"], True),
        ({}, [7, 8], True),
        ({}, [8], True),
        ({}, ["c1"], True),
        ({"fields": {"stream": "shop"}}, [None], True),
        ({"fields": {"stream": "card"}}, ["7"], False),
    ],
)
def test_a_stream_that_only_has_the_same_name_stays(settings, cards, stays):
    own = [{"card": card, "shop": "7", "x": 1} for card in cards]
    driver = Driver(**settings).send(*(e if settings else {"features": e} for e in own), key=b"7")
    assert list(driver.forget("card", "7").processor.streams) == ["7"] * stays


@pytest.mark.parametrize(("others", "own"), [(["s1", "s2"], "s7"), ([1, 2], 7)])
@pytest.mark.parametrize("shared", [[], ["shop"]])
def test_a_stream_goes_though_the_file_that_it_started_from_had_other_shops(others, own, shared):
    events = [{"features": {"shop": others[n % 2], "x": n}, "label": n % 2} for n in range(300)]
    file = saved_file(Driver().send(*events).stream)
    driver = Driver(shared_features=shared).starting_from(file, "*")
    driver.send({"features": {"shop": own, "x": 1}}, key=f"{own}".encode())
    assert not driver.forget("shop", f"{own}").processor.streams


def test_results_do_not_depend_on_batches_or_restarts():
    chance, records = random.Random(0), []
    for number, event in enumerate(labelled_late(with_ann(900), 40)):
        if number % 150 == 149:
            kind = chance.choice([Command.PAUSE, Command.RESUME, Command.RESUME])
            records.append(Record(len(records), b"s", b"{}", 0, kind.headers))
        if number == 1000:
            records.append(Record(len(records), b"t", b"{}", 0, Command.RESET.headers))
        if number % 100 == 0:
            records.append(forgetting("card", chance.choice([ANN, "c3", "t"]), len(records)))
        records += [
            Record(len(records) + n, k, as_bytes(event)) for n, k in enumerate([b"s", b"t"])
        ]
    whole, parts, start = Driver(**OWN).apply(records), Driver(keeps_journal=True, **OWN), 0
    while start < len(records):
        parts.apply(records[start : (start := start + chance.choice([1, 7, 200]))])
        if chance.random() < 0.4:
            parts.restart()
    by_offset = [sorted(one.predictions, key=lambda p: p["offset"]) for one in (whole, parts)]
    assert by_offset[0] == by_offset[1]
    assert parts.state() == whole.state()
    used = whole.stream.join.store.room.used
    assert used == sum(stream.waiting_bytes for stream in whole.processor.streams.values())


def test_a_model_that_is_displaced_in_the_same_step_loses_it_too():
    driver = Driver().send(*(payment(n, [ANN, "bob"][n % 2]) for n in range(50)))
    driver.apply([Record(50, b"s", b"{}", 0, Command.RESET.headers), forgetting("card", ANN, 51)])
    assert traces({"undo": saved_model(driver.outputs.displaced[0].stream)}) == []
    assert driver.send(payment(0)).stream.join.store.room.used == driver.stream.waiting_bytes


def test_the_changelogs_spare_slots_are_deleted():
    driver, table = Driver(), {}
    writer = CheckpointWriter(0, "a", {}, Checkpoint(0, "", Parts({})))

    def checkpoint():
        for writes in writer.plan(driver.processor.take_changes(), driver.processor.offset):
            table.update(writes)
        return {key: value for key, value in table.items() if value}

    for number in range(3):
        driver.send(payment(number, ANN))
        assert len([key for key in checkpoint() if "/main/" in key]) == min(number + 1, 2)
    driver.forget("card", ANN)
    assert len([key for key in checkpoint() if "/main/" in key]) == 1
    assert traces(load_checkpoint(checkpoint()).parts) == []


@pytest.mark.parametrize("value", [None, b"{}", b"[", b'{"feature": "card", "code": -1}'])
def test_a_command_that_names_no_entity_is_refused(value):
    driver = Driver().send(payment(0)).apply([Record(1, None, value, 0, Command.FORGET.headers)])
    assert ("names no entity" in driver.dead_letters[0]["reason"], driver.waiting) == (True, 1)
