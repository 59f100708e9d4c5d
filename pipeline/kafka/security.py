"""TLS and SASL, for every client that reaches Kafka."""

import ssl
from typing import Any, Literal, Self

from pydantic import model_validator

from granulo.pipeline.kafka.tokens import AsyncTokens, MskIam, Tokens, TokenSettings

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]

_tokens: dict[str, Tokens] = {}  # so that all of a process's clients share one


class Security(TokenSettings):
    SECTION = "security"

    mechanism: Mechanism = "PLAIN"
    aws_region: str | None = None

    @model_validator(mode="after")
    def _check_tokens(self) -> Self:
        if self.mechanism == "OAUTHBEARER" and not self.token_url:
            raise ValueError("OAUTHBEARER needs token_url, client_id and client_secret")
        if (self.mechanism == "AWS_MSK_IAM") != (self.aws_region is not None):
            raise ValueError("the mechanism AWS_MSK_IAM and aws_region go together")
        if self.username and self.aws_region:
            raise ValueError("give a username or the settings for tokens, not both")
        return self

    @property
    def uses_tls(self) -> bool:
        """By default it is on once anything else here is set."""
        return bool(self.model_fields_set) if self.tls is None else self.tls

    def tls_context(self) -> ssl.SSLContext | None:
        return self.verifying_context() if self.uses_tls else None

    def tokens(self) -> Tokens | None:
        if (name := self.token_url or self.aws_region) is None:
            return None
        if (key := f"{name} {self.client_id} {self.scope}") not in _tokens:
            _tokens[key] = self.client_credentials() or MskIam(name)
        return _tokens[key]

    def client_options(self) -> dict[str, Any]:
        """For any of kafka-python's clients."""
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        options = {"security_protocol": f"SASL_{transport}", "ssl_context": self.tls_context()}
        if tokens := self.tokens():
            return options | {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}
        if self.username is None:
            return options | {"security_protocol": transport}
        return options | {
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.secret("password"),
        }

    def async_client_options(self) -> dict[str, Any]:
        """For aiokafka's."""
        options = self.client_options()
        if tokens := self.tokens():
            options["sasl_oauth_token_provider"] = AsyncTokens(tokens)
        return options
