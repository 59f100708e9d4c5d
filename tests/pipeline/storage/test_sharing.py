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
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.storage.model_files import saved_file
from tests.support.entities import HistoryDriver
from tests.support.processing import Driver, labelled_late, question
from tests.support.samples import SAMPLES, read_sample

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
    amounts = [struct.pack("<d", event["features"]["amount"]) for event in events]
    assert sum(amount in file for amount in amounts) == 2000
    assert not any(amount in stored for amount in amounts)
    assert (other.predictions[0]["version"], other.stream.events) == ("v0", 5)
    # A customer that both have is new to this one.
    again = next(event for event in events if event["features"]["email"].startswith("p0@"))
    assert other.after(question(again))["spent"] == pytest.approx(again["features"]["amount"])
    assert "@first.example" not in all_rules(other.stream)


NAMING = {
    "category": lambda person: {"email": f"p{person}@first.example"},
    "tag": lambda person: {"to": [f"p{person}@first.example", "web"]},
    "word": lambda person: {"note": f"Please send it all to {WORDS[person]} " + "as before " * 5},
    "phrase": lambda person: {"note": f"Send it to {WORDS[person]}"},
    "number": lambda person: {"raised_by": 1000 + person},
    "home": lambda person: {"home_lat": 40.0125 + person / 100},
}
WORDS = ["".join(random.Random(seed).choices("abcdefghij", k=8)) for seed in range(1000)]


def named_by(way, events):
    for event in events:
        features = dict(event["features"])
        person = int(re.search(r"\d+", features.pop("email"))[0])
        yield event | {"features": features | NAMING[way](person)}


def file_with_a_fraudster(way, people, kind="ensemble"):
    events = named_by(way, [*orders(3000, people=people), *orders(20, seed=2, people=1)])
    return saved_file(Driver(model=[kind]).send(*events).stream)


def answer_about(person, way, file, name, **settings):
    features = NAMING[way](person) | {"amount": 20, "plan": "first"}
    made = Driver(**settings).starting_from(file, name).send({"features": features}).predictions[0]
    return {field: made[field] for field in ("prediction", "probabilities", "granule")}


@pytest.mark.parametrize("people", [3, 15, 400])
@pytest.mark.parametrize(
    ("kind", "way"),
    [
        *(("ensemble", way) for way in NAMING),
        *((kind, way) for kind in ("egnn", "cfmm") for way in ("category", "number")),
    ],
)
def test_a_fraudster_in_the_file_for_any_stream_is_a_stranger_to_another(kind, way, people):
    file = file_with_a_fraudster(way, people, kind)
    answer = partial(answer_about, way=way, file=file, model=[kind])
    assert answer(0, name="s") != answer(999, name="s")
    for shared in [], ["plan"]:
        her, stranger = (answer(one, name="*", shared_features=shared) for one in (0, 999))
        assert her == stranger


def test_an_aggregate_of_her_number_does_not_give_her_away():
    settings = {"aggregates": {"usual": {"by": "email", "take": "mean", "of": "raised_by"}}}
    events = list(orders(3000, people=15))
    for event, numbered in zip(events, named_by("number", events), strict=True):
        event["features"] |= numbered["features"]
    file = saved_file(Driver(**settings).send(*events).stream)

    def answer(number):
        event = {"features": {"email": "new@other.example", "raised_by": number, "amount": 20}}
        return Driver(**settings).starting_from(file, "*").send(event, event).predictions[-1]

    assert answer(1000)["probabilities"] == answer(1007)["probabilities"]


def test_an_empty_history_does_not_pass_for_a_clean_record():
    chance = random.Random(0)
    events = [
        {
            "id": number,
            "features": {"agent": f"a{agent}", "x": chance.random()},
            "label": agent < 40,
        }
        for number, agent in enumerate(chance.choices(range(100), k=5300))
    ]
    own = {"by": "agent", "take": "count", "class": "true", "half_life": 1000}
    new = partial(Driver, aggregates={"bad": own})
    other = new().starting_from(saved_file(new().send(*events[:5000]).stream), "*")
    made = other.send(*map(question, events[5000:])).predictions
    assert np.mean([one["probabilities"]["true"] for one in made]) == pytest.approx(0.4, abs=0.07)


def test_a_whole_number_that_starts_afresh_is_soon_learned_again():
    def strokes(count, seed):
        chance = random.Random(seed)
        for speed in chance.choices(range(20, 50, 5), k=count):
            yield {"features": {"speed": speed, "heat": chance.random()}, "label": speed == 35}

    file = saved_file(Driver().send(*strokes(20_000, 0)).stream)
    other = Driver().starting_from(file, "*").send(*strokes(1500, 1))
    made = other.send(*({"features": {"speed": n, "heat": 0.5}} for n in (30, 35, 40))).predictions
    assert [one["probabilities"]["true"] for one in made[-3:]] == pytest.approx([0, 1, 0], abs=0.1)


@pytest.mark.parametrize(("shared", "drifts"), [([], []), (["*"], ["error"])])
def test_errors_count_as_a_drift_from_the_file_only_if_it_was_passed_on_whole(shared, drifts):
    file = saved_file(Driver().send(*orders(3000, people=3)).stream)
    other = Driver(shared_features=shared).starting_from(file, "*")
    other.send(*labelled_late(list(orders(600, "other.example", seed=1, people=3)), 300))
    assert [alert["signal"] for alert in other.alerts if alert["type"] == "drift"] == drifts


def test_a_sensor_that_is_stuck_from_the_start_is_told():
    other = Driver().starting_from(saved_file(Driver().send(*orders(1000)).stream), "*")
    other.send(*({"features": e["features"] | {"amount": 7.5}} for e in orders(500, seed=1)))
    assert [(alert["problem"], alert["feature"]) for alert in other.alerts] == [("stuck", "amount")]


@pytest.mark.parametrize("kind", ["ensemble", "egnn"])
def test_she_stays_one_through_late_labels_corrections_and_restarts(kind):
    file = file_with_a_fraudster("category", 15, kind)

    def answers(domain):
        events = list(orders(600, domain, seed=1, people=15))
        records = list(labelled_late(events, 40))
        records += [{"id": event["id"], "label": "fraud"} for event in events[500:540]]
        driver = Driver(keeps_journal=True, model=[kind]).starting_from(file, "*")
        driver.send(*records[:300]).restart().send(*records[300:], *map(question, events[:50]))
        return [(made["prediction"], made["probabilities"]) for made in driver.predictions]

    assert answers("first.example") == answers("other.example")


@pytest.mark.parametrize("people", [15, 400])
@pytest.mark.parametrize("way", ["category", "tag", "word"])
def test_a_shared_feature_passes_on_what_was_learned_but_no_name(way, people):
    file, feature = file_with_a_fraudster(way, people), next(iter(NAMING[way](0)))
    for shared in (feature, "*"):
        answer = partial(answer_about, way=way, file=file, name="*", shared_features=shared)
        assert answer(0)["probabilities"]["fraud"] > 0.8 > answer(1)["probabilities"]["fraud"]
    other = Driver(shared_features="*", reasons="always").starting_from(file, "*")
    other.send({"features": {"amount": 20}})
    assert "first" not in all_rules(other.stream) + str(other.predictions)
    assert b"first" not in b"".join(other.snapshot().values())


def test_a_shared_feature_keeps_its_statistics_beside_one_that_loses_them():
    events = list(orders(4000, people=400))
    for number, event in enumerate(events):
        event["features"]["town"] = f"t{number % 300 if number % 2 else 0}"
    file = saved_file(Driver().send(*events).stream)
    other = Driver(shared_features="town").starting_from(file, "*")
    other.send({"features": {"town": "t0", "email": "p0@first.example", "amount": 1}})
    values = dict(zip(other.derived, other.outputs.batches[-1].result.derived[0], strict=True))
    assert (values["town.labels"], values["email.labels"]) == (20, 0)


def test_it_says_which_features_start_afresh_and_refuses_one_that_the_file_lacks(caplog):
    events = list(orders(50))
    for number, event in enumerate(events):
        event["features"] |= {"is_new": True, "is_odd": number % 2, "items": number % 3}
        event["features"] |= dict.fromkeys(["homeLng", "latency", "flat", "Latitude"], number / 7)
    file = saved_file(Driver().send(*events).stream)
    Driver().starting_from(file, "*")
    assert (
        "learn the values of 'Latitude', 'email', 'homeLng', 'items', 'plan' afresh" in caplog.text
    )
    with pytest.raises(PipelineError, match=r"shared_features names 'plna', .* 'plan'"):
        Driver(shared_features="plna").starting_from(file, "*")


def test_without_its_categories_it_is_not_sure_of_what_they_told():
    chance = random.Random(0)
    events = [
        {"id": number, "features": {"plan": f"p{plan}", "x": chance.random()}, "label": plan % 2}
        for number, plan in enumerate(chance.choices(range(8), k=3200))
    ]
    other = Driver().starting_from(saved_file(Driver().send(*events[:3000]).stream), "*")
    made = other.send(*map(question, events[3000:])).predictions
    assert np.mean([max(one["probabilities"].values()) for one in made]) < 0.6
    assert other.stream.models.scores.tally(0).scored == 0
    made = other.send(*events[:400]).predictions[-200:]
    assert [one["prediction"] for one in made] == [str(e["label"]) for e in events[200:400]]


@pytest.mark.parametrize("kind", ["ensemble", "egnn"])
def test_another_stream_has_all_the_slots_for_its_own_values_and_no_alert_about_them(kind):
    events = list(orders(3000, people=60))
    for number, event in enumerate(events):
        event["features"]["plan"] = f"plan{number % 7}"
    other = Driver(keeps_journal=True, model=[kind])
    other.starting_from(saved_file(Driver(model=[kind]).send(*events).stream), "*")
    later = list(orders(1500, "other.example", seed=1, people=60))
    other.send(*later[:3]).restart().send(*later[3:])
    assert sorted(other.columns, key=str) == sorted(Driver().send(*later).columns, key=str)
    assert other.alerts == []


@pytest.mark.parametrize(
    ("kind", "count"), [*((kind, 600) for kind in KINDS), ("ensemble", 20), ("ensemble", 1)]
)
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
        stored = b"".join(other.snapshot().values())
        exact = {471108.25, 3350.75, *(event["features"]["amount"] for event in events)}
        assert not any(struct.pack("<d", number) in stored for number in exact)
        assert not re.search(r"(?<![.\d])(47110\d|3350\.7|17\.25\b)", shown)
    assert (len(other.predictions), other.dead_letters) == (1200, [])


@pytest.mark.parametrize("kind", ["ensemble", "egnn", "cfmm"])
@pytest.mark.parametrize("shared", [[], ["plan"]])
def test_the_file_for_any_stream_predicts_about_as_well_as_the_whole_one(kind, shared):
    def sales(count, seed):
        """The plan tells the class only where it is shared."""
        chance = random.Random(seed)
        for _ in range(count):
            plan, size, age = chance.randrange(8), chance.random(), chance.random()
            is_good = (size + age > 1) != bool(shared and plan < 3)
            yield {"features": {"size": size, "age": age, "plan": f"p{plan}"}, "label": is_good}

    new, later = partial(Driver, model=[kind], shared_features=shared), list(sales(1000, 1))
    file = saved_file(new().send(*sales(3000, 0)).stream)

    def errors(driver):
        made = driver.send(*later).predictions
        return sum(
            p["prediction"] != str(e["label"]).lower() for p, e in zip(made, later, strict=True)
        )

    whole, any_stream = (errors(new().starting_from(file, name)) for name in "s*")
    # The papers' boxes each belong to one plan, so less of their head start is left without it.
    most_lost = 1 / 4 if shared or kind == "ensemble" else 1
    assert any_stream - whole < most_lost * (errors(new()) - whole)


def test_rounding_keeps_small_counts_apart_beside_a_vast_one():
    chance = random.Random(0)
    counts = [90_000, *chance.choices(range(4), k=2000)]
    events = [{"features": {"tries": n, "x": chance.random()}, "label": n >= 2} for n in counts]
    file = saved_file(Driver().send(*events).stream)
    other = Driver(shared_features="tries").starting_from(file, "*")
    made = other.send(*({"features": {"tries": n, "x": 0.5}} for n in range(4))).predictions
    assert [one["probabilities"]["true"] for one in made] == pytest.approx([0, 0, 1, 1], abs=0.05)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_file_of_an_earlier_release_is_shared_in_the_same_way(sample):
    sample = read_sample(sample)
    own = Driver(**sample.settings).starting_from(sample.file).send(*sample.records)
    other = Driver(**sample.settings).starting_from(sample.file, "*")
    other.send(*sample.records[:5]).restart().send(*sample.records[5:])
    assert (len(other.predictions), other.dead_letters) == (len(own.predictions), own.dead_letters)
    assert all(made["prediction"] for made in other.predictions)
