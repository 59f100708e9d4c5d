import asyncio
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer

from granulo.cli.settings import load_settings
from granulo.operations.tail import read_topic
from tests.support.tools import granulo, json_lines

pytestmark = pytest.mark.slow


def test_an_unreachable_broker_gets_a_plain_message():
    commands = ["worker"], ["produce", "synthetic:new-class"], ["tail"]
    with socket.socket() as held, ThreadPoolExecutor() as pool:  # each mostly waits
        held.bind(("127.0.0.1", 0))  # but not listening, so nothing else can answer
        address = f"127.0.0.1:{held.getsockname()[1]}"
        for result in pool.map(lambda c: granulo(*c, "--broker", address, fails=True), commands):
            (message,) = result.stderr.splitlines()
            assert message.startswith(f"Error: Kafka at {address} does not answer")


def test_tail_finds_the_dead_letters_of_a_stream_that_is_a_partition(deployment):
    deployment.create_topic(topic := f"{deployment.prefix}.dead-letters")
    deployment.send([letter := b'{"partition": 0}'], key=b"customer", topic=topic)
    flags = {"broker": deployment.broker, "assignments": ["stream_per=partition"]}
    found = read_topic(load_settings(flags), topic, "partition-0", "earliest", follow=False)
    assert list(found) == [letter]


def test_each_replay_gets_a_new_stream_which_tail_can_pick_out(deployment):
    first, second = (deployment.run("produce", "uci:iris").stdout.strip() for _ in range(2))
    assert first != second
    assert "Start a worker" in deployment.run("tail", fails=True).stderr

    deployment.worker()
    followed = deployment.outputs("predictions", 300) and deployment.run(
        "tail", "--stream", second, "--from", "earliest", "--limit", 150
    )
    assert [(p["stream"], p["id"]) for p in json_lines(followed.stdout)] == [
        (second, str(i)) for i in range(1, 151)
    ]


def test_produce_fails_and_counts_when_the_broker_refuses_some(deployment):
    deployment.create_topic(deployment.events, **{"max.message.bytes": "2000"})
    small, large = '{"features": [1]}\n', '{"features": [1], "id": "%s"}\n' % ("x" * 3000)
    Path("events.jsonl").write_text(small * 5 + large + small * 5)
    error = deployment.run("produce", "events.jsonl", "--rate", 20, fails=True).stderr
    delivered = int(re.search(r"Kafka took (\d+) of the \d+ events", error)[1])
    assert 5 <= delivered == len(deployment.records(deployment.events))


def test_produce_sends_the_good_rows_of_a_damaged_file_and_fails(deployment):
    Path("data.csv").write_text("x,label\n1,a\n2\n3,b\n")
    assert "Line 3 was rejected" in deployment.run("produce", "data.csv", fails=True).stderr
    assert len(deployment.records(deployment.events)) == 2


def test_a_topic_is_replayed_whatever_its_compression_and_headers(deployment):
    async def send(codec):  # kafka-python can't write a header with no value
        options = {"bootstrap_servers": deployment.broker, "compression_type": codec}
        async with AIOKafkaProducer(**options) as producer:
            await producer.send_and_wait(topic, value, codec.encode(), headers=[("trace", None)])

    topic, value = f"{deployment.prefix}.orders", b'{"features": [%s1]}' % (b"1, " * 100)
    deployment.create_topic(topic)
    for codec in (codecs := ("gzip", "lz4", "snappy", "zstd")):
        asyncio.run(send(codec))
    deployment.run("produce", f"kafka:{topic}", "--stream", "s")
    copies = {record.key.decode(): record.value for record in deployment.records(deployment.events)}
    assert copies == {f"s/{codec}": value for codec in codecs}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands in for a full disk")
def test_a_failure_amid_a_topic_ends_the_command(deployment):
    deployment.create_topic(deployment.events)
    deployment.send([b'{"features": [1], "id": "%s"}' % (b"x" * 900)] * 2000)
    source = f"kafka:{deployment.events}"
    result = deployment.run("backtest", source, "--predictions", "/dev/full", fails=True)
    assert "No space left" in result.stderr
