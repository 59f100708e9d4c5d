"""A user's own aggregates have the values that their settings describe."""

import math
import random
import re
from math import nan

import pytest
from pydantic import ValidationError

from granulo.pipeline.barrier import take
from granulo.pipeline.commands.messages import Command
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.settings import ProcessorSettings, explain
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.entities import START, HistoryDriver, card_payments, payment
from tests.support.processing import as_bytes

DAY = 86_400
FADES = {"": {}, "time": {"half_life": "90s"}, "events": {"half_life": 40}}
MEANS = FADES | {"last": {"last": 3}, "both": {"last": 3, "half_life": "90s"}}
TRENDS = MEANS | {"recent": {"last": 8, "recent": 2}}
TAKES = [
    ({"take": "count"}, FADES),
    ({"take": "count", "class": "fraud"}, FADES),
    ({"take": "sum", "of": "amount"}, FADES),
    ({"take": "mean", "of": "amount"}, MEANS),
    ({"take": "ratio", "of": "amount"}, TRENDS),
    ({"take": "difference", "of": "amount"}, TRENDS),
    ({"take": "rate", "class": "fraud"}, MEANS),
    ({"take": "since_last"}, {"": {}}),
]
WAYS = {
    "one feature": {"by": ["card"]},
    "two features": {"by": ["card", "payee"]},
    "the stream": {"by": []},
    "another role": {"by": ["payee"], "as": ["card"]},
    "the other way round": {"by": ["payee", "card"], "as": ["card", "payee"]},
}
COUNTS = {
    "events": {"by": "card", "take": "count"},
    "lately": {"by": "card", "take": "count", "half_life": "1h"},
    "gap": {"by": "card", "take": "since_last"},
    "usual": {"by": "card", "take": "ratio", "of": "amount", "last": 4},
    "frauds": {"by": "card", "take": "count", "class": "fraud"},
    "fine": {"by": "card", "take": "count", "class": "ok"},
}


def transfers(count):
    chance, time, events = random.Random(0), START, []
    for number in range(count):
        time += chance.choice([0, 1, 5, 30])
        own = {name: chance.choice("abcd") for name in ("card", "payee")}
        own["amount"] = chance.randrange(1, 100)
        features = {
            name: value for name, value in own.items() if chance.random() > 0.1 * bool(number)
        }
        label = chance.choice(["ok", "ok", "fraud", None]) if number else "ok"
        events.append({"id": number, "ts": time, "features": features, "label": label})
    return events


def expected(setting, events):
    """Work out the last event's value from all the events so far."""
    now, take, of = events[-1], setting["take"], setting.get("of")
    key = [now["features"].get(name) for name in setting["by"]]
    if None in key:
        return nan
    names = setting.get("as", setting["by"])
    before = [e for e in events[:-1] if [e["features"].get(name) for name in names] == key]
    so_far = before if "as" in setting else [*before, now]

    def faded(first, second, half_life):
        clock, length = ("ts", 90) if half_life == "90s" else ("id", half_life or math.inf)
        return 0.5 ** ((second[clock] - first[clock]) / length)

    def average(own, value_of, fading=setting):
        last, half_life = fading.get("last"), fading.get("half_life")
        weight, mean, previous = 0, 0, now
        for event in (event for event in own if value_of(event) is not None):
            weight = min((weight and weight * faded(previous, event, half_life)) + 1, last or 1e9)
            mean, previous = mean + (value_of(event) - mean) / weight, event
        return weight * faded(previous, now, half_life), mean if weight else nan

    def amount(event):
        return event["features"].get(of)

    def is_fraud(event):
        return event["label"] and event["label"] == "fraud"

    if take == "since_last":
        return now["ts"] - before[-1]["ts"] if before else nan
    if "class" in setting:
        weight, mean = average(before, is_fraud)
        labels = [is_fraud(event) for event in events[:-1] if event["label"]]
        frauds, share = weight and weight * mean, sum(labels) / max(len(labels), 1)
        return frauds if take == "count" else (frauds + 2 * share) / (weight + 2)
    if take in ("count", "sum"):
        values = ((amount(e) or 0 if of else 1, e) for e in so_far)
        return sum(value * faded(e, now, setting.get("half_life")) for value, e in values)
    if take == "mean":
        return average(so_far, amount)[1]
    value, usual = amount(now) or nan, average(before, amount)[1]
    if "recent" in setting and amount(now):
        value = average(so_far, amount, {"last": setting["recent"]})[1]
    return value / usual if take == "ratio" else value - usual


@pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
def test_every_take_agrees_with_a_plain_reference(way):
    aggregates = {
        f"{number} {take['take']} {name}": way | take | option
        for number, (take, options) in enumerate(TAKES)
        for name, option in options.items()
        if not ("as" in way and "recent" in option)
    }
    events = transfers(90)
    driver = HistoryDriver(aggregates=aggregates, entities=[]).send(*events)
    for name, setting in aggregates.items():
        wanted = [expected(setting, events[: end + 1]) for end in range(len(events))]
        assert driver.values(name) == pytest.approx(wanted, rel=1e-4, abs=1e-4, nan_ok=True), name


def test_a_score_is_the_mean_of_the_entitys_earlier_probabilities():
    score = {"by": "card", "take": "score", "class": "fraud", "last": 3}
    events = card_payments(300, cards=5)
    driver, means, wanted = HistoryDriver(aggregates={"s": score}).send(*events), {}, []
    for event, chance in zip(events, driver.chances(), strict=True):
        mean = means.get(card := event["features"]["card"], chance)
        wanted.append(mean)
        means[card] = mean + (chance - mean) / 3
    assert driver.values("s")[200:] == pytest.approx(wanted[200:], abs=2e-3)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"take": "sum"}, "aggregates.a: take = 'sum' needs of"),
        ({"take": "rate"}, "needs class"),
        ({"take": "count", "last": 3}, "take = 'count' has no use for last"),
        ({"take": "since_last", "half_life": "1h"}, "has no use for half_life"),
        ({"take": "median", "of": "x"}, "aggregates.a.take: Input should be 'count', 'sum'"),
        ({"take": "count", "half_life": "soon"}, "aggregates.a.half_life: give a number of events"),
        ({"take": "count", "half_life": 0}, "more than 0"),
        ({"take": "count", "by": "a,b,c,d"}, "aggregates.a.by: .* at most 3"),
        ({"take": "count", "by": "a,b", "as": "c"}, "as needs one feature for each in by"),
        ({"take": "sum", "by": "x", "of": "x"}, "'x' can't be both a category and a number"),
        ({"take": "count", "window": 3}, "aggregates.a.window: there is no such setting"),
    ],
)
def test_a_bad_setting_is_explained(setting, message):
    with pytest.raises(ValidationError) as refusal:
        ProcessorSettings(aggregates={"a": setting})
    assert re.search(message, explain(refusal.value))


def counting(**settings):
    """Both classes have had a label, on another card."""
    driver = HistoryDriver(aggregates=COUNTS, entities=[], **settings)
    return driver.send(payment(-2, "z", "ok"), payment(-1, "z", "fraud"))


@pytest.mark.parametrize("is_same_batch", [True, False])
def test_a_retry_is_told_what_it_was_the_first_time_and_is_no_burst(is_same_batch):
    aggregates = {name: {"by": "card", "take": name} for name in ("count", "since_last")}
    driver, events = HistoryDriver(aggregates=aggregates), [payment(0), payment(7), payment(7)]
    for batch in [events] if is_same_batch else [events[:2], events[2:]]:
        driver.send(*batch).restart()
    assert driver.told[1] == driver.told[2] == {"count": 2, "since_last": 7}


def test_an_event_that_is_sent_again_counts_once():
    first = payment(1, label="fraud")
    told = counting().after(first, first, first, payment(2))
    assert (told["events"], told["frauds"], told["gap"]) == (2, 1, 1)


def test_a_late_label_counts_when_it_comes_and_a_correction_takes_its_place():
    driver = counting()
    assert driver.after(payment(1), payment(2))["frauds"] == 0
    assert driver.after({"id": 1, "label": "fraud"}, payment(3))["frauds"] == 1
    told = driver.after({"id": 1, "label": "ok"}, payment(4))
    assert (told["frauds"], told["fine"], told["events"]) == (0, 1, 4)


FRAUD, FINE = ({"id": 1, "label": label} for label in ("fraud", "ok"))
PAUSE, RESUME, RESTART, WAIT = Command.PAUSE, Command.RESUME, "restart", "wait"
HOLDING = {"wait": 20, "default": "ok"}


def labels_of_card(driver):
    """By a preview, which gets no label of its own."""
    stream, event = driver.stream, pack(payment(10**6, ts=START + 1))
    take(stream, Decoder(stream.settings).of_packed([event]), 0, 1, is_preview=True)
    names = [column.name for column in stream.schema.columns if column.derived]
    told = dict(zip(names, stream.finish_batch()[-1].result.derived[-1].tolist(), strict=True))
    return told["frauds"], told["fine"]


def end_waits(driver):
    start = 100 + driver.stream.events
    return driver.send(*(payment(start + number, "z") for number in range(25)))


@pytest.mark.parametrize(
    ("steps", "at_once", "in_the_end"),
    [
        ([payment(1)], (0, 0), (0, 1)),
        ([payment(1), FRAUD], (1, 0), (1, 0)),
        ([payment(1, label="fraud")], (1, 0), (1, 0)),
        ([FRAUD, payment(1)], (1, 0), (1, 0)),
        ([payment(1), FRAUD, FRAUD, payment(1, label="fraud")], (1, 0), (1, 0)),
        ([payment(1), FRAUD, FINE], (0, 1), (0, 1)),
        ([payment(1), FRAUD, RESTART, FRAUD, RESTART], (1, 0), (1, 0)),
        ([payment(1), WAIT, FRAUD], (1, 0), (1, 0)),
        ([payment(1), FRAUD, WAIT, FINE], (0, 1), (0, 1)),
        ([payment(1), PAUSE, FRAUD, RESTART, RESUME], (0, 0), (1, 0)),
        ([payment(1), FRAUD, PAUSE, FINE, RESUME], (1, 0), (0, 1)),
        ([payment(1), FRAUD, WAIT, PAUSE, FINE, RESUME], (0, 1), (0, 1)),
        ([payment(1), FRAUD, PAUSE, WAIT, RESUME], (1, 0), (1, 0)),
    ],
)
def test_a_held_label_counts_at_once_and_only_once(steps, at_once, in_the_end):
    driver = counting(labels=HOLDING)
    actions = {RESTART: driver.restart, WAIT: lambda: end_waits(driver)}
    actions |= {own: lambda own=own: driver.command(own) for own in (PAUSE, RESUME)}
    for step in steps:
        driver.send(step) if isinstance(step, dict) else actions[step]()
    assert labels_of_card(driver) == at_once
    assert labels_of_card(end_waits(driver)) == in_the_end


@pytest.mark.parametrize("known", [0, 1, 3, 4])
def test_after_a_rollback_a_held_label_has_counted_once(known):
    steps = [payment(1), payment(2, "z"), FRAUD, payment(3, "z")]
    driver = counting(labels=HOLDING).send(payment(0, "z"), *steps[:known])
    version = saved_model(driver.stream)
    driver.send(payment(4, "z"), *steps[known:]).restart()
    assert labels_of_card(end_waits(driver.command(Command.ROLLBACK, version))) == (1, 0)


def test_records_timestamps_serve_where_events_have_no_time():
    event = as_bytes({"features": {"card": "a", "amount": 1}})
    records = [Record(n, b"s", event, 1000 * (START + 3600 * n)) for n in range(2)]
    told = HistoryDriver(aggregates=COUNTS).apply(records).told[-1]
    assert (told["gap"], told["lately"]) == (3600, 1.5)


@pytest.mark.parametrize("position", [0, 30])
@pytest.mark.parametrize(
    "time", [None, 0, START - DAY, START + 400 * DAY, 4_000_000_000, "never"], ids=str
)
def test_one_missing_late_or_wild_time_does_little_harm(time, position):
    events = [payment(n, "ab"[n % 2], ts=START + 60 * n) for n in range(60)]
    clean = HistoryDriver(aggregates=COUNTS).send(*events)
    events[position] |= {"ts": time}
    driver = HistoryDriver(aggregates=COUNTS).send(*events)
    assert driver.values("gap")[-20:] == [120] * 20
    assert driver.values("lately")[-2:] == pytest.approx(clean.values("lately")[-2:], rel=0.06)
    assert min(driver.values("gap")[2:]) >= 0


def test_a_real_leap_in_time_is_soon_believed():
    driver = counting().send(*map(payment, range(10)))
    told = driver.after(*(payment(10 + n, ts=START + 400 * DAY + n) for n in range(6)))
    assert told["gap"] == 1
    assert 1 < told["lately"] <= 6


@pytest.mark.parametrize("amount", [0, 1e-300, 1e29, -1e29, 1e30])
def test_an_extreme_value_is_forgotten_like_any_other(amount):
    driver = counting(limits={"magnitude": 1e30}).send(payment(0, amount=amount))
    assert driver.after(*map(payment, range(1, 300)))["usual"] == pytest.approx(1)
    assert not any(map(math.isinf, driver.values("usual")))
    assert not driver.dead_letters
