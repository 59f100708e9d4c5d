"""Sending events with kafka-python, and checking that each arrived."""

from collections import deque
from collections.abc import Mapping
from typing import Any, Self

from kafka import KafkaProducer
from kafka.errors import KafkaError

from granulo.pipeline.kafka.partitioning import ByKey
from granulo.producers.source import SourceError

MOST_UNCONFIRMED = 20_000  # kafka-python's own buffer has no bound
DELIVERY_SECONDS = 30


class Publisher:
    """Leaving its context waits for every acknowledgement, and raises on a failure."""

    def __init__(self, client_options: Mapping[str, Any], topic: str, linger_ms: int = 5) -> None:
        self._topic = topic
        self._producer = KafkaProducer(
            **client_options,
            acks="all",
            enable_idempotence=True,
            partitioner=ByKey(),
            linger_ms=linger_ms,
            batch_size=256 * 1024,
            request_timeout_ms=25_000,  # Event Hubs asks for over 20 s
            delivery_timeout_ms=DELIVERY_SECONDS * 1000,
            max_block_ms=DELIVERY_SECONDS * 1000,
            metrics_enabled=False,
        )
        self._unconfirmed: deque[Any] = deque()
        self._failure: KafkaError | None = None
        self.sent = 0
        self.delivered = 0

    def __enter__(self) -> Self:
        return self

    def send(self, key: bytes | None, value: bytes, **more: Any) -> None:
        """`more` goes to kafka-python: a partition, a timestamp or headers."""
        self.sent += 1
        try:
            self._unconfirmed.append(self._producer.send(self._topic, value, key, **more))
        except KafkaError as error:
            self._failure = error
        self._confirm(leaving=MOST_UNCONFIRMED)
        if self._failure:
            self.flush()

    def __exit__(self, *_: object) -> None:
        try:
            self.flush()
        finally:
            self._producer.close(timeout=1)

    def flush(self) -> None:
        self._confirm(leaving=0)
        if self._failure:
            raise SourceError(
                f"Kafka took {self.delivered:,} of the {self.sent:,} events sent to {self._topic}, "
                f"and the rest were not delivered: {self._failure}"
            )

    def _confirm(self, leaving: int) -> None:
        waiting = self._unconfirmed
        while waiting and (len(waiting) > leaving or waiting[0].is_done):
            send = waiting.popleft()
            try:
                if not send.succeeded():  # which is much cheaper than `get`
                    send.get()
                self.delivered += 1
            except KafkaError as error:
                self._failure = self._failure or error
