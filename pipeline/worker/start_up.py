"""Answering probes while a process starts, which takes a minute if it has to compile."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from granulo.pipeline.errors import PipelineError

POLL_SECONDS = 0.02


def listen(host: str, port: int, flags: str) -> socket.socket:
    """`flags` are those that choose another address."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        problem = f"Can't listen on {host}:{port}: {error.strerror}"
        raise PipelineError(f"{problem}. Choose another {flags}.") from error


class _Starting(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        self.send_response(200 if self.path == "/healthz" else 503)
        self.end_headers()
        self.wfile.write(b'{"error": "starting"}\n' if self.command == "POST" else b"starting\n")

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_: Any) -> None:
        """A probe is no news."""


class _Server(ThreadingHTTPServer):
    def handle_error(self, *_: Any) -> None:
        """Nor is one that hangs up."""


@contextmanager
def answering_probes(listener: socket.socket | None) -> Iterator[None]:
    """As alive, and not ready. The socket stays open, so no request is refused afterwards."""
    if listener is None:
        yield
        return
    server = _Server(("", 0), _Starting, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    threading.Thread(target=server.serve_forever, args=(POLL_SECONDS,), daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
