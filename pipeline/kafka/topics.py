"""The topics that Granulo needs on the cluster."""

import logging
import time
from typing import Any, NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
)

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import RIGHTS, ClusterSettings, Topics, admin_client

log = logging.getLogger(__name__)

COMPACT = {"cleanup.policy": "compact"}
# The open segment is never compacted, and recovery reads all of it. Confluent Cloud takes no less.
SMALL_SEGMENTS = {"segment.bytes": str(50 * 2**20)}
# Without this, a quiet topic may keep a forgotten entity in its old records for ever.
WEEKLY = {"max.compaction.lag.ms": str(7 * 86_400_000)}
NO_IDS = "", "None", "00000000-0000-0000-0000-000000000000"  # as format 1 stored them, too

SPREAD_SECONDS = 3  # until every broker knows a new topic, which looks like a lack of rights


class Topic(NamedTuple):
    id: str  # empty on a broker that has none
    partitions: int

    @classmethod
    def described(cls, topic: dict[str, Any]) -> "Topic":
        topic_id = str(topic.get("topic_id"))
        return cls("" if topic_id in NO_IDS else topic_id, len(topic["partitions"]))


def is_same_topic(one_id: str, other_id: str) -> bool:
    """As far as can be told: a broker may gain its ids in an upgrade."""
    return one_id == other_id or one_id in NO_IDS or other_id in NO_IDS


def find_topic(settings: ClusterSettings, name: str) -> Topic | None:
    with admin_client(settings) as admin:
        return describe(admin, name)


def workers_topic(settings: ClusterSettings, name: str) -> Topic:
    """Returns one that a worker makes."""
    if (topic := find_topic(settings, name)) is None:
        raise PipelineError(f"There is no topic {name} yet. Start a worker, or check --prefix.")
    return topic


def describe(admin: KafkaAdminClient, name: str) -> Topic | None:
    return describe_all(admin, name).get(name)


def describe_all(admin: KafkaAdminClient, *names: str) -> dict[str, Topic]:
    """Those that exist."""
    topics = admin.describe_topics(list(names))
    for topic in topics:
        if topic["error_code"] == TopicAuthorizationFailedError.errno:
            raise _no_right("Describe", topic["name"])
    return {topic["name"]: Topic.described(topic) for topic in topics if topic["partitions"]}


def source_topic(admin: KafkaAdminClient, name: str) -> Topic:
    if (topic := describe(admin, name)) is None:
        raise PipelineError(f"There is no topic {name}. Check its name, and --broker.")
    return topic


def prepare_events_topic(settings: ClusterSettings) -> Topic:
    """For a command that writes to it."""
    settings.check_events_writable("This command writes to the events topic")
    with admin_client(settings) as admin:
        return _ensure(admin, settings, settings.topic_names.events, settings.topics.partitions)


def prepare_topics(settings: ClusterSettings, has_history: bool = True) -> dict[str, Topic]:
    """Create the topics that are missing, and check that the changelog can be trusted."""
    names = settings.topic_names
    with admin_client(settings) as admin:
        for name in (*settings.topics.sources, *settings.topics.labels):
            source_topic(admin, name)
        events = _ensure(admin, settings, names.events, settings.topics.partitions)
        changelog = _ensure(admin, settings, names.changelog, events.partitions)
        check_compacted(admin, names.changelog)
        if changelog.partitions != events.partitions:
            changelog = _match_partitions(admin, names, changelog, events.partitions)
        outputs: tuple[str, ...] = (names.predictions, names.alerts, names.dead_letters)
        outputs += (names.history,) * has_history
        topics = {name: _ensure(admin, settings, name, events.partitions) for name in outputs}
    return topics | {names.events: events, names.changelog: changelog}


def config_of(admin: KafkaAdminClient, topic: str, name: str) -> str | None:
    """None if this user may not see it."""
    resource = ConfigResource("TOPIC", topic, {name: None})
    found = admin.describe_configs([resource], config_filter="all").get("topic", {}).get(topic, {})
    return found[name]["value"] if name in found else None


def check_compacted(admin: KafkaAdminClient, changelog: str) -> None:
    deadline = time.monotonic() + SPREAD_SECONDS
    while (policy := config_of(admin, changelog, "cleanup.policy")) is None:
        if time.monotonic() > deadline:
            raise _no_right("DescribeConfigs", changelog)
        time.sleep(0.2)
    if policy != "compact":
        raise PipelineError(
            f"Topic {changelog} has cleanup.policy={policy}, so Kafka would delete the models in "
            "it. Set cleanup.policy=compact on that topic."
        )


def _ensure(
    admin: KafkaAdminClient, settings: ClusterSettings, name: str, partitions: int
) -> Topic:
    options = {
        "num_partitions": partitions,
        "replication_factor": settings.topics.replication or -1,
    }
    has_models = name in (settings.topic_names.changelog, settings.topic_names.history)
    wishes = [SMALL_SEGMENTS | WEEKLY, WEEKLY, SMALL_SEGMENTS, {}]
    choices = [COMPACT | wish for wish in wishes] if has_models else [{}]
    while (topic := describe(admin, name)) is None:
        try:
            admin.create_topics({name: options | {"configs": choices[0]}})
            log.info("Created topic %s", name)
        except TopicAlreadyExistsError:
            pass  # another of our processes is starting too
        except TopicAuthorizationFailedError:
            raise _no_right("Create", name) from None
        except (InvalidConfigurationError, InvalidRequestError, PolicyViolationError):
            if len(choices := choices[1:]) == 0:  # some managed clusters fix the segments' size
                raise
            continue
        admin.wait_for_topics([name])
    return topic


def _match_partitions(
    admin: KafkaAdminClient, names: Topics, changelog: Topic, partitions: int
) -> Topic:
    if changelog.partitions > partitions:
        raise PipelineError(
            f"Topic {names.changelog} has {changelog.partitions} partitions, but {names.events} "
            f"has {partitions}. Give the events topic as many, or choose another --prefix."
        )
    try:
        admin.create_partitions({names.changelog: partitions})
    except TopicAuthorizationFailedError:
        raise PipelineError(
            f"Topic {names.changelog} needs the {partitions} partitions of {names.events}, and "
            "this user may not add them. Have them added."
        ) from None
    log.warning(
        "Grew %s to the %d partitions of %s. A key that now goes to another partition starts a "
        "new stream there; its old state is kept where it was.",
        *(names.changelog, partitions, names.events),
    )
    return changelog._replace(partitions=partitions)


def _no_right(operation: str, topic: str) -> PipelineError:
    return PipelineError(f"This user lacks the right {operation} on topic {topic}. {RIGHTS}")
