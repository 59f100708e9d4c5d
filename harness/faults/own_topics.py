"""The same input as a company would have it: Avro keyed by card, and labels on another topic."""

import asyncio
import io
from collections import defaultdict
from itertools import count, islice
from typing import Any

import fastavro
import orjson
from aiokafka import AIOKafkaProducer

from granulo.pipeline.kafka.partitioning import HASHES
from harness.batching import Entry, as_batches
from harness.faults.labels import Labels
from harness.faults.traffic import PARTITIONS, Traffic
from harness.stand_ins import StandInRegistry

SOURCE_PARTITIONS = {"payments": 5, "outcomes": 3}
SCHEMA = {
    "type": "record",
    "name": "Payment",
    "fields": [
        {"name": "merchant", "type": "string"},
        {"name": "id", "type": ["null", "string"]},
        {"name": "ts", "type": "double"},
        {"name": "x", "type": "double"},
        {"name": "y", "type": "double"},
        {"name": "card", "type": "string"},
        {"name": "amount", "type": "double"},
        {"name": "line", "type": ["null", "string"]},
        {"name": "label", "type": ["null", "string"]},
        {"name": "incumbent", "type": ["null", {"type": "map", "values": "double"}]},
    ],
}
PARSED = fastavro.parse_schema(SCHEMA)


class OwnTopicsTraffic(Traffic):
    """`sent` counts the events bound for each partition, whose offsets include repeats."""

    def __init__(
        self,
        brokers: list[str],
        prefix: str,
        seed: int,
        per_second: float,
        labels: Labels,
        fleet: int,
    ) -> None:
        super().__init__(brokers, prefix, seed, per_second, labels, fleet)
        self.registry = StandInRegistry()
        self.topics = {f"{prefix}.{name}": size for name, size in SOURCE_PARTITIONS.items()}
        self._payments, self._outcomes = self.topics
        self._merchants: dict[bytes, str] = {}
        self.change_schema()

    @property
    def settings(self) -> tuple[str, ...]:
        return (
            f"topics.sources={self._payments}",
            f"topics.labels={self._outcomes}",
            f"registry.url={self.registry.url}",
            "fields.stream=merchant",
            "fields.incumbent=incumbent",
        )

    def change_schema(self) -> None:
        """To one that no worker has fetched."""
        self._prefix = self.registry.add(orjson.dumps(SCHEMA).decode())

    async def _send(self, producer: AIOKafkaProducer, partition: int, is_last: bool) -> None:
        """The last round comes late, with no label, so that its events follow all the rest."""
        await asyncio.sleep(2 if is_last else 0)
        by_place: defaultdict[tuple[str, int], list[Entry]] = defaultdict(list)
        events = 0
        for number, (stream, value) in enumerate(islice(self._entries[partition], self._batch)):
            topic, converted, is_event = self._converted(self._merchant(stream, partition), value)
            if is_event or not is_last:
                by_place[topic, number % self.topics[topic]].append(
                    (b"card-%d" % number, converted)
                )
                events += is_event
        for (topic, number), entries in by_place.items():
            for batch in as_batches(producer, entries):
                await (await producer.send_batch(batch, topic, partition=number))
        self.sent[partition] += events

    def _merchant(self, stream: bytes, partition: int) -> str:
        """A name that leads to that partition."""
        if stream not in self._merchants:
            names = (b"%s-%d" % (stream, number) for number in count())
            found = (name for name in names if HASHES["murmur2"](name) % PARTITIONS == partition)
            self._merchants[stream] = next(found).decode()
            self.streams[self._merchants[stream]] = partition
        return self._merchants[stream]

    def _converted(self, merchant: str, value: bytes | None) -> tuple[str, bytes | None, bool]:
        if not (value and value.startswith((b'{"id"', b'{"ts"'))):
            return self._payments, value and self._prefix + value, False
        fields: dict[str, Any] = orjson.loads(value) | {"merchant": merchant}
        fields["id"] = str(fields["id"]) if "id" in fields else None
        if "entity" in fields:
            fields["card"] = fields.pop("entity")
        if "features" not in fields:
            return self._outcomes, orjson.dumps(fields), False
        fastavro.schemaless_writer(avro := io.BytesIO(), PARSED, fields | fields["features"])
        return self._payments, self._prefix + avro.getvalue(), True
