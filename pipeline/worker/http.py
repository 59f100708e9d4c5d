"""The metrics port. It is served by the worker's own event loop, so a stuck worker won't answer."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from granulo.pipeline.worker.manager import PartitionManager
from granulo.pipeline.worker.watchdog import Watchdog


@asynccontextmanager
async def serve_metrics(
    manager: PartitionManager, watchdog: Watchdog, listener: socket.socket
) -> AsyncIterator[None]:
    render = make_aiohttp_handler(manager.metrics.registry)

    async def metrics(request: web.Request) -> web.StreamResponse:
        await manager.metrics.read_streams_ahead()
        return await render(request)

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
