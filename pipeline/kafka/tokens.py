"""OAuth tokens, for brokers and registries. A client asks for one each time that it connects."""

import asyncio
import ssl
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self
from urllib.parse import quote_plus, urlencode

from pydantic import Field, FilePath, SecretStr, model_validator

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.kafka.credentials import Credentials, Url, is_exposed
from granulo.pipeline.kafka.services import NoAnswerError, ask, basic_login

RENEWED_AFTER = 0.5  # of a token's life, so that the server may be away for the rest
ASSUMED_SECONDS = 60  # of one that doesn't say
RETRY_SECONDS = 5


class Tokens(ABC):
    def __init__(self, extensions: dict[str, str]) -> None:
        # Not a base class, as the clients are slow to import and a backtest reads these settings.
        from kafka.net.sasl.oauth import AbstractTokenProvider

        AbstractTokenProvider.register(Tokens)
        self.failure: PipelineError | None = None  # of the latest renewal
        self._extensions = extensions
        self._token = ""
        self._renew_at = 0.0
        self._lock = threading.Lock()

    def token(self) -> str:
        """After a failure it gives the old one: clients try again if the broker refuses that."""
        with self._lock:
            if (now := time.monotonic()) >= self._renew_at:
                try:
                    self._token, seconds = self._obtain()
                    self._renew_at, self.failure = now + RENEWED_AFTER * seconds, None
                except PipelineError as error:
                    self._renew_at, self.failure = now + RETRY_SECONDS, error
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions

    @abstractmethod
    def _obtain(self) -> tuple[str, float]:
        """A new token, and the seconds that it lasts."""


class ClientCredentials(Tokens):
    """RFC 6749, §4.4."""

    def __init__(
        self,
        url: str,
        login: Callable[[], tuple[str, str]],
        scope: str | None,
        context: ssl.SSLContext,
        extensions: dict[str, str],
        section: str,
    ) -> None:
        super().__init__(extensions)
        self._section = section
        self._url, self._login, self._context = url, login, context
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})

    def _obtain(self) -> tuple[str, float]:
        login = basic_login(*map(quote_plus, self._login()))
        server = f"The token server {self._url}"
        try:
            reply = ask(self._url, self._context, login, urlencode(self._form).encode())
        except NoAnswerError as error:
            raise PipelineError(
                f"{server} does not answer ({error}). Check {self._section}.token_url."
            ) from None
        if reply.status != 200 or not isinstance(token := reply.field("access_token"), str):
            raise PipelineError(
                f"{server} gave no token (status {reply.status}, {quoted(reply.field('error'))}). "
                f"Check {self._section}.client_id, client_secret and scope."
            )
        seconds = str(reply.field("expires_in"))  # some servers quote it
        return token, int(seconds) if seconds.isdecimal() else ASSUMED_SECONDS


class TokenSettings(Credentials):
    """Credentials that may be an OAuth client's, in place of a user's."""

    token_url: Url | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None
    client_secret_file: FilePath | None = None
    scope: str | None = None
    extensions: dict[str, str] = Field(default={})

    @model_validator(mode="after")
    def _check_client(self) -> Self:
        parts = self.token_url, self.client_id, self.client_secret or self.client_secret_file
        if any(parts) and not all(parts):
            raise ValueError("OAuth needs token_url, client_id and client_secret")
        if self.token_url and is_exposed(self.token_url) and self.tls is not False:
            raise ValueError("token_url would get the secret without encryption; use https")
        if self.username and self.token_url:
            raise ValueError("give a username or the settings for tokens, not both")
        return self

    def client_credentials(self) -> ClientCredentials | None:
        if self.token_url is None:
            return None
        context = self.verifying_context()
        context.load_default_certs()  # a public identity provider may serve a private cluster

        def login() -> tuple[str, str]:
            return str(self.client_id), self.secret("client_secret")

        return ClientCredentials(
            self.token_url, login, self.scope, context, self.extensions, self.SECTION
        )


class MskIam(Tokens):
    """From AWS's own signer, with the credentials that its SDK finds."""

    def __init__(self, region: str) -> None:
        super().__init__({})
        self._region = region

    def _obtain(self) -> tuple[str, float]:
        try:
            from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        except ImportError:
            raise PipelineError("AWS_MSK_IAM needs Granulo's extra: pip install '.[msk]'") from None
        try:
            token, expires_ms = MSKAuthTokenProvider.generate_auth_token(self._region)
        except Exception as error:  # the SDK has many kinds
            cause = type(error).__name__
            raise PipelineError(f"AWS gave no token ({cause}). Check its credentials.") from None
        return token, expires_ms / 1000 - time.time()


class AsyncTokens:
    def __init__(self, tokens: Tokens) -> None:
        from aiokafka.abc import AbstractTokenProvider

        AbstractTokenProvider.register(AsyncTokens)
        self._tokens = tokens

    async def token(self) -> str:
        return await asyncio.to_thread(self._tokens.token)

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions()
