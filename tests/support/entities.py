"""Streams that have entities, and what their histories told of each event."""

import random

from tests.support.processing import Driver

START = 1_700_000_000


class HistoryDriver(Driver):
    """It also holds each new event's aggregates, by name, in `told`."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.told = []

    def apply(self, records):
        for batch in super().apply(records).outputs.batches:
            columns = [column for column in batch.names.columns if column.derived]
            for row in batch.result.derived[~batch.result.is_repeat].tolist():
                pairs = zip(columns, row, strict=True)
                self.told.append({own.name: value for own, value in pairs if own.aggregate})
        return self

    def values(self, name):
        return [own[name] for own in self.told]

    def after(self, *events):
        """Returns what is told of the last."""
        return self.send(*events).told[-1]

    @property
    def kept(self):
        return list(self.stream.schema.aggregates.values())

    @property
    def kept_by(self):
        return {own.by for own in self.kept}


def payment(number, card="a", label=None, ts=None, **features):
    event = {"id": number, "ts": START + number if ts is None else ts, "label": label}
    return event | {"features": {"card": card, "amount": 1} | features}


def card_payments(count, seed=0, cards=100, card="card", amount="amount"):
    """Each card has its usual amount, and a fraud is several times that. `age` is noise."""
    chance, events = random.Random(seed), []
    for number in range(count):
        own, is_fraud = chance.randrange(cards), chance.random() < 0.1
        size = 2 ** (own % 10) * chance.uniform(8, 12) * (4 if is_fraud else 1)
        features = {card: f"c{own}", amount: round(size, 2), "age": chance.randrange(18, 90)}
        label, time = "fraud" if is_fraud else "ok", START + 60 * number
        events.append({"id": f"{seed}-{number}", "ts": time, "features": features, "label": label})
    return events


def machine_readings(count, seed=0, machines=30):
    """Each machine has its own usual temperature. There are no labels."""
    chance, events = random.Random(seed), []
    for number in range(count):
        own = chance.randrange(machines)
        features = {"machine": f"m{own}", "temp": round(chance.gauss(40 + 2 * own, 0.5), 2)}
        events.append({"id": number, "ts": START + 10 * number, "features": features})
    return events
