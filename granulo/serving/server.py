"""Listening, within bounds, until the process is told to stop."""

import asyncio
import logging
import socket
import sys
from pathlib import Path
from typing import Any

from aiohttp import web

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.credentials import is_loopback, read_secret
from granulo.pipeline.tasks import until_stopped
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.start_up import answering_probes, listen
from granulo.serving.routes import Routes
from granulo.serving.saved_model import SavedModel
from granulo.serving.served import ModelSource

log = logging.getLogger(__name__)

IDLE_SECONDS, STOP_SECONDS = 75, 10
LEAST_TOKEN_LENGTH = 16
SWITCH_SECONDS = 0.0001  # so that a request waits little while another thread loads a model
SILENT = logging.Logger("aiohttp", logging.CRITICAL)  # it would quote a broken header's token
BUSY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class TurnAway(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        transport.write(BUSY)
        transport.close()


def serve(settings: WorkerSettings, file: Path | None) -> None:
    own = settings.serve
    token = read_secret(own.token, own.token_file)
    if not (token or is_loopback(own.host)):
        raise PipelineError(
            f"Others can reach {own.host}, so it needs a token. Give one in the variable "
            "GRANULO_SERVE__TOKEN, or name a file in serve.token_file."
        )
    if (token or own.token_file) and len(token) < LEAST_TOKEN_LENGTH:
        raise PipelineError(f"The token must have at least {LEAST_TOKEN_LENGTH} characters.")
    with answering_probes(listener := listen(own.host, own.port, "--port or --host")):
        if file:
            source: ModelSource = SavedModel(file, settings)
        else:
            from granulo.serving.follower import Follower  # Kafka's clients are slow to import

            source = Follower(settings)
    sys.setswitchinterval(SWITCH_SECONDS)
    asyncio.run(_listen(Routes(source, settings, token), settings, source, listener))


async def _listen(
    routes: Routes, settings: WorkerSettings, source: ModelSource, listener: socket.socket
) -> None:
    own, loop = settings.serve, asyncio.get_running_loop()
    runner = web.AppRunner(
        routes.application(),
        access_log=None,
        logger=SILENT,
        keepalive_timeout=IDLE_SECONDS,
        shutdown_timeout=STOP_SECONDS,
    )
    await runner.setup()
    server = runner.server
    assert server

    def connect() -> asyncio.BaseProtocol:
        if len(server.connections) >= own.connections:
            return TurnAway()
        return server()

    accepting = await loop.create_server(connect, sock=listener)
    log.info("Serving on http://%s:%d/predict", own.host, own.port)
    try:
        await until_stopped(source.follow())
    finally:
        accepting.close()
        await runner.cleanup()
