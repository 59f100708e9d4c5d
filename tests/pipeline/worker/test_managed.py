"""Rules of managed clusters that a local broker doesn't have, imitated at the client."""

import ssl
from base64 import urlsafe_b64decode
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
