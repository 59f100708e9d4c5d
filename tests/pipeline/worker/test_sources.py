"""A worker on a company's own topics."""

import time
from datetime import UTC, datetime

import orjson
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from kafka import TopicPartition

from harness.processes import local_registry, wait_for
from tests.support.formats import avro_record, message_class
from tests.support.processing import as_bytes, payments
from tests.support.tools import json_lines, require

START = 1_700_000_000
EVENTS = payments(6000)
AVRO = {"via": "string", "id": "long", "ts": {"type": "long", "logicalType": "timestamp-millis"}}
AVRO |= {"amount": "double", "merchant": "string", "label": "string"}
PROTO = """syntax = "proto3"; import "google/protobuf/timestamp.proto";
message Payment { string via = 1; int64 id = 2; google.protobuf.Timestamp ts = 3; double amount = 4;
  string merchant = 5; string label = 6; %s }"""
# The second version drops a field, whose value is often 0, and gains one that is often missing.
VERSIONS = (
    ({"retries": "int"}, "int32 retries = 7;"),
    ({"age": ["null", "int"]}, "optional int32 age = 8;"),
)


def settings(**given):
    return [f"--set={name.replace('__', '.')}={value}" for name, value in given.items()]


@pytest.fixture
def registry(tmp_path):
    require("java", "mvn", because="the schema registry needs them")
    with local_registry(tmp_path) as url:
        yield url


def serialisers(client, avro_fields, proto_field):
    avro = AvroSerializer(client, orjson.dumps(avro_record(**AVRO, **avro_fields)).decode())
    schema = {
        "title": "Payment",
        "type": "object",
        "properties": {name: {} for name in avro_fields},
    }
    checked = JSONSerializer(orjson.dumps(schema).decode(), client)
    payment = message_class(PROTO % proto_field, "Payment")
    protobuf = ProtobufSerializer(payment, client)
    return {
        "json": lambda row, _: orjson.dumps(row),
        "avro": avro,
        "jsonschema": lambda row, context: checked(row | {"ts": row["ts"].isoformat()}, context),
        "protobuf": lambda row, context: protobuf(payment(**row), context),
    }


def test_every_format_gives_the_predictions_of_plain_json(deployment, registry):
    client, producer = SchemaRegistryClient({"url": registry}), deployment.producer()
    versions = [serialisers(client, *version) for version in VERSIONS]
    topics = {name: f"{deployment.prefix}.{name}" for name in versions[0]}
    for name, topic in topics.items():
        deployment.create_topic(topic)
        for number, event in enumerate(EVENTS[:600]):
            amount, merchant, age = event["features"].values()
            row = {
                "via": name,
                "id": number,
                "ts": datetime.fromtimestamp(START + 999 * number, UTC),
            }
            row |= {"amount": amount, "merchant": merchant, "label": event["label"]}
            row |= {"retries": age % 2} if number < 300 else {"age": age if age % 3 else None}
            producer.send(
                topic,
                versions[number // 300][name](row, SerializationContext(topic, "value")),
                b"card",
            )
    producer.send(topics["avro"], b"\0\0\0\7\7unknown", b"card")
    producer.flush()

    flags = settings(
        topics__sources=",".join(topics.values()), registry__url=registry, fields__stream="via"
    )
    checked = deployment.run("check", *flags).stdout
    assert (
        checked.count("would learn from amount (number), merchant (category)")
        + checked.count("would learn from age")
        == 4
    )
    assert deployment.events not in deployment.admin.list_topics()
    deployment.worker(*flags)

    def plain(predictions, name):
        own = sorted((p for p in predictions if p["stream"] == name), key=lambda p: p["id"])
        return [(p["id"], p["probabilities"], p["reasons"], p["outlier_score"]) for p in own]

    published = deployment.outputs("predictions", 2400)
    expected = plain(published, "json")
    assert any(reasons for _, _, reasons, _ in expected)
    assert all(plain(published, name) == expected for name in topics)
    (letter,) = deployment.outputs("dead-letters", 1)
    assert (letter["source"]["offset"], "the registry has no" in letter["reason"]) == (600, True)
    replayed = deployment.run(
        "backtest", f"kafka:{topics['protobuf']}", "--predictions", "-", *flags
    )
    assert plain(json_lines(replayed.stdout), "protobuf") == expected


def test_a_backlog_joins_as_many_labels_as_live_traffic_did(deployment):
    orders, outcomes = f"{deployment.prefix}.orders", f"{deployment.prefix}.outcomes"
    deployment.create_topic(orders, partitions=12)
    deployment.create_topic(outcomes, partitions=3)
    flags = settings(
        topics__sources=orders,
        topics__labels=outcomes,
        fields__id="ref",
        label_fields__id="payment",
        label_fields__label="result",
    )
    flags += settings(fields__ignore="padding", budgets__waiting_events=3000)
    live, producer = deployment.worker(*flags), deployment.producer()
    wait_for(lambda: "Copying" in live.log, "the forwarder")
    for number, event in enumerate(EVENTS):
        # Padded, so that a fetch brings far more of the labels than of the events.
        order, trace = (
            {"ref": number, "padding": "x" * 6000, **event["features"]},
            [("traceparent", b"%d" % number)],
        )
        producer.send(orders, as_bytes(order), b"card-%d" % (number % 97), headers=trace)
        if number >= 500:
            label = {"payment": number - 500, "result": EVENTS[number - 500]["label"], "by": "desk"}
            producer.send(outcomes, as_bytes(label), b"%d" % number)
        if number % 500 == 0:
            producer.flush()
            live.reaches("granulo_events_total", number)
    producer.flush()
    live.reaches("granulo_labels_total", 5500).stop()

    for record in deployment.records(f"{deployment.prefix}.predictions"):
        prediction = orjson.loads(record.value)
        assert (record.key, record.headers) == (
            b"card-%d" % (prediction["id"] % 97),
            [("traceparent", b"%d" % prediction["id"])],
        )
        assert (prediction["stream"], prediction["source"]["topic"]) == (deployment.prefix, orders)

    deployment.flags[-1] += "-again"
    backlog = deployment.worker(*flags).reaches("granulo_labels_total", 5500)
    assert (backlog.total("granulo_events_total"), backlog.total("granulo_waiting_events")) == (
        6000,
        500,
    )
    summary = orjson.loads(deployment.run("backtest", f"kafka:{orders}", "--json", *flags).stdout)
    assert (summary["streams"], summary["late_labels"]["joined"]) == (1, 5500)


def test_the_relay_gets_past_odd_times_open_transactions_and_changes_to_its_topics(deployment):
    source = f"{deployment.prefix}.source"
    unchecked = {"message.timestamp.after.max.ms": str(2**62), "retention.ms": "-1"}
    deployment.create_topic(source, partitions=2, **unchecked)
    deployment.create_topic(deployment.events)
    producer, unfinished = deployment.producer(), deployment.producer(transactional_id=source)
    unfinished.init_transactions()
    unfinished.begin_transaction()
    unfinished.send(source, b"never", partition=0).get(30)
    for number, timestamp in enumerate((1000, 4_000_000_000_000)):
        producer.send(source, b"%d" % number, b"a", partition=1, timestamp_ms=timestamp).get(30)
    relay, log = deployment.start("relay", source, "--partitioner", "crc32")

    def arrives(value):
        copies = lambda: [r for r in deployment.records(deployment.events) if r.value == value]  # noqa: E731
        return wait_for(lambda: copies() or relay.poll(), f"the copy of {value}")[0]

    assert [arrives(value).timestamp for value in (b"0", b"1")] == pytest.approx(
        [1000 * time.time()] * 2, abs=1e5
    )
    unfinished.abort_transaction()
    deployment.admin.create_partitions({source: 3, deployment.events: 2})
    wait_for(lambda: log.read_text().count("Copying") > 1, "it to notice")
    time.sleep(1.5)  # the two topics may have been seen to grow one after the other
    deployment.send([b"grown"], key=b"a", partition=2, topic=source)
    assert arrives(b"grown").partition == 1

    deployment.admin.delete_topics([source])
    wait_for(lambda: source not in deployment.admin.list_topics(), "the deletion")
    deployment.create_topic(source, partitions=2)
    deployment.send([b"anew"], partition=1, topic=source)
    arrives(b"anew")
    time.sleep(2)
    relay.terminate()
    assert relay.wait(30) == 0
    copies = deployment.records(deployment.events)
    assert b"never" not in [copy.value for copy in copies]
    assert len({copy.headers[0] for copy in copies if copy.value == b"anew"}) == 1  # one origin


def test_a_late_start_skips_only_the_past_and_what_expires_unread_is_counted(deployment):
    source = f"{deployment.prefix}.source"
    deployment.create_topic(source)
    events, flags = list(map(as_bytes, EVENTS[:50])), settings(topics__sources=source)
    deployment.send(events[:10], topic=source)
    worker = deployment.worker(*flags, "--from", "latest")
    wait_for(lambda: "Copying" in worker.log, "the forwarder")
    deployment.send(events[10:20], topic=source)
    worker.reaches("granulo_events_total", 10).stop()

    deployment.send(events[20:], topic=source)
    deployment.admin.delete_records({TopicPartition(source, 0): 27})
    worker = deployment.worker(*flags, "--from", "latest").reaches("granulo_events_total", 23)
    assert worker.total("granulo_expired_offsets_total") == 7
