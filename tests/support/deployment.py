"""Granulo under a prefix of its own on a real broker, driven as a user would drive it."""

import urllib.error
import urllib.request
from contextlib import closing, suppress

import orjson
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import NodeNotReadyError
from prometheus_client.parser import text_string_to_metric_families

from harness.processes import free_port, running, wait_for
from tests.support.tools import GRANULO, granulo

QUICK = ["--set", "checkpoint_seconds=0.3", "--set", "session_seconds=6"]


def http_get(url):
    """The body, or None while the server is down or not ready."""
    try:
        with urllib.request.urlopen(url, timeout=10) as response:
            return response.read().decode()
    except (urllib.error.URLError, ConnectionError):
        return None


class Worker:
    def __init__(self, process, port, log):
        self.process, self.port, self._log = process, port, log

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        assert self.process.poll() is None, self.log
        return http_get(f"http://127.0.0.1:{self.port}{path}")

    def ready(self):
        wait_for(lambda: self.get("/readyz"), "the worker to be ready")
        return self

    def samples(self, name):
        families = text_string_to_metric_families(self.get("/metrics") or "")
        return [sample for family in families for sample in family.samples if sample.name == name]

    def total(self, name):
        return sum(sample.value for sample in self.samples(name))

    def reaches(self, name, value):
        wait_for(lambda: self.total(name) >= value, f"{name} to reach {value}")
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log
        assert "Traceback" not in self.log

    def failure(self):
        """What it said, once it has stopped by itself."""
        assert self.process.wait(120) == 1, self.log
        assert "Traceback" not in self.log
        return self.log


class Deployment:
    def __init__(self, broker, prefix, folder, stack):
        self.broker, self.prefix, self.folder, self.stack = broker, prefix, folder, stack
        self.flags = ["--broker", broker, "--prefix", prefix]
        self.events, self.changelog = f"{prefix}.events", f"{prefix}-models-changelog"
        self.admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=broker)))

    def run(self, *arguments, **options):
        return granulo(*arguments, *self.flags, **options)

    def start(self, *arguments):
        log = self.folder / f"{arguments[0]}-{free_port()}.log"
        command = [*GRANULO, *map(str, arguments), *self.flags]
        return self.stack.enter_context(running(command, log)), log

    def worker(self, *arguments):
        port = free_port()
        process, log = self.start("worker", "--metrics-port", port, *QUICK, *arguments)
        return Worker(process, port, log)

    def create_topic(self, name, partitions=1, **configs):
        options = {"num_partitions": partitions, "configs": configs}
        self.admin.create_topics({name: options}, wait_for_metadata=True)

    def producer(self, **options):
        producer = KafkaProducer(bootstrap_servers=self.broker, **options)
        return self.stack.enter_context(closing(producer))

    def send(self, values, key=b"s", partition=None, topic=None, **options):
        producer = self.producer(**options)
        for sent in [
            producer.send(topic or self.events, v, key, partition=partition) for v in values
        ]:
            sent.get(30)

    def records(self, topic):
        """All that the topic holds now."""
        with closing(
            KafkaConsumer(bootstrap_servers=self.broker, max_poll_records=10**5)
        ) as consumer:
            (described,) = self.admin.describe_topics([topic])
            partitions = [TopicPartition(topic, p) for p in range(len(described["partitions"]))]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(tp) < end for tp, end in ends.items()):
                records += [record for batch in consumer.poll(200).values() for record in batch]
            return records

    def stored_bytes(self):
        """By topic, on the broker's disk."""
        (folder,) = self.admin.describe_log_dirs()[0]["log_dirs"]
        return {
            t["name"]: sum(p["partition_size"] for p in t["partitions"]) for t in folder["topics"]
        }

    def outputs(self, kind, count=0):
        """An output topic's distinct records, once it has `count`. A repeat must be identical."""

        def distinct():
            by_input = {}
            for record in self.records(f"{self.prefix}.{kind}"):
                fields = orjson.loads(record.value)
                key = (
                    fields["partition"],
                    fields["offset"],
                    *(fields.get(name, "") for name in ("type", "signal", "model")),
                )
                assert by_input.setdefault(key, fields) == fields
            return len(by_input) >= count and [[by_input[key] for key in sorted(by_input)]]

        def exists():
            with suppress(NodeNotReadyError):  # the client backs off after the broker was away
                return f"{self.prefix}.{kind}" in self.admin.list_topics()

        wait_for(exists, f"the {kind} topic")
        return wait_for(distinct, f"{count} {kind}")[0]


def as_in_backtest(predictions):
    """A backtest reads partition 0."""
    return [prediction | {"partition": 0} for prediction in predictions]
