"""The Faust app: its agent, and its life from start to SIGTERM."""

import asyncio
import logging
import signal
import time
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import faust
from aiokafka.errors import KafkaError
from faust.types.auth import CredentialsT

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.cluster import Topic, prepare_topics
from granulo.pipeline.kafka.security import Security
from granulo.pipeline.records import DEAD_LETTER_VALUE_BYTES
from granulo.pipeline.warm_up import warm_up
from granulo.pipeline.worker.faust_internals import (
    BatchingApp,
    Fetch,
    consumer_thread,
    tune_fetches,
)
from granulo.pipeline.worker.http import serve_metrics
from granulo.pipeline.worker.manager import PartitionManager
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.topic_watch import TopicWatch
from granulo.pipeline.worker.watchdog import Watchdog

log = logging.getLogger(__name__)

ATTEND_SECONDS = 0.05
SUPERVISE_SECONDS = 0.2
STOP_SECONDS = 10
QUEUED_FETCHES = 4
PRODUCER_BATCH_BYTES = 512 * 1024  # well within a default broker's 1 MB
BLOCKED = "One step holds the worker up. If its models are that slow, raise stall_seconds"
NO_ANSWER = "Kafka does not answer. Check that it is running"


def run_worker(settings: WorkerSettings) -> None:
    """Serve until SIGTERM or SIGINT. Any failure ends the process; a restart loses nothing."""
    with Watchdog(settings.stall_seconds, {NO_ANSWER: None}) as watchdog:
        topics = prepare_topics(settings)
        watchdog.show({})
        warm_up(settings)  # compiling after joining would hold the group's partitions idle
        kept_bytes = max(settings.limits.record_bytes, DEAD_LETTER_VALUE_BYTES)
        tune_fetches(settings.topic_names.events, kept_bytes)
        with TopicWatch(settings, topics) as watch:
            asyncio.run(_serve(settings, topics, watch, watchdog))


async def _serve(
    settings: WorkerSettings, topics: Mapping[str, Topic], watch: TopicWatch, watchdog: Watchdog
) -> None:
    app = _create_app(settings)
    manager = PartitionManager(app, settings, topics)
    failures: list[Exception] = []
    stopping = asyncio.Event()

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
            _check_alive(app)
            watch.check()
            signs = manager.signs_of_life() or {NO_ANSWER: watch.answers}
            watchdog.show({BLOCKED: time.monotonic(), **signs})
            await asyncio.wait([attending], timeout=SUPERVISE_SECONDS)

    @app.agent(app.topic(settings.topic_names.events, acks=False), name="classify")
    async def classify(fetches: faust.StreamT[Fetch]) -> None:
        async for fetch in fetches:
            await or_stop(manager.apply(fetch))

    async def on_revoked(*_: Any, **__: Any) -> None:
        await or_stop(manager.checkpoint())

    async def on_assigned(*_: Any, **__: Any) -> None:
        manager.release_unassigned()

    app.on_partitions_revoked.connect(on_revoked)
    app.on_partitions_assigned.connect(on_assigned)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)

    async with AsyncExitStack() as stack:
        if settings.metrics_port:
            host, port = settings.metrics_host, settings.metrics_port
            await stack.enter_async_context(serve_metrics(manager, watchdog, host, port))
        starting = asyncio.create_task(or_stop(app.start()))
        stack.push_async_callback(_stop, app, starting)
        await or_stop(supervise())
        watchdog.show({str(failures[0]).rstrip(".") if failures else NO_ANSWER: None})
    if failures:
        raise failures[0]
    log.info("Stopped, with everything stored")


def _check_alive(app: faust.App) -> None:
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
        settings.prefix,  # names the consumer group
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
        producer_max_batch_size=PRODUCER_BATCH_BYTES,
        producer_request_timeout=60.0,
        stream_buffer_maxsize=QUEUED_FETCHES,
        stream_recovery_delay=0.0,
        stream_wait_empty=False,
    )


def _credentials(security: Security) -> CredentialsT | None:
    context = security.tls_context()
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
