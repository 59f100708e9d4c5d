"""Making sure that a worker's consumer group is its deployment's own, before it joins."""

import time
import zlib
from collections.abc import Callable
from typing import Any

from kafka import KafkaAdminClient
from kafka.errors import (
    CoordinatorLoadInProgressError,
    CoordinatorNotAvailableError,
    GroupAuthorizationFailedError,
    NotCoordinatorError,
)

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import RIGHTS, ClusterSettings, admin_client

CLIENT_PREFIX = "granulo-"
LOOK_SECONDS, COORDINATOR_SECONDS = 0.25, 30


def client_id(settings: ClusterSettings, fingerprint: str = "") -> str:
    """Workers that read the same topics have the same one, up to their settings' fingerprint."""
    names, own = settings.topic_names, settings.topics
    topics = names.events, names.changelog, *sorted(own.sources), "", *sorted(own.labels)
    return f"{CLIENT_PREFIX}{zlib.crc32(' '.join(topics).encode()):08x}-{fingerprint}"


def fingerprints_in_group(settings: ClusterSettings) -> list[str]:
    with admin_client(settings) as admin:
        members = describe_group(admin, settings.worker_group)["members"]
    return [member["client_id"].removeprefix(client_id(settings)) for member in members]


def refuse_strangers(settings: ClusterSettings, patience: float) -> None:
    """One that has crashed stays a member for some seconds, so this waits that long."""
    deadline = time.monotonic() + patience
    with admin_client(settings) as admin:
        while problem := strangers(admin, settings):
            if time.monotonic() > deadline:
                raise PipelineError(problem)
            time.sleep(LOOK_SECONDS)


def describe_group(admin: KafkaAdminClient, group: str) -> Any:
    return ask_coordinator(lambda: admin.describe_groups([group])[group])


def ask_coordinator(question: Callable[[], Any]) -> Any:
    """A new cluster has none until it is asked, and a group's may be moving."""
    deadline = time.monotonic() + COORDINATOR_SECONDS
    while True:
        try:
            return question()
        except (CoordinatorNotAvailableError, CoordinatorLoadInProgressError, NotCoordinatorError):
            if time.monotonic() > deadline:
                raise
            time.sleep(LOOK_SECONDS)


def strangers(admin: KafkaAdminClient, settings: ClusterSettings) -> str | None:
    group, names = settings.worker_group, settings.topic_names
    try:
        members = describe_group(admin, group)["members"]
    except GroupAuthorizationFailedError:
        raise PipelineError(f"This user lacks the right Read on group {group}. {RIGHTS}") from None
    for member in members:
        metadata, client = member["member_metadata"], member["client_id"]
        topics = set(metadata["topics"]) if isinstance(metadata, dict) else set()  # in a rebalance
        has_other_topics = topics and topics != {names.events, names.changelog}
        is_ours = client.startswith(client_id(settings))
        if has_other_topics or (client.startswith(CLIENT_PREFIX) and not is_ours):
            reads = (
                f"reads {', '.join(sorted(topics))}" if has_other_topics else "has other sources"
            )
            return (
                f"Group {group}, of prefix {settings.prefix}, is in use by another deployment: its "
                f"member {client} on {member['client_host'].lstrip('/')} {reads}. Give this one "
                "its own --prefix, or stop those workers first."
            )
    return None
