"""Driving the processor with events written as dicts."""

import random
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import orjson

from granulo.pipeline.commands.messages import Command, pack, with_model
from granulo.pipeline.inputs.records import Record, Records
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.forgotten import Entity
from granulo.pipeline.storage.model_files import read_warm_starts
from harness.contents import contents


def as_bytes(event):
    return orjson.dumps(event) if isinstance(event, dict | list) else event


def forgetting(feature, value, offset):
    entity = Entity.of(feature, value, ProcessorSettings().limits.text_length)
    return Record(offset, entity.key, msgspec.json.encode(entity), 0, Command.FORGET.headers)


class Score(NamedTuple):
    scored: int  # with the unanswered, so that it counts the labels
    correct: int

    @property
    def accuracy(self):
        return self.correct / self.scored


class Driver:
    def __init__(self, keeps_journal=False, **settings):
        self.settings = ProcessorSettings(**settings)
        self.create = partial(Processor, keeps_journal=keeps_journal)
        self.processor = self.create(self.settings)
        self.stored = {}
        self.predictions, self.alerts, self.dead_letters = [], [], []

    def send(self, *events, key=b"s"):
        return self.send_keyed([(key, event) for event in events])

    def send_keyed(self, keyed_events):
        return self.apply(
            Record(offset, key, as_bytes(event))
            for offset, (key, event) in enumerate(keyed_events, start=self.processor.offset)
        )

    def apply(self, records):
        outputs = self.outputs = self.processor.process(Records.of(records))
        for topic in ("predictions", "alerts", "dead_letters"):
            getattr(self, topic).extend(orjson.loads(one.value) for one in getattr(outputs, topic))
        return self

    def reset(self, key=b"s"):
        return self.command(Command.RESET, key=key)

    def forget(self, feature, value):
        return self.apply([forgetting(feature, value, self.processor.offset)])

    def command(self, command, model=None, key=b"s"):
        sent = [(b"{}", command)] if model is None else with_model(command, pack(model))
        return self.apply(
            Record(offset, key, value, 0, kind.headers)
            for offset, (value, kind) in enumerate(sent, start=self.processor.offset)
        )

    @property
    def stream(self):
        return self.processor.streams["s"]

    @property
    def scores(self):
        totals = self.stream.models.scores.totals.tolist()
        return {n: Score(*t) for n, t in zip(self.stream.models.predictors, totals, strict=True)}

    @property
    def score(self):
        return self.scores[self.stream.models.published.name]

    def recent(self, row=0):
        return self.stream.models.scores.recent_confusion(row, list(self.stream.classes))

    @property
    def columns(self):
        columns = self.stream.schema.active_columns().values()
        return [
            (c.feature, name) for c in columns if not c.derived for name in c.categories or [None]
        ]

    @property
    def derived(self):
        return [column.name for column in self.stream.schema.columns if column.derived]

    @property
    def unreadable(self):
        return +self.stream.questions.unreadable

    @property
    def waiting(self):
        return self.stream.waiting

    @property
    def early(self):
        return int(self.stream.join.store.counts.early)

    @property
    def outcomes(self):
        return {outcome: n for outcome, n in self.stream.outcomes.items() if n}

    @property
    def problems(self):
        return [(a["problem"], a["event"]) for a in self.alerts if a["type"] == "data_quality"]

    def chances(self, label="fraud"):
        return [(p["probabilities"] or {}).get(label, 0) for p in self.predictions]

    def state(self):
        return {name: contents(stream) for name, stream in self.processor.streams.items()}

    def snapshot(self):
        changes = self.processor.take_changes()
        self.stored = {name: part for name, part in (self.stored | changes).items() if part}
        return self.stored

    def starting_from(self, file, name="s"):
        """Start the stream of that name from a saved file."""
        Path("start.granulo").write_bytes(file)
        warm = self.settings.model_copy(update={"warm_start": {name: Path("start.granulo")}})
        self.create = partial(self.create, saved=read_warm_starts(warm))
        self.processor = self.create(self.settings)
        return self

    def restart(self, **settings):
        parts = self.snapshot()
        self.settings = ProcessorSettings(**settings) if settings else self.settings
        self.processor = self.create(self.settings, offset=self.processor.offset)
        self.processor.restore(parts, is_lazy=True)
        return self


def positives_late(events, delays, positive="fraud"):
    """Only one class gets its labels. `delays` gives each one's, in events."""
    due = defaultdict(list)
    for number, event in enumerate(events):
        yield {name: value for name, value in event.items() if name != "label"}
        if event["label"] == positive:
            due[number + delays()].append(answer(event))
        yield from due.pop(number, [])


def question(event):
    return {"id": event["id"], "features": event["features"]}


def answer(event):
    return {"id": event["id"], "label": event["label"]}


def labelled_late(events, delay):
    for number, event in enumerate(events):
        yield {name: value for name, value in event.items() if name != "label"}
        if number >= delay:
            yield answer(events[number - delay])
    yield from map(answer, events[max(len(events) - delay, 0) :])


def payments(count, seed=0, merchants=300):
    """About 6% are fraud: mostly large ones, or at one merchant in twenty. `age` is noise."""
    chance = random.Random(seed)
    events = []
    for number in range(count):
        amount, merchant = round(chance.lognormvariate(3, 1), 2), chance.randrange(merchants)
        risk = 0.8 if amount > 150 or merchant % 20 == 0 else 0.005
        features = {"amount": amount, "merchant": f"m{merchant}", "age": chance.randrange(18, 90)}
        label = "fraud" if chance.random() < risk else "ok"
        events.append({"id": number, "features": features, "label": label})
    return events


def two_classes(count, seed=0, names=("a", "b")):
    chance = random.Random(seed)
    return [
        {
            "id": str(number),
            "features": {"x": chance.gauss(6 * side, 1), "y": chance.gauss(0, 1)},
            "label": names[side],
        }
        for number in range(count)
        for side in [chance.randrange(2)]
    ]
