"""A Kafka cluster on loopback whose brokers can be killed and brought back."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Self

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaError

from harness.processes import free_port, local_kafka, wait_for

ENVIRONMENT = {
    "KAFKA_CLUSTER_ID": "granulo-fault-harness0",
    "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # these JVMs live briefly
}
# Kafka notices a death and compacts sooner than by default, so that more faults fit in a run.
SHORT_TIMEOUTS = """
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.cleaner.backoff.ms=1000
log.cleaner.dedupe.buffer.size=16777216
"""


class Brokers:
    def __init__(self, folder: Path, count: int) -> None:
        self.nodes = range(count)
        self._ports = [free_port() for _ in self.nodes]
        self._folders = [folder / f"broker-{node}" for node in self.nodes]
        self._running = [ExitStack() for _ in self.nodes]
        self.addresses = [f"127.0.0.1:{port}" for port in self._ports]
        voters = ",".join(f"{node}@127.0.0.1:{self._ports[node] + 1}" for node in self.nodes)
        for node, own in enumerate(self._folders):
            own.mkdir()
            (own / "extra.properties").write_text(
                f"node.id={node}\ncontroller.quorum.voters={voters}\n"
                f"default.replication.factor={count}\noffsets.topic.replication.factor={count}\n"
                f"min.insync.replicas={count // 2 + 1}{SHORT_TIMEOUTS}"
            )

    def __enter__(self) -> Self:
        try:
            self.start(self.nodes)
        except BaseException:
            self.kill(self.nodes)
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill(self.nodes)

    def start(self, nodes: Iterable[int]) -> None:
        def start(node: int) -> None:
            broker = local_kafka(
                self._folders[node], self._ports[node], env=os.environ | ENVIRONMENT
            )
            self._running[node].enter_context(broker)

        with ThreadPoolExecutor() as pool:  # none listens until a majority is up
            list(pool.map(start, nodes))
        wait_for(self._is_whole, "every replica to be in step")

    def kill(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self._running[node].close()

    def admin(self) -> "closing[KafkaAdminClient]":
        return closing(KafkaAdminClient(bootstrap_servers=self.addresses))

    def configure(self, topic: str, settings: dict[str, str]) -> None:
        with self.admin() as admin:
            admin.alter_configs([ConfigResource("TOPIC", topic, settings)])

    def _is_whole(self) -> bool:
        try:
            with self.admin() as admin:
                brokers, topics = admin.describe_cluster()["brokers"], admin.describe_topics()
        except KafkaError:
            return False
        in_step = [len(p["isr_nodes"]) for topic in topics for p in topic["partitions"]]
        return all(count == len(self.nodes) for count in [len(brokers), *in_step])
