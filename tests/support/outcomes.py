"""A factory's readings, with their outcomes told in each of the ways that there are."""

import random
from collections import defaultdict

from granulo.pipeline.inputs.records import Record
from tests.support.processing import as_bytes

START, MINUTE = 1_800_000_000, 60
BY_MACHINE = {"entity": "machine"}
WAIT = {"wait": "2h"}
# By the way in which outcomes come.
SETTINGS = {
    "ids": {"labels": WAIT},
    "default": {"labels": WAIT | {"default": "ok"}},
    "tickets": {"labels": WAIT | {"default": "ok", "horizon": "30m"}, "label_fields": BY_MACHINE},
    "unknown": {"labels": WAIT | {"unknown": ["stopped"]}},
    "blocks": {
        "labels": WAIT | {"default": "ok", "unknown": ["stopped"]},
        "decision": {"class": "fail", "threshold": 0.3, "blocks": True},
    },
    "accepted": {"labels": WAIT | {"accept_predictions": True}},
}


def reading(minute, machine="M1", heat=50.0, **parts):
    features = {"machine": machine, "heat": heat}
    return {"ts": START + MINUTE * minute, "features": features, **parts}


def ticket(minute, machine="M1", label="fail"):
    return {"entity": machine, "ts": START + MINUTE * minute, "label": label}


def factory(way, minutes=900, seed=0):
    """One reading a minute. Hot machines fail, and a few labels are late, wrong or repeated."""
    chance, due = random.Random(seed), defaultdict(list)
    for minute in range(minutes):
        machine, heat = f"M{chance.randrange(12)}", round(chance.gauss(50, 10), 1)
        label = "fail" if heat + chance.gauss(0, 4) > 62 else "ok"
        yield reading(minute, machine, heat, **{} if way == "tickets" else {"id": minute})
        sent = [label] * (label == "fail" or way in ("ids", "unknown") or minute % 4 == 0)
        if way in ("unknown", "blocks") and minute % 9 == 0:
            sent = ["stopped"]
        if way == "blocks" and minute > 300 and heat > 65:
            sent = []
        for name in sent + [chance.choice(["ok", "fail"])] * (chance.random() < 0.05):
            told = {"id": minute, "label": name}
            told = ticket(minute + 3, machine, name) if way == "tickets" else told
            due[minute + chance.randrange(150)].append(told)
        yield from due.pop(minute, [])


def live(records, offset=0):
    """As a worker gets them, with the timestamps of when they were sent."""
    now = START
    for at, record in enumerate(records, offset):
        now = record["ts"] if "features" in record and "ts" in record else now
        yield Record(at, b"s", as_bytes(record), 1000 * now)


def answers(predictions):
    """Leave out where each record lay."""
    places = "offset", "partition", "stream", "ts", "timestamp"
    return [{k: v for k, v in one.items() if k not in places} for one in predictions]
