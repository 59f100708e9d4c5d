"""A burst of wrong labels and their corrections, beside a twin that had the right ones."""

import math
import random

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from granulo.pipeline.commands.messages import Command
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.processing import Driver, answer, labelled_late, payments, question

START, END, JUDGED = 3000, 3800, 1500


def tickets(count, seed, classes=5):
    """Each class is a cloud, and has its own senders."""
    chance = random.Random(seed)
    centres = [[chance.gauss(0, 1.3) for _ in range(4)] for _ in range(classes)]
    events = []
    for number in range(count):
        (own,) = chance.choices(range(classes), [1 / (k + 1) for k in range(classes)])
        features = {f"x{i}": round(chance.gauss(mean, 1), 3) for i, mean in enumerate(centres[own])}
        sender = chance.randrange(20) * classes + chance.choice([own, chance.randrange(classes)])
        label = f"c{own}"
        events.append({"id": number, "features": features | {"from": f"s{sender}"}, "label": label})
    return events


MISTAKES = {
    "all fraud": (payments, lambda label: "fraud"),
    "none fraud": (payments, lambda label: "ok"),
    "all of a rare class": (tickets, lambda label: "c4"),
    "each the next class": (tickets, lambda label: f"c{(int(label[1]) + 1) % 5}"),
}


def with_burst(events, mistake):
    sent = [e | {"label": mistake(e["label"])} if START <= e["id"] < END else e for e in events]
    return sent, [answer(e) for e, wrong in zip(events, sent, strict=True) if e != wrong]


def run(events, corrections, delay, meanwhile):
    """The corrections come when the burst's last label has, and then it is judged."""
    records = list(labelled_late(events, delay)) if delay else events
    first, half, last = (
        next(i for i, record in enumerate(records) if record["id"] == number + delay)
        for number in (START, (START + END) // 2, END)
    )
    driver, middle = Driver().send(*records[:first]), len(corrections) // 2
    version = saved_model(driver.send(*records[first:half]).stream)
    driver.send(*records[half:last])
    if meanwhile == "a rollback into the burst":
        driver.command(Command.ROLLBACK, version)
    if meanwhile == "a pause":
        driver.command(Command.PAUSE)
    driver.send(*corrections[:middle]).restart().send(*corrections[middle:]).restart()
    if meanwhile == "a pause":
        driver.command(Command.RESUME)
    return driver.send(*records[last:])


def log_loss(driver, events):
    pairs = zip(driver.predictions[-JUDGED:], events[-JUDGED:], strict=True)
    return -np.mean([math.log(max(p["probabilities"].get(e["label"], 0), 1e-4)) for p, e in pairs])


def recall(driver, events):
    pairs = zip(driver.predictions[-JUDGED:], events[-JUDGED:], strict=True)
    return np.mean([p["prediction"] == "fraud" for p, e in pairs if e["label"] == "fraud"])


@settings(max_examples=16)
@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(list(MISTAKES)),
    delay=st.sampled_from([0, 300]),
    meanwhile=st.sampled_from(["nothing", "a pause", "a rollback into the burst"]),
    is_shuffled=st.booleans(),
)
@example(1, "all fraud", 300, "a pause", False)
@example(2, "none fraud", 0, "a rollback into the burst", True)
@example(3, "all of a rare class", 300, "a rollback into the burst", False)
@example(4, "each the next class", 0, "a pause", True)
def test_it_predicts_about_as_well_as_its_twin_and_better_than_uncorrected(
    seed, kind, delay, meanwhile, is_shuffled
):
    generate, mistake = MISTAKES[kind]
    events = generate(END + delay + JUDGED, seed)
    sent, corrections = with_burst(events, mistake)
    if is_shuffled:
        random.Random(seed).shuffle(corrections)
    twin, uncorrected, corrected = (
        log_loss(run(*labels, delay, meanwhile), events)
        for labels in ((events, []), (sent, []), (sent, corrections))
    )
    assert corrected < 1.2 * twin
    assert corrected < max(uncorrected, 1.03 * twin)


def test_most_of_the_fraud_is_caught_again():
    streams = [payments(END + JUDGED, seed) for seed in range(8)]
    twin = np.mean([recall(run(events, [], 0, "nothing"), events) for events in streams])
    corrected = np.mean(
        [recall(run(*with_burst(e, lambda _: "fraud"), 0, "nothing"), e) for e in streams]
    )
    assert corrected > twin - 0.1 > 0.5


EVENTS = payments(END + JUDGED)
WRONG, CORRECTIONS = with_burst(EVENTS, lambda _: "fraud")


def chances_after(driver):
    return driver.restart().send(*EVENTS[END:]).chances()[-JUDGED:]


@pytest.mark.parametrize("model", ["ensemble", "ecfmm"])
def test_labels_that_came_in_a_pause_have_no_effect_and_nor_do_their_corrections(model):
    paused = [
        Driver(model=[model]).send(*EVENTS[2500:START]).command(Command.PAUSE) for _ in range(2)
    ]
    paused[0].send(*WRONG[START:END]).restart().command(Command.RESUME).send(*CORRECTIONS)
    paused[1].send(*map(question, EVENTS[START:END])).command(Command.RESUME)
    later = (driver.send(*EVENTS[END : END + 200]).predictions[-200:] for driver in paused)
    ours, twins = ([(p["prediction"], p["probabilities"]) for p in made] for made in later)
    assert ours == twins


def test_corrections_in_a_pause_change_nothing_until_it_ends():
    paused, idle, direct = (Driver().send(*WRONG[:END]) for _ in range(3))
    paused.command(Command.PAUSE).send(*CORRECTIONS).restart(model=["ensemble", "fmm"])
    asked = [{"features": event["features"]} for event in EVENTS[END : END + 50]]
    idle.command(Command.PAUSE)
    assert paused.send(*asked).chances()[-50:] == idle.send(*asked).chances()[-50:]
    direct.command(Command.PAUSE).send(*asked).command(Command.RESUME).send(*CORRECTIONS)
    assert chances_after(paused.restart().command(Command.RESUME)) == chances_after(direct)


def test_wrong_corrections_that_are_put_right_within_a_pause_have_no_effect():
    mistakes = [fix | {"label": "fraud"} for fix in CORRECTIONS]
    driver = Driver().send(*EVENTS[:END]).command(Command.PAUSE).send(*mistakes, *CORRECTIONS)
    assert chances_after(driver.command(Command.RESUME)) == chances_after(
        Driver().send(*EVENTS[:END])
    )


def test_after_a_rollback_to_before_the_burst_its_corrections_have_no_effect():
    version = saved_model(Driver().send(*EVENTS[:START]).stream)
    rolled = [Driver().send(*WRONG[:END]).command(Command.ROLLBACK, version) for _ in range(2)]
    assert chances_after(rolled[0].send(*CORRECTIONS)) == chances_after(rolled[1])


def test_a_challenger_does_not_unlearn_what_came_before_it():
    models = {"model": ["new", "ensemble"], "models": {"new": {"kind": "ensemble"}}}
    events = payments(END + 2500, merchants=20)  # so few that they share no statistics
    sent, corrections = with_burst(events, lambda _: "fraud")
    ours, twins = (
        Driver().send(*sent[:END]).restart(**models).send(*sent[END:-500], *more, *sent[-500:])
        for more in (corrections, [])
    )
    assert sum(ours.chances()[-500:]) == pytest.approx(sum(twins.chances()[-500:]), rel=0.05)


def test_a_burst_that_is_a_large_part_of_the_recent_labels():
    events = payments(19_000, merchants=20)
    sent = [e | {"label": "fraud"} if 13_000 <= e["id"] < 17_000 else e for e in events]
    twin = Driver().send(*events)
    driver = Driver().send(*sent[:17_500], *map(answer, events[13_000:17_000]), *sent[17_500:])
    assert log_loss(driver, events) < 1.1 * log_loss(twin, events)
