"""TLS and SASL, for every client that reaches Kafka."""

import ssl
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import FilePath, SecretStr, model_validator

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.settings import Section

SECRETS = ("password", "key_password")


class Security(Section):
    tls: bool | None = None  # on by default once anything else here is set
    ca_file: FilePath | None = None  # in place of the system's authorities
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None
    key_password_file: FilePath | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None
    password: SecretStr | None = None
    password_file: FilePath | None = None

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if (self.username is None) != (self.password is None and self.password_file is None):
            raise ValueError("username and password go together")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("certificates are given, but tls is off")
        return self

    @property
    def uses_tls(self) -> bool:
        return bool(self.model_fields_set) if self.tls is None else self.tls

    def secret(self, name: str) -> str:
        """One of `SECRETS`, from its setting or its file; empty if it has neither."""
        given: SecretStr | None = getattr(self, name)
        file: Path | None = getattr(self, f"{name}_file")
        try:
            stored = file.read_text("utf-8-sig").rstrip("\r\n") if file else ""
        except (OSError, UnicodeError) as error:
            raise PipelineError(f"{file} can't be read as text: {type(error).__name__}") from None
        return given.get_secret_value() if given else stored

    def tls_context(self) -> ssl.SSLContext | None:
        """It verifies the broker's certificate and name, and no setting turns that off."""
        if not self.uses_tls:
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            raise PipelineError(f"security.ca_file is not a PEM certificate: {error}") from error
        try:
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, self.secret("key_password"))
        except OSError as error:
            raise PipelineError(
                "security.cert_file and key_file are not a PEM certificate and its key, "
                f"or key_password is wrong: {error}"
            ) from error
        return context

    def client_options(self) -> dict[str, Any]:
        """For any of kafka-python's clients."""
        transport = "SSL" if self.uses_tls else "PLAINTEXT"
        options = {"security_protocol": transport, "ssl_context": self.tls_context()}
        if self.username is None:
            return options
        return options | {
            "security_protocol": f"SASL_{transport}",
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.secret("password"),
        }
