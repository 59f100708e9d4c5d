"""Whatever the broker takes as input gets an output that the broker takes."""

import asyncio
import base64
import random
import struct
from typing import NamedTuple

import orjson
import pytest
from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy as Builder

from harness.processes import wait_for
from tests.support.processing import as_bytes

PLAIN, GZIP, SNAPPY, LZ4, ZSTD = range(5)
LATEST = 2**63 - 1
ANY_TIME = {"message.timestamp.after.max.ms": str(LATEST)}
ROOMY = ANY_TIME | {"max.message.bytes": "5000000"}
STRICT = {
    "max.message.bytes": "5000",
    "cleanup.policy": "compact",  # so that a record needs a key
    "message.timestamp.before.max.ms": "60000",
    "message.timestamp.after.max.ms": "60000",
}
GOOD = as_bytes({"features": {"x": 1}, "label": "a"})
TRACE = "traceparent", b"00-ab-cd-01"


class NotText(str):
    def encode(self, *_):
        return b"\xff\xfe"


class Odd(NamedTuple):
    value: bytes | None = GOOD
    key: bytes | None = b"s"
    headers: tuple = ()
    timestamp: int | None = None
    codec: int = PLAIN


def send(deployment, topic, records):
    """Each as a batch of its own, past every check that a client would make."""

    async def run():
        await (client := AIOKafkaClient(bootstrap_servers=deployment.broker)).bootstrap()
        for record in records:
            builder = Builder(2, record.codec, 0, -1, -1, -1, 0)
            builder.append(0, record.timestamp, record.key, record.value, record.headers)
            batches = [(topic, [(0, bytes(builder.build()))])]
            answer = await client.send(1, ProduceRequest(None, -1, 30_000, batches))
            assert answer.topics[0][1][0][1] == 0, "the broker refused it"
        await client.close()

    asyncio.run(run())


def origin(name, key=b"", flags=2, offset=0):
    return "granulo-origin", struct.pack("<BqqH", flags, offset, 0, len(name)) + name + key


def odd_records(chance, count):
    """Each is due one prediction or one dead letter."""
    pick, noise = chance.choice, chance.randbytes

    def name():
        return "".join(chance.choices('\x01\x02\x03"\\é😀', k=998)).join("<>")

    names = [name() for _ in range(12)]

    def value():
        features = {long: pick(names) for long in names[:3]} | {"x": chance.gauss(0, 1) ** 9}
        wordy = as_bytes({"id": name(), "features": features, "label": pick(names)})
        padded = GOOD[:-1] + b', "pad": "%s"}' % noise(pick([10**4, 497_500])).hex().encode()
        bad = [None, b"", b"{", noise(700_000), noise(1_040_000), bytes(3_000_000)]
        return pick([GOOD, GOOD, wordy, wordy, wordy, padded, pick(bad), pick(bad)])

    def key():
        return pick([b"s"] * 6 + [None, b"", b"\xff\0/", names[0].encode(), noise(900_000)])

    def header():
        forged = f"t/0/{chance.random()}".encode()
        return pick(
            [
                [TRACE],
                [("baggage", noise(pick([16_000, 150_000, 1_200_000]))), TRACE],
                [("baggage", None), ("__value_schema_id", None), ("", None)],
                [("__value_schema_id", noise(pick([1, 5, 200_000])))],
                [("b3", b"")] * 20_000,
                [(NotText("name"), b"value")],
                [("x" * 100_000, b"")],
                [("granulo-command", pick([None, b"", b"explode", b"start", b"rollback"]))],
                [("granulo-origin", pick([None, b"", noise(40)]))],
                [origin(forged, noise(pick([0, 900_000])), flags=chance.randrange(0, 256, 2))],
                [origin(forged, flags=0, offset=pick([-5, LATEST]))],
                [origin(b"t" * 60_000 + forged)],
                [origin(forged.replace(b"/0/", b"/%s/" % (b"9" * 200)))],
            ]
        )

    for _ in range(count):
        headers = [one for _ in range(pick([0, 1, 1, 2])) for one in header()]
        timestamp = pick([None, None, -1, 0, 1, 2**62, LATEST])
        yield Odd(value(), key(), headers, timestamp, pick([PLAIN, PLAIN, SNAPPY, LZ4, ZSTD]))


def outputs(deployment, worker, count):
    """The predictions and the dead letters, as records, once there are that many."""

    def published():
        worker.get("/healthz")
        topics = (f"{deployment.prefix}.{kind}" for kind in ("predictions", "dead-letters"))
        found = list(map(deployment.records, topics))
        return sum(map(len, found)) >= count and found

    worker.ready()
    return wait_for(published, f"{count} outputs")


@pytest.mark.parametrize("limits", [{}, STRICT], ids=["usual topics", "strict topics"])
@pytest.mark.parametrize("is_source", [False, True], ids=["events", "source"])
def test_each_record_gets_a_prediction_or_a_dead_letter(deployment, is_source, limits):
    topic = f"{deployment.prefix}.own" if is_source else deployment.events
    deployment.create_topic(topic, **ROOMY)
    own = ["predictions", "alerts", "dead-letters", *["events"] * is_source]
    for kind in own:
        deployment.create_topic(f"{deployment.prefix}.{kind}", **limits)
    records = list(odd_records(random.Random(2 * is_source + len(limits)), 120))
    records += [Odd(key=bytes(900_000), headers=[origin(b"t/0/last", b"k")]), Odd(codec=GZIP)]
    send(deployment, topic, records)

    flags = ["--set", f"topics.sources={topic}"] * is_source
    worker = deployment.worker(*flags, "--set", "labels.wait=1h")
    predictions, letters = outputs(deployment, worker, len(records))
    worker.stop()
    about = [orjson.loads(record.value) for record in predictions + letters]
    offsets = sorted((fields["source"] if is_source else fields)["offset"] for fields in about)
    assert offsets == list(range(len(records)))
    assert min(len(predictions), len(letters)) > 20
    for letter in about[len(predictions) :]:
        value = records[letter["offset"]].value or b""
        kept = base64.b64decode(letter["value_base64"])
        assert (letter["size"], kept) == (len(value), value[: len(kept)])
        assert letter["truncated"] or kept == value
    deployment.run("streams")  # what it stored can be read


def test_labels_that_come_ages_after_their_events_can_be_stored(deployment):
    event, label = b'{"id": %d, "features": [1]}', b'{"id": %d, "label": "a"}'
    records = [Odd(event % number, timestamp=number - 1) for number in range(8)]
    records += [Odd(label % number, timestamp=LATEST) for number in range(8)]
    deployment.create_topic(deployment.events, **ANY_TIME)
    send(deployment, deployment.events, records)
    deployment.worker().reaches("granulo_late_labels_total", 8).stop()


def test_large_headers_cost_a_record_nothing_but_themselves(deployment):
    noise = random.Random(0).randbytes
    bad = Odd(noise(700_000), headers=[("baggage", noise(150_000)), TRACE])
    good = Odd(headers=[("baggage", bytes(1_200_000)), TRACE], codec=ZSTD)
    deployment.create_topic(deployment.events)
    send(deployment, deployment.events, [bad, good])
    (prediction,), (letter,) = outputs(deployment, deployment.worker(), 2)
    assert prediction.headers == letter.headers == [TRACE]
    assert base64.b64decode(orjson.loads(letter.value)["value_base64"]) == bad.value
    assert "truncated" not in orjson.loads(prediction.value)
