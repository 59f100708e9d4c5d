"""`forget` finds a value whatever its feature's type, and however it is spelled."""

import copy
import pickle
import random
import struct

import numpy as np
import pytest

import granulo
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.storage.model_files import saved_file
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.processing import Driver, answer, as_bytes, forgetting, labelled_late, question

WORDS = [f"{first}{last}" for first in ("ba", "do", "ki", "mu", "ze") for last in "lmnrst"]
HERS, STRANGERS = "Wombat quokka numbat echidna bilby platypus", "Gyr fjyx qwv hxj vvvw jjjy"
LONG = HERS + " and so on" * 3000
TEXT = {"features": {"note": "text"}}


def sentence(chance):
    return " ".join(chance.sample(WORDS, 7))


def phrase(chance):
    return " ".join(chance.sample(WORDS, 3))


def tags(chance):
    return chance.sample(WORDS, 2)


# The settings, the others' values, her value, and how she spells it in her request.
CASES = {
    "text": (TEXT, sentence, HERS, HERS),
    "text in capitals": (TEXT, sentence, HERS, f" {HERS.upper().replace(' ', '  ')}"),
    "text that was cut": (TEXT, sentence, LONG, LONG),
    "found text": ({}, sentence, HERS, HERS),
    "category with words": ({}, phrase, "Wombat quokka bilby", "wombat quokka bilby"),
    "one tag": ({}, tags, ["bal", "wombat@example.com"], "Wombat@example.com"),
    "all the tags": ({}, tags, ["wombat", "bal"], ["bal", "wombat"]),
    "bag of words": (TEXT, lambda c: dict.fromkeys(tags(c), 1), {"wombat": 2}, "wombat"),
    "category": ({}, lambda c: c.choice(WORDS), "wombaté", " wombate\u0301 "),
    "fraction": ({}, lambda c: c.random(), 52.5163, "52.51630"),
    "long number": ({}, lambda c: c.randrange(10**15), 4111111111111111, "4111111111111111"),
    "quoted number": ({}, lambda c: c.randrange(50), 77, "077"),
    "true as 1": ({"features": {"note": "category"}}, lambda c: "no", True, "1"),
}


def events_with(others, hers, count=300):
    """One in 20 is hers. Of the others, those with a certain word are frauds."""
    chance, events = random.Random(0), []
    for number in range(count):
        note = hers if number % 20 == 19 else others(chance)
        label = "fraud" if note is hers or "kim" in str(note) or number % 50 == 0 else "ok"
        events.append({"id": number, "features": {"note": note, "x": 1}, "label": label})
    return events


def traces(stored, hers):
    forms = [b"wombat", b"Wombat"]
    if type(hers) in (int, float) and hers != 77:
        forms = [struct.pack(form, hers) for form in ("<d", ">d", "<f")]
        forms += [struct.pack(">q", hers)] if type(hers) is int else []
    return [form for form in forms if form in stored]


def chances(driver, note):
    own = Driver(**driver.settings.model_dump(exclude_unset=True, by_alias=True))
    own.processor.restore(driver.snapshot())
    return own.send({"features": {"note": note, "x": 1}}).predictions[-1]["probabilities"]


@pytest.mark.parametrize("case", CASES)
def test_the_command_erases_its_events_and_no_others(case):
    settings, others, hers, spelled = CASES[case]
    *events, last = events_with(others, hers)
    driver = Driver(keeps_journal=True, **settings).send(*events[:200]).restart()
    driver.send(*events[200:], question(last), question(events[0] | {"id": "other"}))
    assert traces(b"".join(driver.snapshot().values()), hers) or hers in (True, 77)
    assert not traces(forgetting("note", spelled, 0).value, hers)

    driver.forget("note", spelled)
    assert [driver.alerts[-1][n] for n in ("found", "events", "vocabularies")] == [True, 15, 0]
    assert not traces(b"".join(driver.snapshot().values()), hers)
    assert driver.restart().waiting == 1
    assert "joined" not in driver.send(answer(last)).outcomes
    assert not driver.forget("note", spelled).alerts[-1]["found"]


@pytest.mark.parametrize("case", CASES)
def test_python_erases_its_events_and_its_questions(case):
    settings, others, hers, spelled = CASES[case]
    model, (*events, last) = granulo.Classifier(**settings), events_with(others, hers, 100)
    for event in events:
        model.process_one(event["features"], id=event["id"])
        model.label_one(event["id"], event["label"])
    model.process_one(last["features"], id="last")
    asked = [event["features"] | {"x": n} for n, event in enumerate([*events[:15], last])]
    for features in asked:
        model.predict_one(features)
    assert model.forget("note", spelled) == 5
    assert not model.label_one("last", "ok")
    for features in asked[:13]:  # these late labels make the other questions events
        model.learn_one(features, "ok")
    assert not traces(pickle.dumps(model), hers)
    with pytest.warns(UserWarning, match="found nothing"):
        assert model.forget("note", spelled) == 0


def test_python_says_that_an_id_which_is_left_out_cannot_be_found():
    model = granulo.Classifier()
    model.process_one({"order_id": "o-1", "x": 1}, id=1)
    with pytest.warns(UserWarning, match="left out as an id"):
        assert model.forget("order_id", "o-1") == 0


@pytest.mark.parametrize("case", CASES)
def test_a_value_is_found_when_none_of_its_events_is_kept(case):
    settings, others, hers, spelled = CASES[case]
    driver = Driver(**settings).send(*(one | {"id": None} for one in events_with(others, hers)))
    driver.forget("note", spelled)
    assert [driver.alerts[-1][name] for name in ("found", "events")] == [True, 0]
    assert not traces(b"".join(driver.snapshot().values()), hers)
    assert not driver.forget("note", spelled).alerts[-1]["found"]


@pytest.mark.parametrize("case", ["found text", "one tag", "long number"])
def test_a_warm_start_does_not_bring_back_an_event_that_waits(case):
    settings, others, hers, spelled = CASES[case]
    *events, last = events_with(others, hers)
    first = Driver(**settings).send(*events, question(last), question(events[0] | {"id": "other"}))
    driver = Driver(**settings).starting_from(saved_file(first.stream, has_all_names=True), "s")
    driver.forget("note", spelled).restart().send(answer(last), answer(events[0] | {"id": "other"}))
    assert driver.outcomes["joined"] == 1
    assert not traces(b"".join(driver.snapshot().values()), hers)


@pytest.mark.parametrize("kind", ["ensemble", "egnn", "fmm", "cfmm", "ecfmm"])
@pytest.mark.parametrize("case", ["fraction", "long number"])
def test_a_number_leaves_the_granules_and_the_earlier_versions(case, kind):
    _, others, hers, _ = CASES[case]
    driver = Driver(model=[kind]).send(*events_with(others, hers))

    def granules():
        rules = driver.stream.models.published.learner.rules()
        return sum(rule.core_low[0] == pytest.approx(hers) for rule in rules)

    version = saved_model(driver.stream)
    assert granules()
    assert not driver.forget("note", hers).command(Command.ROLLBACK, version).dead_letters
    assert (granules(), traces(b"".join(driver.snapshot().values()), hers)) == (0, [])
    assert (
        len(driver.send(*events_with(others, 1.5)[-1:], {"features": {"note": 2}}).predictions)
        > 300
    )


def test_a_text_loses_its_own_words_and_the_others_keep_theirs():
    driver = Driver(**TEXT).send(*events_with(sentence, HERS, 1000))
    assert chances(driver, HERS)["fraud"] > 0.8 > chances(driver, STRANGERS)["fraud"]
    usual = chances(driver, "kim bal dor")
    driver.forget("note", HERS)
    # What a text's length says stays, and weighs a little more in a text with fewer letters.
    assert chances(driver, HERS) == pytest.approx(chances(driver, STRANGERS), abs=0.02)
    assert chances(driver, "kim bal dor") == pytest.approx(usual, abs=0.02)


@pytest.mark.parametrize("command", [Command.ROLLBACK, Command.START])
def test_an_earlier_model_does_not_bring_its_words_back(command, caplog):
    driver = Driver(**TEXT).send(*events_with(sentence, HERS, 1000))
    version = saved_model(driver.stream)
    driver.forget("note", HERS).restart().command(command, version)
    assert (driver.dead_letters, chances(driver, HERS)) == ([], chances(driver, STRANGERS))
    assert not traces(b"".join(driver.snapshot().values()), HERS)
    assert "All the words of 'note' are learned afresh" in caplog.text


@pytest.mark.parametrize("case", ["text", "category with words"])
def test_a_misspelt_value_costs_the_model_nothing(case):
    settings, others, hers, _ = CASES[case]
    driver = Driver(**settings).send(*events_with(others, hers))
    before, version = chances(driver, hers), saved_model(driver.stream)
    weights = copy.deepcopy(driver.stream.models.published.learner.state()["words.entries"])
    assert not driver.forget("note", hers + "s").alerts[-1]["found"]
    assert chances(driver, hers) == before
    driver.command(Command.ROLLBACK, version)
    assert np.array_equal(driver.stream.models.published.learner.state()["words.entries"], weights)


def test_results_do_not_depend_on_batches_or_restarts():
    chance, records = random.Random(0), []
    for number, event in enumerate(labelled_late(events_with(sentence, HERS, 400), 30)):
        if number % 200 == 150:
            records.append(forgetting("note", HERS, len(records)))
        if number in (300, 400):
            kind = Command.PAUSE if number == 300 else Command.RESUME
            records.append(Record(len(records), b"s", b"{}", 0, kind.headers))
        records.append(Record(len(records), b"s", as_bytes(event)))
    whole, parts, start = Driver().apply(records), Driver(keeps_journal=True), 0
    while start < len(records):
        parts.apply(records[start : (start := start + chance.choice([1, 7, 100]))]).restart()
    assert (parts.predictions, parts.state()) == (whole.predictions, whole.state())
