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
    body: Any  # None unless it was JSON

    def field(self, name: str) -> Any:
        return self.body.get(name) if isinstance(self.body, dict) else None


class NoAnswerError(Exception):
    """The message is the cause, and holds no secret."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        """One would take the password to another host."""


def basic_login(user: str, password: str) -> dict[str, str]:
    return {"Authorization": f"Basic {b64encode(f'{user}:{password}'.encode()).decode()}"}


def ask(
    url: str, context: ssl.SSLContext, login: dict[str, str], form: bytes | None = None
) -> Reply:
    """`login` is headers."""
    headers = {"Accept": "application/json"} | login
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
    except ValueError:  # whose message would show the header
        raise NoAnswerError("its address or the login has a character that HTTP forbids") from None
    try:
        return Reply(status, orjson.loads(content))
    except ValueError:
        return Reply(status, None)
