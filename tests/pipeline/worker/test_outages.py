"""The worker recovers or exits, and never sits idle. These tests have a broker of their own."""

import os
import sys
import urllib.error
import urllib.request
from contextlib import ExitStack

import pytest

from harness.processes import free_port, local_kafka, running, wait_for
from tests.granulo.test_serve_on_kafka import Server
from tests.support.deployment import Deployment, Worker
from tests.support.processing import as_bytes, two_classes
from tests.support.tools import require

EVENTS = [as_bytes(event) for event in two_classes(40)]
LOG_REQUESTS = "-Dorg.slf4j.simpleLogger.log.kafka.request.logger=debug -XX:TieredStopAtLevel=1"
IMPATIENT = ["--set", "stall_seconds=10"]

# What is patched into a worker, and what it should then say.
HANGS = {
    "app.prepare_topics = lambda *_, **__: time.sleep(999)": "Kafka does not answer",
    "Recovery._build_highwaters = lambda *_: asyncio.sleep(999)": "could not join group",
    "Recovery._build_highwaters = lambda *_: asyncio.sleep(0)": "could not be read to its end",
    "PartitionManager.attend = lambda _: time.sleep(999)": "One step holds the worker up",
    "Consumer._drain_messages = lambda *_: asyncio.sleep(999)": "events can't be read",
    "ConsumerThread._bundle = lambda self, *_: self.thread_loop.stop()": "Kafka client failed",
}
SLOW_MODEL = (
    "run = Stream.run_models; "
    "Stream.run_models = lambda own: time.sleep(0.02 * own.join.progress.rows) or run(own)"
)
PATCHED_WORKER = """
import asyncio, time
from faust.tables.recovery import Recovery
from faust.transport.consumer import Consumer
from granulo.cli.main import main
from granulo.pipeline.stream import Stream
from granulo.pipeline.worker import app
from granulo.pipeline.worker.faust_internals import ConsumerThread
from granulo.pipeline.worker.manager import PartitionManager
{}
main()
"""


class OwnBroker(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.port = folder, free_port()
        (folder / "extra.properties").write_text("log.cleaner.backoff.ms=200\n")

    def start(self):
        environment = os.environ | {"JAVA_TOOL_OPTIONS": LOG_REQUESTS}
        self.address = self.enter_context(local_kafka(self.folder, self.port, env=environment))

    def creations(self, prefix):
        """The requests to create a topic with that prefix."""
        requests = (self.folder / "kafka.log").read_text().splitlines()
        return [line for line in requests if '"CREATE_TOPICS"' in line and prefix in line]


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    require("java", "mvn", because="these tests kill a broker of their own")
    with OwnBroker(tmp_path_factory.mktemp("own-kafka")) as broker:
        broker.start()
        yield broker


@pytest.fixture
def broker(own_broker):
    return own_broker.address


def beside(deployment, name):
    prefix = f"{deployment.prefix}-{name}"
    return Deployment(deployment.broker, prefix, deployment.folder, deployment.stack)


def complaint(worker):
    try:
        urllib.request.urlopen(f"http://127.0.0.1:{worker.port}/healthz").close()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    return None


def test_compacted_input_on_topics_made_in_advance(deployment, own_broker):
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "1"}
    deployment.create_topic(deployment.events, **compacted)
    for topic in (deployment.changelog, f"{deployment.prefix}-models-history"):
        deployment.create_topic(topic, **{"cleanup.policy": "compact"})
    for kind in ("predictions", "alerts", "dead-letters"):
        deployment.create_topic(f"{deployment.prefix}.{kind}")
    for key, events in {b"a": EVENTS[:20], b"b": EVENTS[20:39], b"c": EVENTS[39:]}.items():
        deployment.send(events, key=key)
    wait_for(lambda: len(deployment.records(deployment.events)) == 3, "compaction")
    creations = own_broker.creations(deployment.prefix)

    worker = deployment.worker()
    assert [p["offset"] for p in deployment.outputs("predictions", 3)] == [19, 38, 39]
    assert worker.total("granulo_expired_offsets_total") == 0
    assert own_broker.creations(deployment.prefix) == creations != []


def test_a_worker_that_hangs_or_dies_exits_with_the_cause_and_a_slow_one_goes_on(deployment):
    def patched(name, patch, events):
        own = beside(deployment, name)
        own.create_topic(own.events)
        own.send(events)
        command = [sys.executable, "-c", PATCHED_WORKER.format(patch), "worker", *own.flags]
        log = own.folder / f"{own.prefix}.log"
        process = own.stack.enter_context(running([*command, *IMPATIENT], log))
        return own, Worker(process, None, log)

    slow, slow_worker = patched("slow", SLOW_MODEL, EVENTS * 100)  # one fetch, which takes 80 s
    hanging = [patched(number, patch, EVENTS[:1])[1] for number, patch in enumerate(HANGS)]
    for worker, message in zip(hanging, HANGS.values(), strict=True):
        assert message in worker.failure()
    slow.outputs("predictions", 700)
    slow_worker.stop()
    assert len(slow.outputs("predictions")) < 4000
    slow.worker().ready()
    assert [p["offset"] for p in slow.outputs("predictions", 4000)] == list(range(4000))
    assert len(slow.records(f"{slow.prefix}.predictions")) == 4000


def test_without_kafka_a_worker_is_unhealthy_and_then_exits_unless_it_returns(
    deployment, own_broker
):
    patient, impatient = deployment.worker(), beside(deployment, "other").worker(*IMPATIENT)
    server, asked = Server(deployment), {"features": {"x": 1}}
    patient.ready()
    deployment.send(EVENTS[:20])
    patient.reaches("granulo_events_total", 20)
    impatient.ready()
    before = server.ready().caught_up(asked)

    own_broker.close()
    status, reason = wait_for(lambda: complaint(impatient), "/healthz to fail")
    assert status == 503
    assert "Check that Kafka is running" in reason
    assert "Check that Kafka is running" in impatient.failure()
    assert server.post(asked) == (200, before)  # `serve` goes on, and says how old its answer is
    assert int(server.headers["Granulo-Model-Age"]) >= 5

    own_broker.start()
    deployment.send(EVENTS[20:])
    assert [p["offset"] for p in deployment.outputs("predictions", 40)] == list(range(40))
    wait_for(lambda: patient.get("/healthz"), "/healthz to pass")
    assert server.caught_up(asked) != before
    assert server.total("disagreements_total") == 0
