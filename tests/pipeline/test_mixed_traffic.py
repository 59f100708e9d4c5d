"""Every kind of record and command at once, against an unbroken run."""

import random
from itertools import count, islice
from operator import itemgetter

import pytest

from granulo.pipeline.commands.messages import Command, pack, with_model
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.labels.join import OUTCOMES
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.storage.snapshots import saved_model
from tests.support.processing import Driver, as_bytes

KEYS = [b"s", b"s", b"s", b"t", b"u"]
FLAT = {"incumbent": "incumbent"}
SMALL = {"model": ["fmm"], "models": {"fmm": {"budget": 8}}, "budgets": {"categories": 3}}
SETTINGS = [
    {"budgets": {"waiting_events": 60, "categories": 3}},
    {"labels": {"wait": 80, "default": "a"}, "model": ["egnn", "ensemble"]},
    {"labels": {"wait": "90s"}, "budgets": {"waiting_bytes": 5000}, "fields": FLAT},
    {
        "labels": {"default": "new"},
        "budgets": {"waiting_events": 50, "waiting_bytes": 5000},
        "limits": {"classes": 5},
    },
    {**SMALL, "limits": {"partition_bytes": 520_000}, "labels": {"default": "a"}, "fields": FLAT},
    {"labels": {"wait": 80, "default": "a", "unknown": ["b"]}},
    {
        "labels": {"wait": "90s", "accept_predictions": True},
        "decision": {"class": "a", "blocks": True},
    },
]


def new_event(chance, number, is_flat):
    """Features and classes go on appearing."""
    side = chance.randrange(2 + number // 300)
    features = {"x": chance.gauss(side, 1), "shop": f"s{chance.randrange(50)}"}
    features |= {f"f{chance.randrange(1 + number // 200)}": chance.choice([1.5, [1, 2], "NA", "w"])}
    features |= {"card_id": chance.randrange(3000), "on": chance.choice([True, "False", None])}
    event = dict(chance.sample(list(features.items()), chance.choice([2, 5, 5, 5])))
    event = event if is_flat else {"features": event}
    event |= {"id": chance.choice([number] * 8 + [None, number // 2]), "ts": 1.8e9 + number}
    if number > 400 and chance.random() < 0.3:
        event["incumbent"] = {chance.choice("abz"): 0.7}
    return event, ["a", "true", "True", *"bcdefghijk"][side]


def stream_records(chance, is_flat):
    sent = []
    for number in count():
        event, label = new_event(chance, number, is_flat)
        sent.append(event)
        yield event | {"label": label} if chance.random() < 0.3 else event
        if (luck := chance.random()) < 0.7:  # early, late, repeated or a correction
            yield {"id": number + chance.randrange(-120, 15), "label": chance.choice([label, "a"])}
        elif luck < 0.75:
            yield chance.choice(sent[-50:]) | chance.choice([{}, {"label": label}])
        elif luck < 0.76:
            yield chance.choice([b"{", {"features": {"x": 1e99, "unseen": 1}, "label": "unseen"}])


def traffic(chance, whole):
    """A rollback needs an earlier version, so the unbroken run takes each turn's records."""
    streams = {key: stream_records(chance, bool(whole.settings.paths)) for key in sorted(set(KEYS))}
    versions, offset = [], 0
    for command in [Command.PAUSE, Command.RESUME, Command.ROLLBACK] * 3 + [Command.RESET]:
        sent = [(key, as_bytes(next(streams[key])), ()) for key in chance.choices(KEYS, k=300)]
        own = [(b"{}", command)]
        if command == Command.ROLLBACK:
            own = with_model(command, *chance.choice(versions))
        sent += [(b"t" if command == Command.RESET else b"s", v, kind.headers) for v, kind in own]
        records = [Record(at, key, v, at, h) for at, (key, v, h) in enumerate(sent, offset)]
        offset += len(records)
        versions.append((pack(saved_model(whole.apply(records).stream)), offset))
        yield from records


def preview(chance, driver):
    """Of events that have what the stream has not met."""
    events = [new_event(chance, 2000, is_flat=False)[0] for _ in range(chance.choice([1, 80]))]
    values = Decoder(driver.settings).of_own_form(events, Record(0, None, None))
    assert len(Previewer(driver.stream).predict([values])) == len(events)


def results(driver):
    topics = driver.predictions, driver.alerts, driver.dead_letters
    return *(sorted(topic, key=itemgetter("offset")) for topic in topics), driver.state()


@pytest.mark.parametrize("seed", range(2 * len(SETTINGS)))
def test_batches_checkpoints_restarts_and_previews_change_nothing(seed):
    chance, settings = random.Random(seed), SETTINGS[seed // 2]
    whole, broken = Driver(**settings), Driver(keeps_journal=seed % 2 == 1, **settings)
    remaining = iter(list(traffic(chance, whole)))
    while records := list(islice(remaining, chance.choice([1, 1, 3, 20, 250]))):
        broken.apply(records)
        if "s" in broken.processor.streams and chance.random() < 0.4:
            preview(chance, broken)
        chance.choice([broken.snapshot, broken.restart, bool, bool])()
    for ours, theirs in zip(results(broken.restart()), results(whole), strict=True):
        assert ours == theirs
    assert whole.outcomes.keys() >= set(OUTCOMES) - {"defaulted", "orphan", "unknown"}
    assert ("unknown" in whole.outcomes) == (settings in SETTINGS[-2:])
    assert (whole.stream.join.sampler.thinned > 0) == ("budgets" in settings)
