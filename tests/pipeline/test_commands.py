"""Rolling back, starting from a file, and pausing, in the order of the log."""

import random
from itertools import islice

import pytest

from granulo.pipeline.commands import messages as commands
from granulo.pipeline.commands.messages import Command, pack, with_model
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.snapshots import saved_model
from harness.faults.traffic import stream_values
from tests.support.processing import (
    Driver,
    answer,
    as_bytes,
    labelled_late,
    payments,
    question,
    two_classes,
)

EVENTS = two_classes(1500)
GOOD, BAD, LATER = EVENTS[:600], EVENTS[600:1200], EVENTS[1200:]
POISON = [event | {"label": "ba"[event["label"] == "b"]} for event in BAD]


def guesses(driver, events):
    made = driver.send(*events).predictions[-len(events) :]
    return [(p["prediction"], p["confidence"], p["probabilities"]) for p in made]


def learned(driver):
    models = driver.stream.models
    parts = models.preprocessor, driver.stream.derived, *(model.learner for model in models)
    return [{name: array.tobytes() for name, array in part.state().items()} for part in parts]


@pytest.mark.parametrize("model", ["ensemble", "egnn"])
def test_after_a_rollback_it_goes_on_as_if_the_poison_had_never_come(model):
    clean = Driver(model=[model]).send(*GOOD)
    version, driver = saved_model(clean.stream), Driver(model=[model]).send(*GOOD, *POISON)
    poisoned = driver.restart().stream
    driver.command(Command.ROLLBACK, version)
    assert [(one.stream, one.by) for one in driver.outputs.displaced] == [(poisoned, "rollback")]
    assert driver.alerts[-1]["type"] == "rollback"
    assert guesses(driver.restart(), LATER) == guesses(clean, LATER)
    assert driver.stream.events == 1500


def test_waiting_events_are_kept_and_only_the_good_models_answers_are_scored():
    driver = Driver().send(*GOOD, *map(question, LATER[:100]))
    version = saved_model(driver.stream)
    driver.send(*POISON, *map(question, LATER[100:])).restart()
    driver.command(Command.ROLLBACK, version).restart()
    assert driver.waiting == 300
    driver.send(*map(answer, LATER))
    assert driver.outcomes == {"joined": 300}
    assert driver.score.scored == 700
    assert driver.score.accuracy > 0.98
    assert not [alert for alert in driver.alerts[-3:] if alert.get("event", 0) > 1400]


def test_waiting_events_keep_their_meaning_among_other_columns_and_classes():
    def events(names, count, labels):
        chance = random.Random(count)
        for number in range(count):
            features = {name: chance.random() for name in names}
            yield {"id": f"{count}-{number}", "ts": 3600 * number, "features": features} | {
                "label": labels[features["x"] > 0.5]
            }

    options = {"labels": {"wait": 200, "default": "no"}, "reasons": "never"}
    version = saved_model(Driver().send(*events("xyz", 3, ["other", "yes"])).stream)
    driver = Driver(**options).send(*events("abx", 400, ["no", "yes"])).restart()
    driver.command(Command.ROLLBACK, version).restart()
    assert list(driver.stream.schema.types) == ["x", "y", "z"]
    asked = list(events("x", 200, ["no", "yes"]))
    driver.send(*({"features": {"x": 0.5}, "ts": 0} for _ in range(199)))
    made = guesses(driver, list(map(question, asked))[:20])
    assert sum(guess[0] == e["label"] for guess, e in zip(made, asked, strict=False)) >= 17


@pytest.mark.parametrize("seed", range(3))
def test_a_waiting_event_is_learned_with_the_values_that_the_version_has_columns_for(seed):
    chance, names = random.Random(seed), [f"f{number}" for number in range(30)]
    known = chance.sample(names, 20)
    firsts = [{"features": {name: 0}} for name in known]
    version = saved_model(Driver(model=["fmm"]).send(*firsts).stream)
    events = [
        {"id": number, "features": {name: chance.choice([-3, 0.5, [1, 2]]) for name in own}}
        for number in range(40)
        for own in [chance.sample(names, chance.randrange(30))]
    ]
    labels = [{"id": number, "label": number % 3} for number in range(40)]
    driver = Driver(model=["fmm"]).send(*events).command(Command.ROLLBACK, version).restart()
    kept = [
        e | {"features": {n: v for n, v in e["features"].items() if n in known}} for e in events
    ]
    twin = Driver(model=["fmm"]).send(*kept).command(Command.ROLLBACK, version)
    assert learned(driver.send(*labels)) == learned(twin.send(*labels))
    assert driver.outcomes == {"joined": 40}


def test_a_rollback_keeps_the_present_choice_of_models():
    driver = Driver(model=["egnn", "fmm"]).send(*GOOD, question(LATER[0]))
    version = saved_model(driver.stream)
    driver.restart(model=["egnn", "efmm"], retire=["fmm"]).send(*POISON)
    driver.command(Command.ROLLBACK, version).restart().send(answer(LATER[0]))
    assert (driver.scores["egnn"].scored, driver.scores["efmm"].scored) == (601, 0)
    driver.restart(model=["efmm", "egnn"]).command(Command.ROLLBACK, version)
    assert "before the published model, efmm" in driver.dead_letters[0]["reason"]


def test_a_reset_can_be_undone_also_before_the_streams_next_record():
    driver = Driver().send(*GOOD).restart().reset()
    undo = saved_model(driver.outputs.displaced[0].stream)
    driver.restart().command(Command.ROLLBACK, undo).restart()
    assert guesses(driver, LATER) == guesses(Driver().send(*GOOD), LATER)


def test_undoing_a_reset_does_not_score_what_was_said_in_between():
    driver = Driver().send(*GOOD).reset()
    undo = saved_model(driver.outputs.displaced[0].stream)
    later = [GOOD[0], *POISON[:300], *map(question, LATER[:200])]
    driver.apply(Record(at, b"s", as_bytes(event), 5000) for at, event in enumerate(later, 601))
    assert list(driver.stream.classes) == list(Driver().send(*GOOD).stream.classes)
    driver.command(Command.ROLLBACK, undo).send(*map(answer, LATER[:200]))
    assert (driver.outcomes, driver.score.scored) == ({"joined": 200}, 600)


def test_waiting_events_make_room_for_a_larger_version():
    wide = [{"features": list(range(12)), "label": label} for label in "ab" * 10]
    version = Driver().send(*wide).stream
    driver = Driver(limits={"partition_bytes": sum(version.charge()) + 100_000})
    driver.send(*({"id": number, "features": [1]} for number in range(5000)))
    before = driver.waiting
    assert 0 < driver.command(Command.ROLLBACK, saved_model(version)).restart().waiting < before


def test_starting_from_a_file_drops_the_rest_wherever_the_worker_restarts(monkeypatch):
    monkeypatch.setattr(commands, "PIECE_BYTES", 20_000)
    clean, driver = Driver().send(*GOOD), Driver().send(*POISON, question(LATER[0]))
    records = list(with_model(Command.START, pack(saved_model(clean.stream))))
    assert len(records) > 2
    for value, command in records[:1] + records:  # the first try was broken off
        driver.restart().apply([Record(driver.processor.offset, b"s", value, 0, command.headers)])
    assert (driver.alerts[-1]["type"], driver.restart().waiting) == ("reset", 0)
    assert guesses(driver, LATER) == guesses(clean, LATER)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda sent: sent[1:], "has not come whole"),
        (lambda sent: [sent[0], (None, Command.START)], "has not come whole"),
        (lambda _: [(None, Command.UPLOAD)], "no piece"),
        (lambda _: with_model(Command.START, b"junk"), "has not come whole"),
        (lambda _: with_model(Command.START, pack(b"junk")), "not Granulo's"),
        (lambda sent: sent, "would be lost"),
    ],
)
def test_a_bad_command_is_a_dead_letter_and_changes_nothing(change, reason):
    sent = list(with_model(Command.START, pack(saved_model(Driver().send(*GOOD[:9]).stream))))
    driver = Driver(model=["egnn"]).send(*GOOD[:50])
    before = driver.state()
    records = enumerate(change(sent), 50)
    driver.apply(Record(at, b"s", value, 0, kind.headers) for at, (value, kind) in records)
    assert reason in driver.dead_letters[0]["reason"]
    assert driver.restart().state() == before


def test_a_command_to_no_stream_says_so():
    assert "names no stream" in Driver().command(Command.PAUSE).dead_letters[0]["reason"]


@pytest.mark.parametrize("model", ["ensemble", "egnn"])
def test_a_paused_stream_predicts_and_is_scored_but_learns_nothing(model):
    events = payments(1430, merchants=60)
    driver = Driver(model=[model], entities=[])  # whose histories go on with the events
    driver.send(*events[:1030]).command(Command.PAUSE).restart()
    asked = list(map(question, payments(20, seed=1, merchants=60)))
    before = learned(driver), guesses(driver, asked)
    flipped = [e | {"label": "ok" if e["label"] == "fraud" else "fraud"} for e in events[1030:]]
    driver.send(*flipped[:200], *labelled_late(flipped[200:], 10), answer(events[1030]))
    assert (learned(driver), guesses(driver, asked)) == before
    assert (driver.score.scored, driver.score.accuracy < 0.8) == (1430, True)
    driver.command(Command.RESUME).restart().send(answer(events[1031]), *events[:50])
    assert learned(driver) != before[0]


@pytest.mark.parametrize("seed", range(3))
def test_commands_give_the_same_results_in_any_batches_and_across_restarts(seed):
    chance, records, versions = random.Random(seed), [], []
    options = {"model": ["egnn", "ensemble"], "labels": {"wait": "60s", "default": "a"}}
    whole, values = Driver(**options), stream_values(chance, "AB", wait=60)
    for command in [Command.PAUSE, Command.ROLLBACK, Command.RESUME, Command.ROLLBACK] * 2:
        sent = [(value, ()) for value in islice(values, chance.choice([30, 200]))]
        if command == Command.ROLLBACK:
            own = with_model(command, *chance.choice(versions))
            sent += [(value, kind.headers) for value, kind in own]
        else:
            sent.append((b"{}", command.headers))
        new = [Record(at, b"s", v, at, h) for at, (v, h) in enumerate(sent, len(records))]
        records += new
        versions.append((pack(saved_model(whole.apply(new).stream)), len(records)))
    broken, remaining = Driver(**options), iter(records)
    while some := list(islice(remaining, chance.choice([1, 7, 90]))):
        broken.apply(some).restart()
    assert (broken.predictions, broken.alerts) == (whole.predictions, whole.alerts)
    assert broken.state() == whole.state()


def test_any_new_stream_starts_from_the_shared_model_unless_it_has_its_own():
    shared, own = (saved_model(Driver().send(*events).stream) for events in (GOOD, POISON))
    driver = Driver()
    driver.processor = Processor(driver.settings, saved={"*": {"main": shared}, "x": {"main": own}})
    asked = {"features": {"x": 6, "y": 0}}
    driver.send_keyed([(key, asked) for key in (b"m1", b"m2", b"x")])
    assert [p["prediction"] for p in driver.predictions] == ["b", "b", "a"]
