"""Categories' slots, and their statistics for many classes."""

import random

import numpy as np
import pytest

from granulo.models.arrays import NONE, UNLABELLED
from granulo.operations.rules import rules_of
from granulo.operations.sentences import as_sentence
from tests.support.arrays import feed, indicators, model_for, numbers
from tests.support.processing import Driver, answer


def tickets(count, classes, customers=300):
    """Nine in ten go to their customer's usual queue."""
    chance = random.Random(0)
    usual = [chance.randrange(classes) for _ in range(customers)]
    events = []
    for number in range(count):
        customer = chance.randrange(customers)
        queue = usual[customer] if chance.random() < 0.9 else chance.randrange(classes)
        features = {"customer": f"c{customer}", "x": chance.random()}
        events.append({"id": number, "features": features, "label": f"q{queue}"})
    return events


def accuracy(driver, events):
    pairs = zip(driver.predictions[-len(events) :], events, strict=True)
    return np.mean([made["prediction"] == event["label"] for made, event in pairs])


@pytest.mark.parametrize("classes", [12, 200])
def test_a_values_usual_class_is_learned_however_many_there_are(classes):
    events = tickets(4000, classes)
    assert accuracy(Driver().send(*events), events[-1000:]) > 0.86


def test_a_rare_class_shows_beside_the_commonest_one():
    chance, events = random.Random(0), [{"features": {"shop": "s1"}, "label": "first"}]
    for _ in range(5000):
        shop = chance.randrange(200)
        rare = {0: "theft", 1: "fault"}.get(shop % 20)
        label = rare if rare and chance.random() < 0.3 else "ok"
        events.append({"features": {"shop": f"s{shop}"}, "label": label})
    driver = Driver().send(*events)
    driver.send(*({"features": {"shop": f"s{shop}"}} for shop in range(200)))
    for label, first in (("theft", 0), ("fault", 1)):
        likeliest = np.argsort(driver.chances(label)[-200:])[-10:]
        assert sum(shop % 20 == first for shop in likeliest) >= 8


def test_corrections_put_a_values_usual_class_right():
    driver = Driver().send(*tickets(3000, 5))
    wrong = [{"id": f"w{n}", "features": {"customer": "new"}, "label": "q1"} for n in range(8)]
    asked = {"features": {"customer": "new", "x": 0.5}}
    assert driver.send(*wrong, asked).predictions[-1]["prediction"] == "q1"
    driver.restart().send(*(answer(event | {"label": "q3"}) for event in wrong), asked)
    assert driver.predictions[-1]["prediction"] == "q3"


def test_a_rule_names_a_usual_class():
    stream = Driver().send(*tickets(3000, 4)).stream
    sentences = " ".join(map(as_sentence, rules_of(stream, stream.models.published)))
    assert "customer.usual_class is q2 " in sentences


@pytest.mark.parametrize("model", ["ensemble", "egnn"])
def test_a_slot_that_is_taken_later_in_a_batch_is_not_seen_before(model):
    """The budget rises, so a value that waited without a slot takes one after its label came."""
    first = [{"id": shop, "features": {"shop": shop}} for shop in "ABC"]
    later = [{"id": "C", "label": "c"}, *({"features": {"shop": s}, "label": s} for s in "ACBC")]
    together, singly = (
        Driver(model=[model], budgets={"categories": 2}).send(*first).restart(model=[model])
        for _ in range(2)
    )
    for record in later:
        singly.send(record)
    assert together.send(*later).state() == singly.state()
    assert together.columns == [("shop", "A"), ("shop", "B"), ("shop", "C")]


def test_a_lower_budget_loses_no_slot():
    events = [{"features": {"shop": shop}, "label": shop} for shop in "ABCD" * 30]
    driver = Driver().send(*events).restart(budgets={"categories": 2})
    driver.send(*events[:4], {"features": {"shop": "E"}})
    assert [made["prediction"] for made in driver.predictions[-5:-1]] == [*"ABCD"]
    assert driver.columns == [("shop", shop) for shop in "ABCD"]


@pytest.mark.parametrize("kind", ["egnn", "fmm", "cfmm"])
def test_a_papers_model_gets_an_indicator_for_each_category_as_it_comes(kind):
    chance, events = random.Random(0), []
    for number in range(300):
        shop, colour = chance.randrange(2 + number // 40), chance.randrange(1 + number // 60)
        features = {"colour": f"c{colour}", "m": chance.random(), "shop": f"s{shop}"}
        label = {"label": "ab"[shop % 2]} if number < 2 or chance.random() < 0.7 else {}
        events.append({"features": features} | label)

    model, columns, classes, expected = model_for(kind, 0, paper=True), [], [], []
    for event in events:
        values = {(n, v if isinstance(v, str) else None): v for n, v in event["features"].items()}
        for column in [column for column in values if column not in columns]:
            model.open_columns((indicators if column[1] else numbers)([len(columns)]))
            columns.append(column)
        row = [column in values if column[1] else values[column] for column in columns]
        classes += {event.get("label")} - {None, *classes}
        label = classes.index(event["label"]) if "label" in event else UNLABELLED
        (guess,) = feed(model, [row], [label], classes=len(classes)).label
        expected.append(None if guess == NONE else classes[guess])

    made = Driver(model=[kind], preset="paper").send(*events).predictions
    assert [prediction["prediction"] for prediction in made] == expected


def test_an_error_alarm_says_which_categorys_share_of_a_class_moved():
    chance, events = random.Random(0), []
    for number in range(4000):
        side = chance.randrange(2)
        line = ["north", "south"][side ^ (number >= 3500)]
        events.append({"features": {"line": line, "x": chance.random()}, "label": "ab"[side]})
    alarm = next(a for a in Driver().send(*events).alerts if a.get("signal") == "error")
    move = alarm["features"][0]
    was_usual = (move["class"], move["category"]) in {("a", "north"), ("b", "south")}
    assert (move["feature"], round(move["before"])) == ("line", was_usual)
    assert abs(move["after"] - move["before"]) > 0.25
