"""Settings from flags, then `GRANULO_*` variables, then `granulo.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Any

import click
from pydantic import ValidationError
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from granulo.options import Flags
from pipeline.errors import PipelineError
from pipeline.security import SECRETS
from pipeline.settings import explain
from pipeline.worker.settings import WorkerSettings

DEFAULT_FILE = "granulo.toml"
NAMED_BY_USERS = ("features.", "warm_start.")  # sections whose keys may have dots in them


def load_settings(flags: Flags) -> WorkerSettings:
    """Every command reads all the settings, so that one file serves them all."""
    chosen_file = flags.get("config") or os.environ.get("GRANULO_CONFIG")
    if chosen_file and not Path(chosen_file).is_file():
        raise PipelineError(f"There is no settings file {chosen_file}")
    file = Path(chosen_file or DEFAULT_FILE)

    class Settings(BaseSettings, WorkerSettings):
        model_config = SettingsConfigDict(
            env_prefix="GRANULO_", env_nested_delimiter="__", env_ignore_empty=True
        )

        @classmethod
        def settings_customise_sources(
            cls,
            settings_cls: type[BaseSettings],
            init_settings: PydanticBaseSettingsSource,
            env_settings: PydanticBaseSettingsSource,
            dotenv_settings: PydanticBaseSettingsSource,
            file_secret_settings: PydanticBaseSettingsSource,
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            return init_settings, env_settings, TomlConfigSettingsSource(settings_cls, file)

    try:
        return Settings(**_given(flags))
    except ValidationError as error:
        raise PipelineError(f"Bad setting: {explain(error)}") from None
    except SettingsError as error:
        raise PipelineError(f"Bad GRANULO_ variable: {error}") from None
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise PipelineError(f"{file} can't be read as TOML in UTF-8: {error}") from None


def _given(flags: Flags) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for assignment in flags.get("assignments", ()):
        name, equals, value = assignment.partition("=")
        *sections, setting = name.split(".", 1 if name.startswith(NAMED_BY_USERS) else 2)
        if name.startswith("security.") and setting in SECRETS:
            raise PipelineError(
                f"Other users can see a command line. Give {name} in the variable "
                f"GRANULO_SECURITY__{setting.upper()}, or name a file in {name}_file."
            )
        level = given
        for section in sections:
            level = level.setdefault(section, {}) if isinstance(level, dict) else level
        if not equals or not isinstance(level, dict):
            raise click.BadParameter(
                f"{name!r} should be like limits.classes=50", param_hint="--set"
            )
        level[setting] = value
    named = {name: flags.get(name) for name in WorkerSettings.model_fields}
    return given | {name: value for name, value in named.items() if value not in (None, ())}
