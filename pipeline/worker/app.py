"""The Faust app: its agent, and its life from start to SIGTERM."""

import asyncio
import gc
import logging
import signal
import tempfile
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import faust
from faust.types.auth import CredentialsT

from pipeline.cluster import Topic, prepare_topics
from pipeline.errors import PipelineError
from pipeline.security import Security
from pipeline.warm_up import warm_up
from pipeline.worker.faust_internals import BatchingApp, Fetch
from pipeline.worker.http import serve_metrics
from pipeline.worker.owner import Owner
from pipeline.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

ATTEND_SECONDS = 0.05
STOP_SECONDS = 10
QUEUED_FETCHES = 4
PRODUCER_BATCH_BYTES = 512 * 1024  # well within a default broker's 1 MB


def run_worker(settings: WorkerSettings) -> None:
    """Serve until SIGTERM or SIGINT. Any failure ends the process; a restart loses nothing."""
    topics = prepare_topics(settings)
    warm_up(settings)  # compiling after joining would hold the group's partitions idle
    gc.freeze()  # or each full collection would walk all of numba's objects
    with tempfile.TemporaryDirectory(prefix="granulo-") as unused_by_memory_store:
        asyncio.run(_serve(settings, topics, unused_by_memory_store))


async def _serve(settings: WorkerSettings, topics: Mapping[str, Topic], datadir: str) -> None:
    app = _create_app(settings, datadir)
    owner = Owner(app, settings, topics)
    failures: list[Exception] = []
    stopping = asyncio.Event()

    async def or_stop(work: Awaitable[Any]) -> None:
        """Faust would log an error and carry on, without the work that failed."""
        try:
            await work
        except Exception as error:
            failures.append(error)
            owner.abandon()
            stopping.set()

    @app.agent(app.topic(settings.topic_names.events, acks=False), name="classify")
    async def classify(fetches: faust.StreamT[Fetch]) -> None:
        async for fetch in fetches:
            await or_stop(owner.apply(fetch))

    async def on_revoked(*_: Any, **__: Any) -> None:
        await or_stop(owner.checkpoint())

    async def on_assigned(*_: Any, **__: Any) -> None:
        owner.release_unassigned()

    app.on_partitions_revoked.connect(on_revoked)
    app.on_partitions_assigned.connect(on_assigned)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)

    async with AsyncExitStack() as stack:
        if settings.metrics_port:
            host, port = settings.metrics_host, settings.metrics_port
            await stack.enter_async_context(serve_metrics(owner, host, port))
        starting = asyncio.create_task(or_stop(app.start()))
        stack.push_async_callback(_stop, app, starting)
        while not stopping.is_set():
            await or_stop(_check_alive(app))
            await or_stop(owner.attend())
            await asyncio.sleep(ATTEND_SECONDS)
        await or_stop(owner.close())
    if failures:
        raise failures[0]
    log.info("Stopped, with everything stored")


async def _check_alive(app: faust.App) -> None:
    if app.crashed:
        raise PipelineError(f"The Kafka client failed: {app.crash_reason!r}")


def _create_app(settings: WorkerSettings, datadir: str) -> faust.App:
    return BatchingApp(
        settings.prefix,  # names the consumer group
        broker=[f"kafka://{address}" for address in settings.broker],
        broker_credentials=_credentials(settings.security),
        datadir=datadir,
        store="memory://",
        key_serializer="raw",
        value_serializer="raw",
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        table_standby_replicas=0,
        # Where a group starts is the owner's choice. This is for input that expired unread.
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
