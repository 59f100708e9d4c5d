"""A different label for an event that has been learned."""

import random

import pytest

from granulo.models.catalogue import KINDS
from granulo.pipeline.labels.store import LEAST_LEARNED
from granulo.pipeline.outputs.metrics.readings import counters
from tests.support.processing import Driver, answer, labelled_late, payments, question, two_classes


def corrected_late(events, usual):
    """Each is labelled as usual 10 events later, and put right after 20 more."""
    for number, event in enumerate(events):
        yield question(event)
        if number >= 10:
            yield answer(events[number - 10]) | {"label": usual}
        if number >= 30 and events[number - 30]["label"] != usual:
            yield answer(events[number - 30])


def caught(driver, events, label):
    return sum(
        p["prediction"] == e["label"] == label
        for p, e in zip(driver.predictions, events, strict=True)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_model_learns_the_correction_over_the_first_label(kind):
    events = [e for n, e in enumerate(two_classes(2000)) if e["label"] == "a" or n % 3 == 0]
    driver = Driver(model=[kind]).send(*corrected_late(events, "a"))
    twin = Driver(model=[kind]).send(*labelled_late(events, 30))
    # The latest labels are always wrong here, and eGNN goes by those most.
    assert (
        caught(driver, events, "b")
        > (0.7 if kind == "egnn" else 0.8) * caught(twin, events, "b")
        > 200
    )


def test_the_probabilities_end_up_about_as_if_the_first_labels_had_been_right():
    events = payments(6000)
    driver = Driver().send(*corrected_late(events, "ok"))
    twin = Driver().send(*labelled_late(events, 30))
    assert sum(driver.chances()[3000:]) == pytest.approx(sum(twin.chances()[3000:]), rel=0.1)
    assert caught(driver, events, "fraud") > 0.85 * caught(twin, events, "fraud")


def test_the_scores_are_those_of_the_corrected_labels():
    events, chance = two_classes(400), random.Random(0)
    wrong = chance.sample(events[200:], 60)
    sent = [e | {"label": "ab"[e["label"] == "a"]} if e in wrong else e for e in events]
    driver = Driver().send(*sent).restart()
    before = counters(driver.stream)
    driver.send(*map(answer, wrong), answer(wrong[0]))
    assert driver.outcomes == {"corrected": 60, "duplicate": 1}
    right = sum(
        p["prediction"] == e["label"] for p, e in zip(driver.predictions, events, strict=True)
    )
    assert driver.score == (400, right)
    assert driver.recent().accuracy() == right / 399  # the first had no prediction
    assert driver.stream.models.published.record.recent.scores()["auc"] > 0.97

    after = counters(driver.stream)
    assert all(after[series] >= value for series, value in before.items())
    correct, retracted = (after[name, "no_change"] for name in ("correct", "retracted"))
    assert retracted > 0
    assert (
        correct - retracted
        == driver.scores["no_change"].correct - driver.stream.inherited["correct", "no_change"]
    )


def test_a_label_that_waits_for_its_event_can_be_corrected_too():
    first, second = two_classes(2)
    driver = Driver().send(first, answer(second) | {"label": "x"}, answer(second), question(second))
    assert driver.outcomes == {"corrected": 1, "joined": 1}
    assert "x" not in driver.stream.classes


def test_past_the_budget_a_label_is_an_orphan():
    events = two_classes(3 * LEAST_LEARNED)
    driver = Driver(model=["fmm"], budgets={"correctable_bytes": 1}).send(*events).restart()
    driver.send(answer(events[-LEAST_LEARNED]), answer(events[-LEAST_LEARNED - 1]))
    assert (driver.outcomes, driver.early) == ({"duplicate": 1}, 1)


def test_a_model_that_was_added_since_is_not_scored_on_a_correction():
    events = two_classes(50)
    driver = Driver().send(*events).restart(model=["fmm", "ensemble"])
    driver.send(answer(events[-1]) | {"label": "c"})
    assert (driver.scores["fmm"], driver.recent(1).actual()["c"]) == ((0, 0), 1)


@pytest.mark.parametrize("seed", range(3))
def test_the_latest_can_be_corrected_through_checkpoints_and_restarts(seed):
    chance, driver = random.Random(seed), Driver(model=["fmm"], budgets={"correctable_bytes": 1})
    driver.send(*[{"features": [1]}] * LEAST_LEARNED)  # after which its horizon is no limit
    learned, corrected = [], 0
    for _ in range(30):
        sent = [{"id": chance.randrange(1500), "label": chance.choice("ab")} for _ in range(150)]
        learned += [(one["id"], one["label"]) for one in sent]
        driver.send(*(one | {"features": [chance.random()]} for one in sent))
        chance.choice([driver.snapshot, driver.restart, driver.state])()
        for late in ({"id": chance.randrange(1500), "label": "c"} for _ in range(20)):
            driver.send(late)
            if dict(learned[-LEAST_LEARNED:]).get(late["id"], "c") != "c":
                learned.append((late["id"], "c"))
                corrected += 1
        assert driver.outcomes.get("corrected", 0) == corrected
