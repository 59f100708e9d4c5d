"""Small HTTP services on loopback, which can be taken away and brought back at once."""

import ssl
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl

import orjson

from harness.processes import free_port

Answer = Callable[[BaseHTTPRequestHandler], tuple[int, Any]]  # a status, and JSON


class Service:
    def __init__(self, answer: Answer, tls: ssl.SSLContext | None = None) -> None:
        self._answer, self._tls, self._port = answer, tls, free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._port}"
        self._server: ThreadingHTTPServer | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, body = answer(self)
                self.send_response(status)
                self.end_headers()
                self.wfile.write(orjson.dumps(body))

            do_POST = do_GET  # noqa: N815

            def log_message(self, *_: Any) -> None:
                """Quietly."""

        self._server = server = ThreadingHTTPServer(("127.0.0.1", self._port), Handler)
        if self._tls:
            server.socket = self._tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = None


class StandInRegistry(Service):
    """It serves what it is given, by path. Apicurio would forget its schemas when stopped.

    A path may have parameters, which a request must then have too. The entry with the most wins.
    It is a schema, or a status and a body.
    """

    def __init__(self, tls: ssl.SSLContext | None = None, authorization: str | None = None) -> None:
        super().__init__(self._look_up, tls)
        self.served: dict[str, Any] = {}
        self.otherwise: tuple[int, Any] = 404, {"error_code": 40403}
        self._authorization = authorization

    def add(self, schema: str, **more: Any) -> bytes:
        """Returns its records' prefix."""
        number = len(self.served) + 1
        self.served[f"/schemas/ids/{number}"] = {"schema": schema, **more}
        return b"\0" + number.to_bytes(4)

    def _look_up(self, request: BaseHTTPRequestHandler) -> tuple[int, Any]:
        if request.headers["Authorization"] != self._authorization:
            return 401, {"error_code": 40101}
        path, wanted = _split(request.path)
        for entry in sorted(self.served, key=len, reverse=True):
            if (own := _split(entry))[0] == path and own[1] <= wanted:
                found = self.served[entry]
                return found if isinstance(found, tuple) else (200, found)
        return self.otherwise


def _split(address: str) -> tuple[str, set[tuple[str, str]]]:
    path, _, query = address.partition("?")
    return path, set(parse_qsl(query))
