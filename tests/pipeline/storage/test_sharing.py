"""What a saved file leaves out, and what the file for any stream leaves out."""

import random
import re
import struct
from functools import partial

import numpy as np
import pytest

from granulo.models.catalogue import KINDS
from granulo.operations.rules import granules_of, rules_of
from granulo.operations.sentences import as_sentence
from granulo.pipeline.storage.model_files import saved_file
from tests.support.entities import HistoryDriver
from tests.support.processing import Driver, question

SPENT = {"aggregates": {"spent": {"by": "email", "take": "sum", "of": "amount"}}}


def orders(count, domain="first.example", seed=0, people=30):
    """Large ones are frauds, and so are all of the first person's."""
    chance = random.Random(seed)
    for number in range(count):
        person, amount = chance.randrange(people) * bool(number), chance.lognormvariate(3, 1)
        features = {"email": f"p{person}@{domain}", "amount": amount, "plan": domain[:5]}
        label = "fraud" if amount > 60 or person == 0 else "ok"
        yield {"id": f"{seed}-{number}", "features": features, "label": label}


def sentences(stream):
    return [as_sentence(rule) for rule in rules_of(stream, stream.models.published)]


def all_rules(stream):
    return str([of(stream, model) for of in (rules_of, granules_of) for model in stream.models])


@pytest.mark.parametrize("people", [30, 60])
def test_a_file_names_only_the_people_in_its_rules_and_goes_on_as_one_run(people):
    events = list(orders(3000, people=people))
    whole, first = Driver(**SPENT).send(*events), Driver(**SPENT).send(*events[:2000])
    file = saved_file(first.stream)
    named = set(re.findall(rb"p\d+@first.example", file))
    assert b"p0@first.example" in named
    assert len(named) < 5
    worker = Driver(keeps_journal=True, **SPENT).starting_from(file).send({"id": 0, "label": "ok"})
    assert "IF email is p0@first.example THEN fraud" in str(sentences(worker.stream))
    assert "unnamed" not in str(sentences(worker.stream))
    worker = Driver(keeps_journal=True, **SPENT).starting_from(file)
    for part in (events[2000:2010], events[2010:2020], events[2020:]):
        worker.send(*part).restart()
    assert [p | {"offset": 0} for p in worker.predictions] == [
        p | {"offset": 0} for p in whole.predictions[2000:]
    ]
    assert worker.stream.schema.columns == whole.stream.schema.columns


def test_the_file_for_any_stream_shows_none_of_its_values_in_another():
    settings = SPENT | {"model": ["ensemble", "egnn"], "reasons": "always"}
    events = list(orders(2000))
    file = saved_file(Driver(**settings).send(*events).stream, has_all_names=True)
    other = HistoryDriver(**settings).starting_from(file, "*")
    other.send(*orders(5, "other.example", seed=1))
    stored = b"".join(other.snapshot().values())
    assert "first" not in all_rules(other.stream) + str(other.predictions + other.alerts)
    assert b"first" not in stored
    amounts = [event["features"]["amount"] for event in events]
    kept = other.stream.models.published.learner.state()["window.values"]
    assert not np.isin(amounts, kept).any()
    assert sum(struct.pack("<d", amount) in file for amount in amounts) == 2000
    # A customer that both have is new to this one.
    again = next(event for event in events if event["features"]["email"].startswith("p0@"))
    assert other.after(question(again))["spent"] == pytest.approx(again["features"]["amount"])
    assert "@first.example" not in all_rules(other.stream)


@pytest.mark.parametrize("people", [30, 400])
@pytest.mark.parametrize("kind", ["ensemble", "egnn"])
def test_a_fraudster_in_the_file_for_any_stream_is_a_stranger_to_another(kind, people):
    events = [*orders(3000, people=people), *orders(20, seed=2, people=1)]
    file = saved_file(Driver(model=[kind]).send(*events).stream)

    def answer(name, email):
        driver = Driver(model=[kind], reasons="always").starting_from(file, name)
        driver.send({"features": {"email": email, "amount": 20, "plan": "first"}})
        return str(driver.predictions).replace(email, ""), driver.stream.models.scores.tally(0)

    assert answer("s", "p0@first.example") != answer("s", "new@first.example")
    assert answer("*", "p0@first.example") == answer("*", "new@first.example")
    assert answer("*", "p0@first.example")[1].scored == 0


@pytest.mark.parametrize(("kind", "count"), [*((kind, 600) for kind in KINDS), ("ensemble", 20)])
def test_no_number_of_the_file_for_any_stream_shows_in_another(kind, count):
    def of_shop(events, shop, prices):
        for number, event in enumerate(events):
            event["features"] |= {"shop": shop, "price": prices[number % 2]}
            yield event

    settings = {"model": [kind], "reasons": "always"}
    events = list(of_shop(orders(count), 471108.25, (3350.75, 17.25)))
    other = Driver(keeps_journal=True, **settings)
    other.starting_from(saved_file(Driver(**settings).send(*events).stream), "*")
    later = list(of_shop(orders(1200, "other.example", seed=1), 5, (9000, 2)))
    for part in later[:1], later[1:]:
        other.send(*part).restart()
        shown = all_rules(other.stream) + str(other.predictions + other.alerts)
        numbers = set(map(float, re.findall(r"\d+\.\d+", shown)))
        assert not numbers & {event["features"]["amount"] for event in events}
        assert not re.search(r"(?<![.\d])(47110\d|3350\.7|17\.25\b)", shown)
    assert (len(other.predictions), other.dead_letters) == (1200, [])


@pytest.mark.parametrize("kind", ["ensemble", "egnn", "cfmm"])
def test_the_file_for_any_stream_predicts_about_as_well_as_the_whole_one(kind):
    new = partial(Driver, model=[kind])
    file = saved_file(new().send(*orders(3000, people=15)).stream)  # too few to be left out
    later = list(orders(1500, seed=1, people=15))

    def errors(driver):
        made = driver.send(*later).predictions
        return np.sum([p["prediction"] != e["label"] for p, e in zip(made, later, strict=True)])

    whole, shared = (errors(new().starting_from(file, name)) for name in "s*")
    assert shared - whole < (errors(new()) - whole) / 4  # it keeps most of the head start
