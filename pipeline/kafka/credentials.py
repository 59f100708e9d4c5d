"""Certificates and secrets, as the settings of Kafka and of the registry both give them."""

import ipaddress
import ssl
from pathlib import Path
from typing import Annotated, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, FilePath, SecretStr, model_validator

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.settings import Section

SECRETS = ("password", "key_password", "client_secret", "token")


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give it as https://HOST:PORT/PATH")
    if "@" in parts.netloc:
        raise ValueError("messages show it, so give the user and the secret in their own settings")
    return url


Url = Annotated[str, AfterValidator(_check_url)]


def is_exposed(url: str) -> bool:
    """Whether what is sent to it crosses a network without encryption."""
    parts = urlsplit(url)
    return parts.scheme == "http" and not is_loopback(parts.hostname or "")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def read_secret(given: SecretStr | None, file: Path | None) -> str:
    """Empty if there is neither."""
    try:
        stored = file.read_text("utf-8-sig").rstrip("\r\n") if file else ""
    except (OSError, UnicodeError) as error:
        raise PipelineError(f"{file} can't be read as text: {type(error).__name__}") from None
    return given.get_secret_value() if given else stored


class Credentials(Section):
    SECTION: ClassVar[str]

    tls: bool | None = None
    ca_file: FilePath | None = None  # in place of the system's authorities
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: SecretStr | None = None
    key_password_file: FilePath | None = None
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

    def secret(self, name: str) -> str:
        """One of `SECRETS`, from its setting or its file; empty if it has neither."""
        return read_secret(getattr(self, name), getattr(self, f"{name}_file"))

    def verifying_context(self) -> ssl.SSLContext:
        """It verifies the server's certificate and name, and no setting turns that off."""
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            problem = f"{self.SECTION}.ca_file is not a PEM certificate: {error}"
            raise PipelineError(problem) from error
        # Python 3.13 would refuse authorities that Java takes, such as one with no key usage.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        try:
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, self.secret("key_password"))
        except OSError as error:
            raise PipelineError(
                f"{self.SECTION}.cert_file and key_file are not a PEM certificate and its key, "
                f"or key_password is wrong: {error}"
            ) from error
        return context
