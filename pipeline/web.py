"""Asking a service for JSON."""

import http.client
import ssl
import urllib.error
import urllib.request
from base64 import b64encode
from typing import Any, NamedTuple

import orjson

TIMEOUT_SECONDS = 5
MOST_BYTES = 2**24


class Reply(NamedTuple):
    status: int
    body: dict[str, Any]  # empty unless it was a JSON object


class NoAnswerError(Exception):
    """The message is the cause, and holds no secret."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """One would take the password to another host."""


def ask(
    url: str, context: ssl.SSLContext, login: tuple[str, str] | None, form: bytes | None = None
) -> Reply:
    headers = {"Accept": "application/json"}
    if login:
        headers["Authorization"] = f"Basic {b64encode(':'.join(login).encode()).decode()}"
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=context), _NoRedirects)
    try:
        try:
            response = opener.open(
                urllib.request.Request(url, form, headers), None, TIMEOUT_SECONDS
            )
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            status, content = response.status, response.read(MOST_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise NoAnswerError(str(getattr(error, "reason", error)) or type(error).__name__) from None
    try:
        body = orjson.loads(content)
    except ValueError:
        body = None
    return Reply(status, body if isinstance(body, dict) else {})
