"""Seeded input, which goes on while the faults are injected."""

import asyncio
import random
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, islice
from typing import Any

import orjson
from aiokafka import AIOKafkaProducer

from harness.batching import as_batches
from harness.faults.labels import WAIT_SECONDS, Labels

PARTITIONS = 6
STREAMS = 4  # on each partition
TURN_RECORDS = 3_000  # then other streams have theirs, so that some stored state lies untouched
CONCEPT_EVENTS = 7_000
OUTAGE_EVERY = 4_500  # events; then one feature is stuck for a while, and another missing
START, WILD_TIMES = 1_800_000_000, (0, 4e9)
BURST_EVERY, BURST = 2_000, 150  # events. In a burst the labels are wrong, or else the times
CARDS, STOLEN_SHARE, STOLEN_PAYMENTS = 300, 0.01, 8  # that share of the payments start a theft
SEND_SECONDS = 0.25
HEAD_START = 15_000  # records that are sent at once, so that waits are ending by the first fault
MOST_UNSTORED = 8_000  # records; a busy machine then makes a run slower, and no backlog endless
BAD_RECORDS = (
    None,
    b"{",
    b"[]",
    b"\xff",
    b'{"features": {"x": "ERR"}}',
    b'{"features": {"x": 1e99}}',
    b"[" * 2_000,
)

Entry = tuple[bytes, bytes | None]


def payments(chance: random.Random) -> Iterator[tuple[dict[str, object], bool]]:
    """Give each payment's features, and whether its card is stolen.

    Only a card's history tells: a thief pays in a burst, and several times the card's usual amount.
    """
    usual = [chance.lognormvariate(3, 1.5) for _ in range(CARDS)]
    thefts: list[int] = []  # the card of each payment that a thief has yet to make
    while True:
        is_stolen = bool(thefts) and chance.random() < 0.5
        card = thefts.pop() if is_stolen else chance.randrange(CARDS)
        if chance.random() < STOLEN_SHARE:
            thefts += [chance.randrange(CARDS)] * STOLEN_PAYMENTS
        amount = usual[card] * chance.lognormvariate(1.5 * is_stolen, 0.3)
        yield {"card": f"c{card}", "amount": round(amount, 2)}, is_stolen


def _note(chance: random.Random, side: int) -> str:
    """One word hints at the class. A few notes are too long to be read whole."""
    words = [f"w{chance.randrange(500)}" for _ in range(400 if chance.random() < 0.01 else 7)]
    return " ".join([f"hint{chance.choice((side, side, 0))}", *words])


def stream_values(
    chance: random.Random,
    lines: Sequence[object],
    wait: int = WAIT_SECONDS,
    has_notes: bool = False,
) -> Iterator[bytes | None]:
    """Drifting payments a second apart, with outliers, broken features, wild times and bad records.

    Labels come at once, late, after the wait or never, and some are repeated or corrected.
    Some events are sent again.
    """
    late: defaultdict[int, list[bytes]] = defaultdict(list)
    for number, (payment, is_stolen) in enumerate(payments(chance)):
        side, luck = chance.randrange(3), chance.random()
        label = "c" if is_stolen else "abc"[(side + number // CONCEPT_EVENTS) % 3]
        x, y = chance.gauss(4 * side, 1), chance.gauss(0, 300 if luck < 0.002 else 1)
        event: dict[str, Any] = {
            "id": None if luck > 0.8 else number,
            "ts": chance.choice(WILD_TIMES) if chance.random() < 0.002 else START + number,
            "features": {
                "x": round(x, 3),
                "y": round(y, 3),
                "line": chance.choice(lines),
                **payment,
            },
            "label": None if luck < 0.3 else label,
        }
        if has_notes:
            event["features"] |= {"note": _note(chance, side)}
        if number % OUTAGE_EVERY > 0.9 * OUTAGE_EVERY:
            event["features"] = {"x": round(x, 3), "y": 0.0, **payment}
        if number % BURST_EVERY >= BURST_EVERY - BURST and event["id"] is not None:
            if number // BURST_EVERY % 2:
                event["ts"] = WILD_TIMES[number // BURST_EVERY // 2 % 2]
            else:
                event["label"], due = "b", number - number % BURST_EVERY + BURST_EVERY + wait + 50
                late[due].append(orjson.dumps({"id": number, "label": label}))
        if number > wait and chance.random() < 0.5:
            event["incumbent"] = {"abc"[side]: round(chance.random(), 2)}
        yield (whole := orjson.dumps({k: value for k, value in event.items() if value is not None}))
        if number % 97 == 0:
            late[number + number % wait].append(whole)
        for sent, share in ((label, 0.7 if luck < 0.3 else 0), (chance.choice("abc"), 0.05)):
            if chance.random() < share:
                delay = chance.randrange(wait * 4 // 3)
                late[number + delay].append(orjson.dumps({"id": number, "label": sent}))
        if luck > 0.99:
            yield chance.choice(BAD_RECORDS)
        yield from late.pop(number, [])


def partition_entries(
    seed: int,
    partition: int,
    lines: Sequence[object] = "AB",
    labels: Labels | None = None,
    has_notes: bool = False,
    fleet: int = 0,
) -> Iterator[Entry]:
    """`lines` holds the values of the third feature. With `has_notes`, one stream has text.

    That many more streams make a `fleet`. They come between the others' records, each at its own
    pace, so that at any moment some are new, some are young and some have long been quiet.
    """
    chance = random.Random(f"{seed}/{partition}")
    streams = {
        b"s%d-%d" % (partition, n): stream_values(chance, lines, has_notes=has_notes and n == 0)
        for n in range(STREAMS + fleet)
    }
    if labels:
        streams = {key: labels.added_to(values, chance) for key, values in streams.items()}
    busy, others = list(streams)[:STREAMS], list(streams)[STREAMS:]
    paces = list(accumulate(1 / rank for rank in range(1, fleet + 1)))
    while True:
        for key in chance.choices(chance.sample(busy, 2), k=TURN_RECORDS):
            yield key, next(streams[key])
            if others:
                (other,) = chance.choices(others, cum_weights=paces)
                yield other, next(streams[other])


class Traffic(threading.Thread):
    def __init__(
        self,
        brokers: list[str],
        topic: str,
        seed: int,
        per_second: float,
        labels: Labels,
        fleet: int,
    ) -> None:
        super().__init__(daemon=True)
        self.sent = [0] * PARTITIONS  # and acknowledged
        self.stored: Callable[[], int] = lambda: sum(self.sent)  # how many of those
        self._brokers, self._topic = brokers, topic
        self._entries = [
            partition_entries(
                seed, p, labels=labels, has_notes=True, fleet=len(range(p, fleet, PARTITIONS))
            )
            for p in range(PARTITIONS)
        ]
        self.streams: dict[str, int] = {}  # that have been sent records, with their partitions
        self._batch = max(round(per_second * SEND_SECONDS / PARTITIONS), 1)
        self._total: int | None = None

    def finish(self, at_least: int = 0) -> None:
        """Send what is missing to that many records, at once."""
        self._total = at_least
        self.join(timeout=120)

    def run(self) -> None:
        asyncio.run(self._send_all())

    async def _send_all(self) -> None:
        producer = AIOKafkaProducer(
            bootstrap_servers=self._brokers,
            enable_idempotence=True,
            max_batch_size=2**17,
            metadata_max_age_ms=2000,  # leaders move often here
            request_timeout_ms=600_000,  # the input has to outlast any outage
        )
        await producer.start()
        try:
            while self._total is None or sum(self.sent) < self._total:
                is_paced = self._total is None and sum(self.sent) >= HEAD_START
                pause = asyncio.sleep(SEND_SECONDS * is_paced)
                is_ahead = is_paced and sum(self.sent) - self.stored() > MOST_UNSTORED
                partitions = range(0 if is_ahead else PARTITIONS)
                await asyncio.gather(pause, *(self._send(producer, p, False) for p in partitions))
            await asyncio.gather(*(self._send(producer, p, True) for p in range(PARTITIONS)))
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(producer.stop(), 5)

    async def _send(self, producer: AIOKafkaProducer, partition: int, is_last: bool) -> None:
        entries = list(islice(self._entries[partition], self._batch))
        self.streams |= {key.decode(): partition for key, _ in entries}
        for batch in as_batches(producer, entries):
            await (await producer.send_batch(batch, self._topic, partition=partition))
        self.sent[partition] += self._batch
