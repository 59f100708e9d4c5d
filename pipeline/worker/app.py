"""The Faust app: its agent, and its life from start to SIGTERM."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import faust
from aiokafka.errors import GroupAuthorizationFailedError, InvalidSessionTimeoutError, KafkaError
from faust.auth import OAuthCredentials
from faust.types.auth import CredentialsT

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.copies import MOST_VALUE_BYTES
from granulo.pipeline.formats.readers import Readers, fetch_schemas
from granulo.pipeline.garbage import Sweeper
from granulo.pipeline.kafka.cluster import RIGHTS
from granulo.pipeline.kafka.group import client_id, refuse_strangers
from granulo.pipeline.kafka.security import Security
from granulo.pipeline.kafka.tokens import AsyncTokens
from granulo.pipeline.kafka.topics import Topic, prepare_topics
from granulo.pipeline.warm_up import warm_up
from granulo.pipeline.worker.batches import compile_transport
from granulo.pipeline.worker.faust_internals import (
    BatchingApp,
    Fetch,
    consumer_thread,
    patch_clients,
)
from granulo.pipeline.worker.http import serve_metrics
from granulo.pipeline.worker.inbox import Inbox
from granulo.pipeline.worker.manager import PartitionManager
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.sources import Sources
from granulo.pipeline.worker.start_up import answering_probes, listen
from granulo.pipeline.worker.topic_watch import TopicWatch
from granulo.pipeline.worker.warm_starts import impossible_names
from granulo.pipeline.worker.watchdog import Watchdog

log = logging.getLogger(__name__)

ATTEND_SECONDS = 0.05
SUPERVISE_SECONDS = 0.2
STOP_SECONDS = 10
QUEUED_FETCHES = 4
FETCH_BYTES = 2**21  # of a partition, so that in a backlog each of its streams gets a long batch
SWITCH_SECONDS = 0.001  # the consumer's thread needs the interpreter several times for a fetch
CRASHED_MEMBER_SECONDS = 2
BLOCKED = "One step holds the worker up. If its models are that slow, raise stall_seconds"
NO_ANSWER = "Kafka does not answer. Check that it is running"


def run_worker(settings: WorkerSettings) -> None:
    """Serve until SIGTERM or SIGINT. Any failure ends the process; a restart loses nothing."""
    host, port = settings.metrics_host, settings.metrics_port
    listener = listen(host, port, "--metrics-port or --metrics-host") if port else None
    with Watchdog(settings.stall_seconds, {NO_ANSWER: None}) as watchdog:
        with answering_probes(listener):
            readers = settings.readers()
            watchdog.show({})
            refuse_strangers(settings, patience=settings.session_seconds + CRASHED_MEMBER_SECONDS)
            watchdog.show({NO_ANSWER: None})
            topics = prepare_topics(settings, has_history=settings.history.versions > 0)
            for problem in impossible_names(settings, topics):
                log.warning("%s", problem)
            watchdog.show({})
            warm_up(settings)  # compiling after joining would hold the group's partitions idle
            compile_transport()
        inputs = settings.topic_names.events, *settings.topics.sources, *settings.topics.labels
        patch_clients(inputs, kept_bytes=max(settings.limits.record_bytes, MOST_VALUE_BYTES))
        sys.setswitchinterval(SWITCH_SECONDS)
        with TopicWatch(settings, topics) as watch:
            asyncio.run(_serve(settings, topics, readers, watch, watchdog, listener))


async def _serve(
    settings: WorkerSettings,
    topics: Mapping[str, Topic],
    readers: Readers,
    watch: TopicWatch,
    watchdog: Watchdog,
    listener: socket.socket | None,
) -> None:
    app = _create_app(settings)
    manager = PartitionManager(app, settings, topics, readers)
    sources = Sources(settings, manager.metrics.expired_offsets.inc)
    manager.metrics.registry.register(sources)
    failures: list[Exception] = []
    stopping, sweeper = asyncio.Event(), Sweeper()

    async def or_stop(work: Awaitable[Any]) -> None:
        """Faust would log an error and carry on, without the work that failed."""
        try:
            await work
        except Exception as error:
            has_lost_thread = isinstance(error, RuntimeError) and consumer_thread(app).has_died
            is_clients = has_lost_thread or isinstance(error, KafkaError)
            failures.append(_client_failed(error) if is_clients else error)
            manager.abandon()
            stopping.set()

    def stop() -> None:
        manager.close()
        stopping.set()

    async def attend() -> None:
        while not stopping.is_set():
            await manager.attend()
            await asyncio.sleep(ATTEND_SECONDS)
        await manager.checkpoint()

    async def supervise() -> None:
        """Apart from `attend`, which may be waiting for a client that has failed."""
        attending = asyncio.create_task(or_stop(attend()))
        stack.callback(attending.cancel)
        while not (attending.done() or failures):
            _check_alive(app, settings)
            watch.check()
            sweeper.sweep()
            await sources.keep(is_ours=manager.owns(0))
            signs = manager.signs_of_life() or {NO_ANSWER: watch.answers}
            watchdog.show({BLOCKED: time.monotonic(), **signs, **sources.signs_of_life()})
            await asyncio.wait([attending], timeout=SUPERVISE_SECONDS)

    async def apply(fetch: Fetch) -> None:
        await fetch_schemas(readers, fetch.records, settings.stall_seconds / 2, fetch.partition)
        await manager.apply(fetch)

    inbox = Inbox(lambda fetch: or_stop(apply(fetch)), manager.set_full)

    @app.agent(app.topic(settings.topic_names.events, acks=False), name="classify")
    async def classify(fetches: faust.StreamT[Fetch]) -> None:
        async for fetch in fetches:
            inbox.put(fetch)

    async def on_revoked(*_: Any, **__: Any) -> None:
        await or_stop(manager.checkpoint())

    async def on_assigned(*_: Any, **__: Any) -> None:
        manager.release_unassigned()

    app.on_partitions_revoked.connect(on_revoked)
    app.on_partitions_assigned.connect(on_assigned)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)

    async with AsyncExitStack() as stack:
        if listener:
            await stack.enter_async_context(serve_metrics(manager, watchdog, listener))
        starting = asyncio.create_task(or_stop(app.start()))
        stack.push_async_callback(_stop, app, starting)
        await or_stop(supervise())
        await or_stop(sources.keep(is_ours=False))
        watchdog.show({str(failures[0]).rstrip(".") if failures else NO_ANSWER: None})
    gc.freeze()  # or the exit would spend seconds on freeing a fleet, one array at a time
    if failures:
        tokens = settings.security.tokens()
        raise (tokens and tokens.failure) or failures[0]
    log.info("Stopped, with everything stored")


def _check_alive(app: faust.App, settings: WorkerSettings) -> None:
    refusal = app.crash_reason or consumer_thread(app).group_error
    if isinstance(refusal, InvalidSessionTimeoutError):
        raise PipelineError(
            f"Kafka refuses a session of {settings.session_seconds:g} s. Set session_seconds "
            "within its group.min.session.timeout.ms, which is 6 s by default, and its maximum."
        )
    if isinstance(refusal, GroupAuthorizationFailedError):
        raise PipelineError(
            f"This user lacks the right Read on group {settings.worker_group}. {RIGHTS}"
        )
    if app.crashed:
        raise _client_failed(app.crash_reason)
    if consumer_thread(app).has_died:
        raise _client_failed(consumer_thread(app).crash_reason or "its thread has ended")


def _client_failed(cause: object) -> PipelineError:
    return PipelineError(
        f"The Kafka client failed: {cause!r}. Nothing is lost: check the cluster and this user's "
        "rights on it, and the worker resumes from its last checkpoint when it is started again."
    )


def _create_app(settings: WorkerSettings) -> faust.App:
    return BatchingApp(
        settings.worker_group,
        broker_client_id=client_id(settings, settings.fingerprint),
        broker=[f"kafka://{address}" for address in settings.broker],
        broker_credentials=_credentials(settings.security),
        store="memory://",
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        # Where a group starts is the manager's choice. This is for input that expired unread.
        consumer_auto_offset_reset="earliest",
        broker_session_timeout=settings.session_seconds,
        broker_heartbeat_interval=min(1.0, settings.session_seconds / 3),
        broker_request_timeout=max(60.0, settings.session_seconds),
        producer_request_timeout=60.0,
        consumer_max_fetch_size=FETCH_BYTES,
        stream_buffer_maxsize=QUEUED_FETCHES,
        stream_recovery_delay=0.0,
        stream_wait_empty=False,
    )


def _credentials(security: Security) -> CredentialsT | None:
    context = security.tls_context()
    if tokens := security.tokens():
        return OAuthCredentials(oauth_cb=AsyncTokens(tokens), ssl_context=context)
    if security.username is None:
        return faust.SSLCredentials(context) if context else None
    # Faust uses TLS with SASL only if the context is inside the credentials.
    return faust.SASLCredentials(
        username=security.username,
        password=security.secret("password"),
        mechanism=security.mechanism,
        ssl_context=context,
    )


async def _stop(app: faust.App, starting: asyncio.Task[None]) -> None:
    """Leave the group, so that another worker takes over at once."""
    with suppress(TimeoutError):
        await asyncio.wait_for(app.stop(), STOP_SECONDS)
    starting.cancel()
