"""A schema registry with Confluent's API."""

from typing import Any, Self
from urllib.parse import quote
from uuid import UUID

from pydantic import model_validator

from granulo.pipeline.credentials import Credentials, Url, is_exposed
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.formats.schema import Schema, UnusableSchemaError
from granulo.pipeline.web import NoAnswerError, ask

NOT_FOUND_CODES = 40401, 40402, 40403  # of a subject, a version and a schema
MOST_IMPORTS = 200


class RegistrySettings(Credentials):
    SECTION = "registry"

    url: Url

    @model_validator(mode="after")
    def _check_encrypted(self) -> Self:
        if self.username and is_exposed(self.url) and self.tls is not False:
            raise ValueError("url would get the password in the clear; use https, or set tls=false")
        return self


class RegistryAwayError(PipelineError):
    """It may well answer later. No record is at fault."""


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._context = settings.verifying_context()
        self.url = settings.url.rstrip("/")

    def schema(self, name: int | UUID) -> Schema:
        """Raises `UnusableSchemaError` only if the registry says that it has none."""
        found = self._get(f"schemas/{'ids' if isinstance(name, int) else 'guids'}/{name}")
        kind, imports = found.get("schemaType") or "AVRO", dict[str, str]()
        if kind != "JSON":  # which is read without its schema
            self._add_imports(found, imports, set())
        return Schema(kind, found["schema"], imports)

    def check(self) -> None:
        """Raises unless it answers as a registry does."""
        try:
            self._get("schemas/ids/2147483647")
        except UnusableSchemaError:
            return

    def _add_imports(self, found: dict[str, Any], imports: dict[str, str], met: set[str]) -> None:
        for reference in found.get("references") or []:
            if (name := reference["name"]) not in met:
                met.add(name)
                if len(met) > MOST_IMPORTS:
                    raise UnusableSchemaError(f"it refers to over {MOST_IMPORTS} others")
                subject, version = (
                    quote(str(reference[k]), safe="") for k in ("subject", "version")
                )
                other = self._get(f"subjects/{subject}/versions/{version}")
                self._add_imports(other, imports, met)
                imports[name] = other["schema"]

    def _get(self, path: str) -> dict[str, Any]:
        settings, registry = self._settings, f"The schema registry {self.url}"
        login = (settings.username, settings.secret("password")) if settings.username else None
        try:
            status, body = ask(f"{self.url}/{path}", self._context, login)
        except NoAnswerError as error:
            raise RegistryAwayError(
                f"{registry} does not answer ({error}). Check that it is running, and "
                "registry.url and registry.ca_file."
            ) from None
        if status == 200 and isinstance(body.get("schema"), str):
            return body
        if body.get("error_code") in NOT_FOUND_CODES:
            raise UnusableSchemaError(f"the registry has no {path}")
        if status in (401, 403):
            raise PipelineError(
                f"{registry} refused this user (status {status}). Check registry.username and "
                "registry.password, and the right to read schemas."
            )
        if status == 404 and path.startswith("schemas/guids/"):
            self.check()
            raise UnusableSchemaError("the registry knows no schema by its GUID")
        raise RegistryAwayError(
            f"{registry} gave no schema (status {status}). Check it, and that registry.url leads "
            "to Confluent's API: Apicurio has that under /apis/ccompat/v6 or v7."
        )
