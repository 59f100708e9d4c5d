"""Noticing that a topic was deleted, recreated or grown under a running worker.

aiokafka knows topics by name alone, so this asks through kafka-python, in a thread.
"""

import threading
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any, Self

from kafka import KafkaAdminClient
from kafka.errors import KafkaError, UnknownTopicOrPartitionError

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.kafka.topics import Topic, is_same_topic

LOOK_SECONDS = 2


class TopicWatch:
    def __init__(self, settings: ClusterSettings, topics: Mapping[str, Topic]) -> None:
        self.answers = 0
        self._options = settings.client_options()
        self._names = names = settings.topic_names
        self._topics = {name: topics[name] for name in (names.events, names.changelog)}
        self.problem: str | None = None
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, name="topic-watch", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()

    def check(self) -> None:
        if self.problem:
            raise PipelineError(self.problem)

    def _watch(self) -> None:
        while not self._done.wait(LOOK_SECONDS):
            # A cluster that is away is the watchdog's business.
            with suppress(KafkaError, OSError), closing(KafkaAdminClient(**self._options)) as admin:
                self._look(admin)

    def _look(self, admin: KafkaAdminClient) -> None:
        before: set[str] = set()
        while not self._done.is_set():
            changes = set(filter(None, map(self._change, admin.describe_topics([*self._topics]))))
            # Twice, since a broker that has just started may not know the topic yet.
            self.problem = self.problem or min(changes & before, default=None)
            before = changes
            self.answers += 1
            self._done.wait(LOOK_SECONDS)

    def _change(self, described: dict[str, Any]) -> str | None:
        name, partitions = described["name"], len(described["partitions"])
        known = self._topics[name]
        is_gone = described["error_code"] == UnknownTopicOrPartitionError.errno
        if is_gone or (partitions and not is_same_topic(Topic.described(described).id, known.id)):
            if name == self._names.events:
                return input_replaced(f"Topic {name} is not the one that the worker started on")
            return (
                f"Topic {name} was deleted, and the stored models with it. Start the worker "
                "again, and it will learn new ones from its group's offsets."
            )
        if partitions > known.partitions:
            return (
                f"Topic {name} has grown from {known.partitions} to {partitions} partitions. "
                "Start the worker again, and it will serve them all."
            )
        return None


def input_replaced(sign: str) -> str:
    return (
        f"{sign}: the topic was recreated, deleted or cut short, so stored offsets mean nothing "
        "in it. The stored models are kept. Go on under another --prefix; `granulo export` and "
        "the setting warm_start carry a model over."
    )
