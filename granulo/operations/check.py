"""Trying a worker's settings against the cluster, without changing anything."""

from collections.abc import Generator, Iterator

from kafka import KafkaAdminClient
from kafka.errors import GroupAuthorizationFailedError, KafkaError, TopicAuthorizationFailedError

from granulo.operations.check_records import Finding, check_records
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.registry import Registry
from granulo.pipeline.kafka.cluster import admin_client
from granulo.pipeline.kafka.group import describe_group, strangers
from granulo.pipeline.kafka.topics import Topic, check_compacted, config_of
from granulo.pipeline.storage.model_files import read_warm_starts
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.warm_starts import impossible_names

LEAST_SESSION_SECONDS = 6  # by a broker's default
LEAST_STATE_BYTES = 600_000  # a piece of a model, with its key. Unlike an output, it can't be cut


def check(settings: WorkerSettings) -> Iterator[Finding]:
    """It raises only if Kafka can't be reached, or the settings can't be used at all."""
    readers, can_decode = settings.readers(), True
    read_warm_starts(settings)
    with admin_client(settings) as admin:
        yield True, f"Kafka answers at {', '.join(settings.broker)}."
        readable = yield from _topics(admin, settings)
        yield from _groups(admin, settings)
    if settings.session_seconds < LEAST_SESSION_SECONDS:
        least = LEAST_SESSION_SECONDS
        yield True, f"session_seconds is under {least}, which a broker refuses by default."
    if settings.registry:
        try:
            (registry := Registry(settings.registry)).check()
            yield True, f"The schema registry answers at {registry.url}."
        except PipelineError as error:
            can_decode = False
            yield False, str(error)
    if can_decode:
        yield from check_records(settings, readers, readable)


def needed_rights(settings: WorkerSettings) -> dict[str, set[str]]:
    """List a worker's rights by topic, as Kafka names them. Read and Write each imply Describe."""
    names, own = settings.topic_names, (*settings.topics.sources, *settings.topics.labels)
    return {
        **{name: {"READ"} for name in own},
        names.events: {"READ", "WRITE"} if own else {"READ"},
        **{name: {"WRITE"} for name in (names.predictions, names.alerts, names.dead_letters)},
        names.changelog: {"READ", "WRITE", "DESCRIBE_CONFIGS"},
        **({names.history: {"WRITE"}} if settings.history.versions else {}),
    }


def _topics(
    admin: KafkaAdminClient, settings: WorkerSettings
) -> Generator[Finding, None, list[str]]:
    """Returns those that exist and can be read."""
    names, rights, readable, found = settings.topic_names, needed_rights(settings), [], {}
    for topic in admin.describe_topics(list(rights)):
        name, count = topic["name"], len(topic["partitions"])
        granted = topic.get("authorized_operations") or rights[name]  # some services don't say
        if topic["error_code"] == TopicAuthorizationFailedError.errno:
            yield _lacks(rights[name], f"topic {name}")
        elif not count:
            yield _missing_topic(admin, settings, name)
        elif missing := rights[name].difference(granted):
            yield _lacks(missing, f"topic {name}")
        else:
            found[name] = Topic.described(topic)
            readable += [name] * ("READ" in rights[name] and name != names.changelog)
            yield True, f"Topic {name} has {count} partition(s), and the rights are there."
    for name in sorted(found.keys() & {names.changelog, names.history}):
        most = config_of(admin, name, "max.message.bytes")
        if most and int(most) < LEAST_STATE_BYTES:
            yield False, f"Raise max.message.bytes of {name} to {LEAST_STATE_BYTES}."
    yield from ((False, problem) for problem in impossible_names(settings, found))
    if names.changelog in found:
        try:
            check_compacted(admin, names.changelog)
        except PipelineError as error:
            yield False, str(error)
        events = found.get(names.events, Topic("", settings.topics.partitions))
        if found[names.changelog].partitions > events.partitions:
            yield False, f"Topic {names.changelog} has more partitions than {names.events}."
    return readable


def _missing_topic(admin: KafkaAdminClient, settings: WorkerSettings, name: str) -> Finding:
    if name not in settings.topic_names:
        return False, f"There is no topic {name}. Check its name, and --broker."
    options = {
        "num_partitions": settings.topics.partitions,
        "replication_factor": settings.topics.replication or -1,
    }
    try:
        admin.create_topics({name: options}, validate_only=True)
    except TopicAuthorizationFailedError:
        return False, f"There is no topic {name}. Have it made, or grant Create on it."
    except KafkaError as error:
        advice = "Check topics.partitions and topics.replication."
        return False, f"Topic {name} can't be made ({type(error).__name__}). {advice}"
    return True, f"There is no topic {name} yet. The worker will make it."


def _groups(admin: KafkaAdminClient, settings: WorkerSettings) -> Iterator[Finding]:
    has_sources = settings.topics.sources or settings.topics.labels
    for group in (settings.worker_group, *([settings.source_group] if has_sources else [])):
        try:
            granted = describe_group(admin, group).get("authorized_operations") or ["READ"]
        except GroupAuthorizationFailedError:
            granted = []
        if "READ" not in granted:
            yield _lacks({"READ"}, f"group {group}")
        elif group == settings.worker_group and (problem := strangers(admin, settings)):
            yield False, problem
        else:
            yield True, f"Group {group} can be used."


def _lacks(operations: set[str], resource: str) -> Finding:
    listed = " and ".join(sorted(name.title().replace("_", "") for name in operations))
    return False, f"Grant this user {listed} on {resource}."
