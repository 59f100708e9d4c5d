"""The metrics port. It is served by the worker's own event loop, so a stuck worker won't answer."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from granulo.pipeline.worker.manager import PartitionManager
from granulo.pipeline.worker.watchdog import Watchdog


class Collected(Collector):
    """It holds another collector's metrics as they are now, for any thread to read."""

    def __init__(self, live: Collector) -> None:
        self._families = list(live.collect())

    def collect(self) -> list[Metric]:
        return self._families


@asynccontextmanager
async def serve_metrics(
    manager: PartitionManager, watchdog: Watchdog, listener: socket.socket
) -> AsyncIterator[None]:
    async def metrics(request: web.Request) -> web.StreamResponse:
        await manager.metrics.read_streams_ahead()
        encode, kind = choose_encoder(request.headers.get("Accept", ""))
        # Spelling thousands of series out takes far longer than reading them.
        body = await asyncio.to_thread(encode, Collected(manager.metrics.registry))
        response = web.Response(body=body, headers={"Content-Type": kind})
        response.enable_compression()
        return response

    async def health(_: web.Request) -> web.Response:
        if complaint := watchdog.complaint:
            return web.Response(status=503, text=f"{complaint}\n")
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        if manager.is_ready and not watchdog.complaint:
            return web.Response(text="ready\n")
        reason = watchdog.complaint or "joining the group, or restoring models"
        return web.Response(status=503, text=f"{reason}\n")

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
