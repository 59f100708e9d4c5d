"""Settings from flags, then `GRANULO_*` variables, then `granulo.toml`."""

import logging
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from granulo.cli.options import Flags
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.credentials import SECRETS
from granulo.pipeline.settings import explain
from granulo.pipeline.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

DEFAULT_FILE = "granulo.toml"
PREFIX = "GRANULO_"
NOT_SETTINGS = ("GRANULO_CONFIG", "GRANULO_UCI_API")
# Kubernetes sets these for each Service, and one named granulo-metrics gives GRANULO_METRICS_PORT.
SERVICE_LINK = re.compile(
    r"\w+_PORT=(tcp|udp|sctp)://.*|\w+_(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP|SCTP)\w*)=.*"
)
NAMED_BY_USERS = ("features", "warm_start")  # sections whose keys keep their case and their dots

Assignments = Iterator[tuple[list[str], Any]]  # a setting's path, and its value


def load_settings(flags: Flags) -> WorkerSettings:
    """Every command reads all the settings, so that one file serves them all."""
    settings = _from_file(flags.get("config") or os.environ.get("GRANULO_CONFIG"))
    for (*sections, name), value in (*_from_variables(), *_from_flags(flags)):
        level = settings
        for section in sections:
            if not isinstance(level.get(section), dict):
                level[section] = {}
            level = level[section]
        level[name] = value if name in SECRETS else _as_list_or_table(value)
    try:
        return WorkerSettings.model_validate(settings)
    except ValidationError as error:
        raise PipelineError(f"Bad setting: {explain(error)}") from None


def _as_list_or_table(value: Any) -> Any:
    """Parse it as TOML. Other text may start the same way, as an IPv6 address does."""
    if isinstance(value, str) and value.startswith(("[", "{")):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {value}")["value"]
    return value


def _from_file(chosen: str | None) -> dict[str, Any]:
    file = Path(chosen or DEFAULT_FILE)
    try:
        text = file.read_text("utf-8-sig")
        return tomllib.loads(text)
    except FileNotFoundError:
        if chosen:
            raise PipelineError(f"There is no settings file {chosen}") from None
        return {}
    except tomllib.TOMLDecodeError as error:
        raise PipelineError(
            f"{file} can't be read as TOML: {error}{_pasting_hint(text, error)}"
        ) from None
    except (UnicodeError, OSError) as error:
        raise PipelineError(f"{file} can't be read as TOML in UTF-8: {error}") from None


def _pasting_hint(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Name what pasting has left, which is hard to see. The line may be secret, so isn't quoted."""
    if not (place := re.search(r"line (\d+), column (\d+)", str(error))):
        return ""
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
    if rest.startswith("```"):
        return ". Remove the ``` lines around the settings."
    if rest[:1].isascii():
        return ""
    return f". It has a {unicodedata.name(rest[0], 'control character').lower()} there; retype it."


def _from_variables() -> Assignments:
    for variable, value in sorted(os.environ.items()):
        if SERVICE_LINK.fullmatch(f"{variable}={value}"):
            continue
        if variable.startswith(PREFIX) and variable not in NOT_SETTINGS and value:
            path = _path(variable.removeprefix(PREFIX), "__")
            if path[0] in WorkerSettings.model_fields:
                yield _in_lower_case(path), value
            else:
                log.warning("%s is no setting, and is ignored.", variable)


def _in_lower_case(path: list[str]) -> list[str]:
    """Names that are not Granulo's own keep their case."""
    is_extension = [part.lower() for part in path[:2]] == ["security", "extensions"]
    own = 1 if path[0] in NAMED_BY_USERS else 2 if is_extension else len(path)
    return [*map(str.lower, path[:own]), *path[own:]]


def _from_flags(flags: Flags) -> Assignments:
    for assignment in flags.get("assignments", ()):
        name, equals, value = assignment.partition("=")
        path = _path(name, ".")
        if not equals:
            raise PipelineError(f"--set {name} needs a value, as in --set limits.classes=50")
        if path[0] in ("security", "registry", "serve") and path[-1] in SECRETS:
            raise PipelineError(
                f"Other users can see a command line. Give {name} in the variable "
                f"GRANULO_{path[0].upper()}__{path[-1].upper()}, or name a file in {name}_file."
            )
        yield path, value
    for name in WorkerSettings.model_fields:
        if flags.get(name) not in (None, ()):
            yield [name], flags[name]


def _path(name: str, separator: str) -> list[str]:
    first, *rest = name.split(separator)
    if first.lower() in NAMED_BY_USERS and rest:
        rest = [separator.join(rest)]
    return [first.lower(), *rest]
