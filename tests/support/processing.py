"""Driving the processor with events written as dicts."""

import random

import orjson

from granulo.pipeline.processor import Processor
from granulo.pipeline.records import Record
from granulo.pipeline.settings import ProcessorSettings


def as_bytes(event):
    return event if event is None or isinstance(event, bytes) else orjson.dumps(event)


class Driver:
    def __init__(self, **settings):
        self.settings = ProcessorSettings(**settings)
        self.processor = Processor(self.settings)
        self.stored = {}
        self.predictions, self.alerts, self.dead_letters = [], [], []

    def send(self, *events, key=b"s"):
        return self.send_keyed([(key, event) for event in events])

    def send_keyed(self, keyed_events):
        outputs = self.processor.process(
            Record(offset, key, as_bytes(event))
            for offset, (key, event) in enumerate(keyed_events, start=self.processor.offset)
        )
        for topic in ("predictions", "alerts", "dead_letters"):
            getattr(self, topic).extend(orjson.loads(value) for _, value in getattr(outputs, topic))
        return self

    @property
    def stream(self):
        return self.processor.streams["s"]

    @property
    def score(self):
        return next(iter(self.stream.models.scores().values()))

    def snapshot(self):
        changes = self.processor.take_changes()
        self.stored = {name: part for name, part in (self.stored | changes).items() if part}
        return self.stored

    def restart(self, **settings):
        parts = self.snapshot()
        self.settings = ProcessorSettings(**settings) if settings else self.settings
        self.processor = Processor(self.settings, offset=self.processor.offset)
        self.processor.restore(parts)
        return self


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
