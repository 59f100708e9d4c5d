"""Seeded input, sent without a pause while the faults are injected."""

import asyncio
import random
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count, islice

import orjson
from aiokafka import AIOKafkaProducer

from granulo.pipeline.worker.outbox import as_batches

PARTITIONS = 6
STREAMS = 4  # on each partition
TURN_RECORDS = 3_000  # then other streams have theirs, so that some stored state lies untouched
CONCEPT_EVENTS = 7_000
LABEL_DELAY = 700  # in events, which spans several checkpoints
SEND_SECONDS = 0.25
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


def stream_values(chance: random.Random, lines: Sequence[object]) -> Iterator[bytes | None]:
    """Drifting events, with late labels, missing labels, outliers and bad records among them."""
    late: deque[tuple[int, bytes]] = deque()
    for number in count():
        side, luck = chance.randrange(3), chance.random()
        label = "abc"[(side + number // CONCEPT_EVENTS) % 3]
        x, y = chance.gauss(4 * side, 1), chance.gauss(0, 300 if luck < 0.002 else 1)
        event = {"features": {"x": round(x, 3), "y": round(y, 3), "line": chance.choice(lines)}}
        if luck < 0.2:
            late.append((number + LABEL_DELAY, orjson.dumps({"id": number, "label": label})))
            yield orjson.dumps(event | {"id": number})
        else:
            yield orjson.dumps(event if luck < 0.25 else event | {"label": label})
        if luck > 0.99:
            yield chance.choice(BAD_RECORDS)
        if late and late[0][0] <= number:
            yield late.popleft()[1]


def partition_entries(seed: int, partition: int, lines: Sequence[object] = "AB") -> Iterator[Entry]:
    """`lines` holds the values of the third feature."""
    chance = random.Random(f"{seed}/{partition}")
    streams = {b"s%d-%d" % (partition, n): stream_values(chance, lines) for n in range(STREAMS)}
    while True:
        for key in chance.choices(chance.sample(list(streams), 2), k=TURN_RECORDS):
            yield key, next(streams[key])


class Traffic(threading.Thread):
    def __init__(self, brokers: list[str], topic: str, seed: int, per_second: float) -> None:
        super().__init__(daemon=True)
        self.sent = [0] * PARTITIONS  # and acknowledged
        self._brokers, self._topic = brokers, topic
        self._entries = [partition_entries(seed, partition) for partition in range(PARTITIONS)]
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
            bootstrap_servers=self._brokers, enable_idempotence=True, max_batch_size=2**17
        )
        await producer.start()
        try:
            while self._total is None or sum(self.sent) < self._total:
                pause = asyncio.sleep(SEND_SECONDS if self._total is None else 0)
                await asyncio.gather(pause, *(self._send(producer, p) for p in range(PARTITIONS)))
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(producer.stop(), 5)

    async def _send(self, producer: AIOKafkaProducer, partition: int) -> None:
        for batch in as_batches(producer, islice(self._entries[partition], self._batch)):
            await (await producer.send_batch(batch, self._topic, partition=partition))
        self.sent[partition] += self._batch
