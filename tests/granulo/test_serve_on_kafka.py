"""`granulo serve` as a replica of real workers."""

import time
from pathlib import Path

import orjson
from kafka import TopicPartition

from granulo.pipeline.storage.snapshots import saved_model
from harness import scraping
from harness.processes import free_port, wait_for
from harness.stand_ins import StandInRegistry
from tests.granulo.test_serve import Client, as_a_worker_would
from tests.support.formats import as_avro, avro_record
from tests.support.processing import Driver, answer, as_bytes, labelled_late, payments, question

EVENTS = payments(1500, merchants=10)
PROBE = {"features": EVENTS[0]["features"]}


class Server(Client):
    def __init__(self, deployment, *flags):
        self.port, self.deployment = free_port(), deployment
        self.process, self.log = deployment.start("serve", "--port", self.port, *flags)

    def ready(self):
        super().__init__(self.port)
        return self

    def total(self, name):
        return scraping.total(self.port, f"granulo_serve_{name}")

    def caught_up(self, event=PROBE, stream="s"):
        """Its answer, once it has had all the events, which must be in one partition."""
        end = len(self.deployment.records(self.deployment.events))

        def answered():
            status, made = self.post(event, f"/predict?stream={stream}")
            return status == 200 and int(self.headers["Granulo-Offset"]) >= end and made

        return wait_for(answered, "the server to catch up")

    def stop(self):
        self.process.terminate()
        assert self.process.wait(20) == 0
        assert "Traceback" not in self.log.read_text()


def published(deployment, offset):
    def found():
        return [one for one in deployment.outputs("predictions") if one["offset"] == offset]

    made = wait_for(found, "the worker's prediction")[0]
    return {name: made[name] for name in made.keys() - {"partition", "offset", "source"}}


def test_it_answers_as_the_worker_then_does_through_labels_commands_and_restarts(deployment):
    def send(events):
        deployment.send(map(as_bytes, events))

    def probe():
        made, offset = server.caught_up(), len(deployment.records(deployment.events))
        send([PROBE])
        assert made == published(deployment, offset)
        return made["probabilities"]

    Path("saved").write_bytes(saved_model(Driver().send(*EVENTS[1200:]).stream))
    flags = "--set=warm_start.s=saved", "--set=topics.partitions=1"
    server = Server(deployment, *flags)  # before there is any topic
    worker = deployment.worker(*flags).ready()
    assert server.ready().post(PROBE)[0] == 404
    send(labelled_late(EVENTS[:600], 20))
    seen = [probe()]
    loads, healthy = server.total("loads_total"), time.time()
    send(answer(event) | {"label": "fraud"} for event in EVENTS[500:600])  # corrections
    seen.append(probe())
    deployment.run("pause", "s")
    send(EVENTS[600:700])
    seen.append(probe())
    deployment.run("resume", "s")
    deployment.run("rollback", "s", "--to", healthy, "--yes")
    seen.append(probe())

    worker.stop()
    send(EVENTS[700:900])
    without_worker, offset = server.caught_up(), len(deployment.records(deployment.events))
    send([PROBE])
    worker = deployment.worker(*flags)
    assert without_worker == published(deployment, offset)
    deployment.run("reset", "s", "--remove", "--yes")
    wait_for(lambda: server.post(PROBE)[0] == 404, "the reset")
    send(EVENTS[900:910])
    seen.append(probe())
    assert len(set(map(str, seen))) >= 4
    assert (server.total("loads_total"), server.total("streams")) == (loads, 1)

    worker.stop()
    deployment.worker(*flags, "--set=decision.class=fraud", "--set=decision.threshold=1e-9")
    wait_for(lambda: server.post(PROBE)[1]["prediction"] == "fraud", "the new settings")
    probe()
    assert (server.total("disagreements_total"), server.total("lag_records")) == (0, 0)
    deployment.send([as_bytes(EVENTS[0])], key=b"t")
    assert server.caught_up(stream="t")["stream"] == "t"
    assert "?stream=NAME" in server.post(PROBE)[1]["error"]
    server.stop()


def test_it_catches_up_before_it_is_ready_and_waits_where_kafka_has_deleted_records(deployment):
    deployment.create_topic(deployment.events)
    deployment.send(map(as_bytes, EVENTS[:100]))
    deployment.worker().reaches("granulo_events_total", 100).stop()
    deployment.send(map(as_bytes, EVENTS[100:1000]))
    server = Server(deployment).ready()
    assert server.post(PROBE) == (200, as_a_worker_would(EVENTS[:1000], PROBE))
    assert server.headers["Granulo-Offset"] == "1000"
    server.stop()

    deployment.admin.delete_records({TopicPartition(deployment.events, 0): 500})
    server = Server(deployment).ready()
    assert server.post(PROBE) == (200, as_a_worker_would(EVENTS[:100], PROBE))
    wait_for(lambda: server.total("lag_records") == 900, "the lag")
    assert "Kafka does not have that offset" in server.log.read_text()
    deployment.worker()
    expected = as_a_worker_would([*EVENTS[:100], *EVENTS[500:1000]], PROBE)
    wait_for(lambda: server.post(PROBE) == (200, expected), "the worker's checkpoint")


def test_it_reads_copies_with_their_schemas_and_notices_one_that_it_is_denied(deployment):
    schema = avro_record(amount="double", merchant="string", age="int", label="string")
    source, asked = f"{deployment.prefix}.payments", question(EVENTS[0])["features"]

    def send(prefix, events):
        rows = (event["features"] | {"label": event["label"]} for event in events)
        deployment.send((prefix + as_avro(schema, row) for row in rows), topic=source)

    def answers_after(count):
        expected = as_a_worker_would(EVENTS[:count], PROBE, stream=deployment.prefix)
        wait_for(lambda: server.post(asked) == (200, expected), f"{count} events")

    with StandInRegistry() as registry, StandInRegistry() as its_own:
        text = orjson.dumps(schema).decode()
        known, _, denied = registry.add(text), its_own.add(text), registry.add(text)
        deployment.create_topic(source)
        flags = f"--set=topics.sources={source}", "--set=fields.label=label"
        deployment.worker(*flags, f"--set=registry.url={registry.url}").ready()
        server = Server(deployment, f"--set=registry.url={its_own.url}").ready()
        send(known, EVENTS[:300])
        answers_after(300)
        assert server.total("disagreements_total") == 0
        send(denied, EVENTS[300:400])
        answers_after(400)
        assert server.total("disagreements_total") > 0
        assert "other results" in server.log.read_text()
