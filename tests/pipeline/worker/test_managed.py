"""Rules of managed clusters that a local broker lacks, imitated at the client or by a proxy."""

import random
import ssl
import sys
import time
from base64 import urlsafe_b64decode
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from uuid import UUID

import pytest
from kafka import KafkaAdminClient
from kafka.errors import PolicyViolationError

from granulo.cli.settings import load_settings
from granulo.pipeline.kafka.security import Security
from granulo.pipeline.kafka.topics import Topic, is_same_topic, prepare_topics
from granulo.pipeline.worker.faust_internals import _advance_sequence
from harness.processes import running, wait_for
from tests.support.gateway import event_hubs
from tests.support.processing import as_bytes, two_classes

NONE, GZIP, ZSTD = 0, 1, 4


def confluent_cloud(configs):
    return (
        "min.cleanable.dirty.ratio" in configs
        or int(configs.get("segment.bytes", 2**30)) < 52_428_800
    )


def msk_express(configs):
    return any(name.startswith("segment.") for name in configs)


@pytest.mark.parametrize(
    ("refuses", "segment_bytes"), [(confluent_cloud, "52428800"), (msk_express, None)]
)
def test_the_changelog_is_made_as_the_cluster_allows(deployment, refuses, segment_bytes):
    create, made = KafkaAdminClient.create_topics, {}

    def policed(admin, topics):
        if any(refuses(options["configs"]) for options in topics.values()):
            raise PolicyViolationError
        made.update(topics)
        return create(admin, topics)

    flags = {
        "broker": deployment.broker,
        "prefix": deployment.prefix,
        "assignments": ["topics.replication=1"],
    }
    with mock.patch.object(KafkaAdminClient, "create_topics", policed):
        assert len(prepare_topics(load_settings(flags))) == 6
    assert made[deployment.changelog]["configs"].get("segment.bytes") == segment_bytes
    assert {options["replication_factor"] for options in made.values()} == {1}


def behind_event_hubs(deployment, codecs=(NONE, GZIP, ZSTD)):
    gateway = deployment.stack.enter_context(event_hubs(deployment.broker, codecs))
    deployment.flags[1] = gateway.address
    return gateway


def test_no_request_is_over_a_million_bytes_however_many_partitions_have_records(deployment):
    gateway, noise = behind_event_hubs(deployment, codecs=[NONE]), random.Random(0).randbytes
    own, lines = f"{deployment.prefix}.own", Path("large.jsonl")
    deployment.create_topic(own, partitions=12)
    deployment.create_topic(deployment.events, partitions=12)
    for partition in range(12):
        deployment.send([noise(200_000) for _ in range(2)], None, partition, topic=own)
    lines.write_bytes(as_bytes({"features": [1], "note": "x" * 103_000}) + b"\n")
    deployment.run("produce", lines, "--streams", 36)
    deployment.start("relay", own)
    deployment.worker()
    assert len(deployment.outputs("dead-letters", 24)) == 24
    assert len(deployment.outputs("predictions", 36)) == 36
    assert 500_000 < gateway.largest_request <= 1_000_000


@pytest.mark.parametrize("codecs", [(NONE, GZIP, ZSTD), (NONE, GZIP)], ids=["Kafka", "premium"])
def test_copies_and_outputs_are_compressed_as_far_as_the_cluster_allows(deployment, codecs):
    behind_event_hubs(deployment, codecs)
    deployment.create_topic(own := f"{deployment.prefix}.own")
    deployment.send(map(as_bytes, two_classes(2000)), topic=own)
    deployment.worker("--set", f"topics.sources={own}")
    deployment.outputs("predictions", 2000)
    sizes = deployment.stored_bytes()
    for topic in (deployment.events, f"{deployment.prefix}.predictions"):
        assert sizes[topic] < sum(len(record.value) for record in deployment.records(topic)) / 2


def test_no_client_of_a_worker_keeps_an_idle_connection(deployment):
    """With the 180 s cut to 1 s."""
    gateway, log = behind_event_hubs(deployment), Path("worker.log")
    deployment.create_topic(own := f"{deployment.prefix}.own")
    program = """
from granulo.cli.main import main
from granulo.pipeline.kafka.cluster import IDLE_OPTIONS as options
assert set(options.values()) == {180_000}
options.update(dict.fromkeys(options, 1000))
main()"""
    arguments = "worker", "--set", f"topics.sources={own}", *deployment.flags
    with running([sys.executable, "-c", program, *arguments], log):
        wait_for(lambda: "Copying" in log.read_text(), "the worker")
        for count in (1, 2):
            deployment.send([as_bytes(two_classes(1)[0])], topic=own)
            deployment.outputs("predictions", count)
            time.sleep(5 * (count == 1))
            assert gateway.longest_idle() < 3.5


@pytest.mark.parametrize("fields", [{}, {"topic_id": None}, {"topic_id": UUID(int=0)}])
def test_a_broker_may_lack_topic_ids_and_gain_them_later(fields):
    known, other = str(UUID(int=1)), str(UUID(int=2))
    assert Topic.described({"partitions": [{}], **fields}) == ("", 1)
    assert is_same_topic(str(fields.get("topic_id")), known)
    assert not is_same_topic(known, other)


def test_the_producers_sequence_wraps_as_the_broker_expects():
    manager = SimpleNamespace(_sequence_numbers={"partition": 2**31 - 2})
    _advance_sequence(manager, "partition", 5)
    assert vars(manager) == {"_sequence_numbers": {"partition": 3}}


def test_tls_verifies_but_is_no_stricter_than_java():
    strict = ssl.create_default_context()
    strict.verify_flags |= ssl.VERIFY_X509_STRICT  # as it comes in Python 3.13
    with mock.patch("ssl.create_default_context", return_value=strict):
        context = Security(tls=True).tls_context()
    assert (context.check_hostname, context.verify_flags & ssl.VERIFY_X509_STRICT) == (True, 0)


def test_msk_iam_takes_its_token_from_the_signer(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    options = Security(mechanism="AWS_MSK_IAM", aws_region="eu-west-1").client_options()
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    signed = urlsafe_b64decode(options["sasl_oauth_token_provider"].token() + "==")
    assert all(part in signed for part in (b"kafka.eu-west-1", b"X-Amz-Signature", b"made-up"))
