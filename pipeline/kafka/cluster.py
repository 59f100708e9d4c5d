"""Reaching the Kafka cluster, and the topics that Granulo needs on it."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any, NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import KafkaError, KafkaTimeoutError, TopicAlreadyExistsError
from pydantic import Field, PositiveInt, field_validator

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.handshake import check_handshake
from granulo.pipeline.kafka.security import Security
from granulo.pipeline.settings import Names, Section

log = logging.getLogger(__name__)

CONNECT_SECONDS = 6
CHANGELOG_CONFIG = {
    "cleanup.policy": "compact",
    # The open segment is never compacted, and recovery has to read all of it.
    "segment.bytes": str(32 * 2**20),
    "min.cleanable.dirty.ratio": "0.3",
}

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]


class TopicSettings(Section):
    events: TopicName | None = None
    predictions: TopicName | None = None
    alerts: TopicName | None = None
    dead_letters: TopicName | None = None
    changelog: TopicName | None = None
    partitions: PositiveInt = 4  # of a new events topic; the others follow it


class Topics(NamedTuple):
    events: str
    predictions: str
    alerts: str
    dead_letters: str
    changelog: str


class ClusterSettings(Section):
    broker: Names = Field(default=["localhost:9092"], min_length=1)
    prefix: TopicName = "granulo"
    topics: TopicSettings = TopicSettings()
    security: Security = Security()

    @field_validator("broker")
    @classmethod
    def _check_addresses(cls, addresses: list[str]) -> list[str]:
        for address in addresses:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
                raise ValueError("give each broker as HOST:PORT")
        return addresses

    @property
    def topic_names(self) -> Topics:
        chosen, prefix = self.topics, self.prefix
        names = Topics(
            chosen.events or f"{prefix}.events",
            chosen.predictions or f"{prefix}.predictions",
            chosen.alerts or f"{prefix}.alerts",
            chosen.dead_letters or f"{prefix}.dead-letters",
            chosen.changelog or f"{prefix}-models-changelog",
        )
        if names.count(names.events) > 1 or names.count(names.changelog) > 1:
            raise PipelineError("topics.events and topics.changelog each need a topic of their own")
        return names

    def client_options(self) -> dict[str, Any]:
        """For any of kafka-python's clients."""
        where = {"bootstrap_servers": self.broker, "bootstrap_timeout_ms": CONNECT_SECONDS * 1000}
        return where | self.security.client_options()


class Topic(NamedTuple):
    id: str
    partitions: int


@contextmanager
def plain_kafka_errors(settings: ClusterSettings) -> Iterator[None]:
    brokers = ", ".join(settings.broker)
    try:
        yield
    except KafkaTimeoutError as error:
        check_handshake(settings.broker[0], settings.security)
        raise PipelineError(
            f"Kafka at {brokers} does not answer. Check that it is running and whether it needs "
            "the security settings, or give its address with --broker HOST:PORT."
        ) from error
    except KafkaError as error:
        raise PipelineError(f"Kafka at {brokers} refused a request: {error}") from error


@contextmanager
def _admin(settings: ClusterSettings) -> Iterator[KafkaAdminClient]:
    check_handshake(settings.broker[0], settings.security)
    with (
        plain_kafka_errors(settings),
        closing(KafkaAdminClient(**settings.client_options())) as admin,
    ):
        yield admin


def find_topic(settings: ClusterSettings, name: str) -> Topic | None:
    with _admin(settings) as admin:
        return _describe(admin, name)


def prepare_events_topic(settings: ClusterSettings) -> Topic:
    with _admin(settings) as admin:
        return _ensure(admin, settings.topic_names.events, settings.topics.partitions)


def prepare_topics(settings: ClusterSettings) -> dict[str, Topic]:
    """Create the topics that are missing, and check that the changelog can be trusted."""
    names = settings.topic_names
    with _admin(settings) as admin:
        events = _ensure(admin, names.events, settings.topics.partitions)
        changelog = _ensure(admin, names.changelog, events.partitions, CHANGELOG_CONFIG)
        _check_compacted(admin, names.changelog)
        if changelog.partitions != events.partitions:
            changelog = _match_partitions(admin, names, changelog, events.partitions)
        outputs = (names.predictions, names.alerts, names.dead_letters)
        topics = {name: _ensure(admin, name, events.partitions) for name in outputs}
    return topics | {names.events: events, names.changelog: changelog}


def _describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    (topic,) = admin.describe_topics([name])
    return Topic(str(topic["topic_id"]), len(topic["partitions"])) if topic["partitions"] else None


def _ensure(
    admin: KafkaAdminClient, name: str, partitions: int, config: dict[str, str] | None = None
) -> Topic:
    while (topic := _describe(admin, name)) is None:
        try:
            admin.create_topics({name: {"num_partitions": partitions, "configs": config or {}}})
            log.info("Created topic %s", name)
        except TopicAlreadyExistsError:
            pass  # another of our processes is starting too
        admin.wait_for_topics([name])
    return topic


def _check_compacted(admin: KafkaAdminClient, changelog: str) -> None:
    resource = ConfigResource("TOPIC", changelog, {"cleanup.policy": None})
    configs = admin.describe_configs([resource], config_filter="all")
    policy = configs["topic"][changelog]["cleanup.policy"]["value"]
    if policy != "compact":
        raise PipelineError(
            f"Topic {changelog} has cleanup.policy={policy}, so Kafka would delete the models in "
            "it. Set cleanup.policy=compact on that topic."
        )


def _match_partitions(
    admin: KafkaAdminClient, names: Topics, changelog: Topic, partitions: int
) -> Topic:
    if changelog.partitions > partitions:
        raise PipelineError(
            f"Topic {names.changelog} has {changelog.partitions} partitions, but {names.events} "
            f"has {partitions}. Give the events topic as many, or choose another --prefix."
        )
    admin.create_partitions({names.changelog: partitions})
    log.warning(
        "Grew %s to the %d partitions of %s. A key that now goes to another partition starts a "
        "new stream there; its old state is kept where it was.",
        *(names.changelog, partitions, names.events),
    )
    return changelog._replace(partitions=partitions)
