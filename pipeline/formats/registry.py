"""A schema registry with Confluent's API."""

import re
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import quote, urlencode
from uuid import UUID

from pydantic import model_validator

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.schema import Schema, UnusableSchemaError
from granulo.pipeline.kafka.credentials import Url, is_exposed
from granulo.pipeline.kafka.services import NoAnswerError, Reply, ask, basic_login
from granulo.pipeline.kafka.tokens import TokenSettings

NOT_FOUND_CODES = 40401, 40402, 40403  # of a subject, a version and a schema
REFUSED = HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN
BUSY = 408, 429, 502, 503, 504
MOST_IMPORTS, MOST_TOPIC_CHARACTERS = 200, 249
CONTEXT = re.compile(r":\.[^:]*:")  # with which a subject starts, outside the default one
# Confluent Cloud takes its brokers' OAuth extensions as these headers.
EXTENSION_HEADERS = {
    "logicalcluster": "target-sr-cluster",
    "identitypoolid": "Confluent-Identity-Pool-Id",
}


class RegistrySettings(TokenSettings):
    SECTION = "registry"

    url: Url

    @model_validator(mode="after")
    def _check_encrypted(self) -> Self:
        if (self.username or self.token_url) and is_exposed(self.url) and self.tls is not False:
            raise ValueError("url would get a secret in the clear; use https, or set tls=false")
        if not all(name.lower() in EXTENSION_HEADERS for name in self.extensions):
            raise ValueError("a registry's extensions are logicalCluster and identityPoolId")
        return self


class RegistryAwayError(PipelineError):
    """It may well answer later. No record is at fault."""


class SchemaFailedError(RegistryAwayError):
    """The registry works, but failed on one schema. That may pass, or it may not."""


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._context = settings.verifying_context()
        self._tokens = settings.client_credentials()
        self._probe = "schemas/ids/2147483647"  # until there is one that it is known to have
        self.url = settings.url.rstrip("/")

    def schema(self, name: int | UUID, topic: str) -> Schema:
        """Raises `UnusableSchemaError` only if the registry works, and won't give this one."""
        path = f"schemas/{'ids' if isinstance(name, int) else 'guids'}/{name}"
        # Each context has its own ids, and the subject says which is meant. But the topic may
        # name its subjects otherwise, and some registries then find nothing.
        try:
            found = self._get(path, subject=f"{topic[:MOST_TOPIC_CHARACTERS]}-value")
        except UnusableSchemaError:
            found = self._get(path)
        kind, imports = found.get("schemaType") or "AVRO", dict[str, str]()
        if kind != "JSON":  # whose references are not followed
            self._add_imports(found, imports, set())
        return Schema(kind, found["schema"], imports)

    def check(self, needs_rights: bool = False) -> None:
        """Raises unless it answers as a registry does, and accepts this user."""
        reply = self._ask(self._probe)
        if _has_schema(reply) or _is_not_found(reply):
            return
        # Redpanda hides whether an id exists, but lists the subjects that a user has a right to.
        if _is_refusal(reply.status):
            status, subjects = self._ask("subjects")
            if (
                status == HTTPStatus.OK
                and type(subjects) is list
                and (subjects or not needs_rights)
            ):
                return
        raise self._failure(reply.status)

    def _add_imports(self, found: dict[str, Any], imports: dict[str, str], met: set[str]) -> None:
        context = CONTEXT.match(found.get("subject") or "")
        for reference in found.get("references") or []:
            if (name := reference["name"]) not in met:
                met.add(name)
                if len(met) > MOST_IMPORTS:
                    raise UnusableSchemaError(f"it refers to over {MOST_IMPORTS} others")
                subject = reference["subject"]
                if context and not CONTEXT.match(subject):
                    subject = context[0] + subject
                path = f"subjects/{quote(subject, safe='')}/versions/{int(reference['version'])}"
                other = self._get(path, deleted="true")
                self._add_imports(other, imports, met)
                imports[name] = other["schema"]

    def _get(self, path: str, **query: str) -> dict[str, Any]:
        reply = self._ask(path, **query)
        if not (_has_schema(reply) or _is_not_found(reply) or reply.status in BUSY):
            # If it works for others, and then says the same again, this schema is the cause.
            self.check(needs_rights=True)
            status, reply = reply.status, self._ask(path, **query)
            if reply.status == status and not _has_schema(reply):
                raise self._refusal(path, status)
        if _is_not_found(reply):
            raise UnusableSchemaError(f"the registry has no {path}")
        if not _has_schema(reply):
            raise self._failure(reply.status)
        self._probe = f"{path}?{urlencode(query)}" if query else path
        # Confluent's text is not always valid for protoc. Other types may refuse this format.
        if reply.body.get("schemaType") == "PROTOBUF":
            compiled = self._ask(path, **query, format="serialized")
            reply = compiled if _has_schema(compiled) else reply
        return dict(reply.body)

    def _ask(self, path: str, **query: str) -> Reply:
        url = f"{self.url}/{path}?{urlencode(query)}" if query else f"{self.url}/{path}"
        try:
            return ask(url, self._context, self._login())
        except UnicodeError:  # which must not pass for a schema's fault
            raise PipelineError("The registry's login is not valid UTF-8 text.") from None
        except NoAnswerError as error:
            raise RegistryAwayError(
                f"The schema registry {self.url} does not answer ({error}). Check that it is "
                "running, and registry.url and registry.ca_file."
            ) from None

    def _login(self) -> dict[str, str]:
        settings = self._settings
        if settings.username:
            return basic_login(settings.username, settings.secret("password"))
        if self._tokens is None:
            return {}
        if not (token := self._tokens.token()):
            raise RegistryAwayError(str(self._tokens.failure))
        headers = {EXTENSION_HEADERS[name.lower()]: v for name, v in settings.extensions.items()}
        return headers | {"Authorization": f"Bearer {token}"}

    def _refusal(self, path: str, status: int) -> Exception:
        """Of one schema, by a registry that works."""
        if status in REFUSED:
            return UnusableSchemaError(
                f"the registry has no {path}, or this user may not read its subject "
                f"(status {status})"
            )
        if _is_refusal(status):
            return UnusableSchemaError(f"the registry has no {path} (status {status})")
        return SchemaFailedError(f"The schema registry failed on {path} (status {status}).")

    def _failure(self, status: int) -> PipelineError:
        """Of the whole registry."""
        if status not in REFUSED:
            return RegistryAwayError(
                f"The schema registry {self.url} gave no schema (status {status}). Check it, and "
                "that registry.url leads to Confluent's API: Apicurio has that under "
                "/apis/ccompat/v6 or v7."
            )
        if self._tokens and self._tokens.failure:  # the token has run out
            return RegistryAwayError(str(self._tokens.failure))
        login = "client_id, scope and extensions" if self._tokens else "username and password"
        return PipelineError(
            f"The schema registry {self.url} refused this user (status {status}). Check "
            f"registry.{login}, and the right to read the topics' subjects."
        )


def _has_schema(reply: Reply) -> bool:
    return reply.status == HTTPStatus.OK and isinstance(reply.field("schema"), str)


def _is_refusal(status: int) -> bool:
    return status // 100 == 4 and status not in BUSY


def _is_not_found(reply: Reply) -> bool:
    return reply.field("error_code") in NOT_FOUND_CODES
