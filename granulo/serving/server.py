"""Listening, within bounds, until the process is told to stop."""

import asyncio
import logging
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from granulo.models.arrays import NONE
from granulo.pipeline.errors import PipelineError, listed, quoted
from granulo.pipeline.kafka.credentials import is_loopback, read_secret
from granulo.pipeline.storage import changelog
from granulo.pipeline.storage.model_files import read_model_file
from granulo.pipeline.stream import Stream
from granulo.pipeline.warm_up import warm_up
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.start_up import answering_probes, listen
from granulo.serving.routes import Routes
from granulo.serving.served_models import ServedModels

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
    models, stopping = ServedModels(settings), threading.Event()
    with answering_probes(listener := listen(own.host, own.port, "--port or --host")):
        if file:
            _, stream = read_model_file(file, file.stem, settings)
            _check_decision(settings, stream)
            kinds = [stream.models.published.kind]
            warm_up(settings.model_copy(update={"model": kinds, "models": {}}))
            follow = partial(models.follow_file, file, stopping)
        else:
            warm_up(settings)
            follow = partial(changelog.follow, settings, models.update, stopping)
    sys.setswitchinterval(SWITCH_SECONDS)
    follower = threading.Thread(target=follow, name="follower", daemon=True)
    follower.start()
    try:
        routes = Routes(models, settings, token, is_file=file is not None)
        asyncio.run(_listen(routes, settings, follower, listener))
    finally:
        stopping.set()
        follower.join(STOP_SECONDS)


def _check_decision(settings: WorkerSettings, stream: Stream) -> None:
    """A file learns nothing, so a decision that can't apply to it would never flag an event."""
    if problem := settings.why_no_decision(stream.models.published.kind):
        raise PipelineError(f"The saved model does not fit the settings: {problem}.")
    decision = settings.decision
    if decision and decision.changes_predictions and stream.decision_class == NONE:
        raise PipelineError(
            f"decision.class is {quoted(decision.label)}, and the saved model has no such class. "
            f"It has {listed(stream.classes) or 'none'}."
        )


async def _listen(
    routes: Routes, settings: WorkerSettings, follower: threading.Thread, listener: socket.socket
) -> None:
    own, loop, stopping = settings.serve, asyncio.get_running_loop(), asyncio.Event()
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
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopping.set)
    log.info("Serving on http://%s:%d/predict", own.host, own.port)
    while follower.is_alive() and not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), 1)
    accepting.close()
    await runner.cleanup()
    if not stopping.is_set():
        raise PipelineError("The models can no longer be followed, for the reason above.")
