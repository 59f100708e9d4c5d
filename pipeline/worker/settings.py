"""The worker's own settings."""

from typing import Annotated, Literal

from pydantic import Field, FilePath, NonNegativeInt, PositiveInt, SecretStr
from xxhash import xxh3_64_hexdigest

from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.formats.registry import Registry, RegistrySettings
from granulo.pipeline.kafka.cluster import ClusterSettings
from granulo.pipeline.settings import LOCAL_SETTINGS, ProcessorSettings, Section


class HistorySettings(Section):
    versions: Annotated[int, Field(ge=0, le=100)] = 8  # of each stream
    days: Annotated[float, Field(gt=0, le=3650)] = 30


class ServeSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 8180
    token: SecretStr | None = None
    token_file: FilePath | None = None
    connections: PositiveInt = 512  # open at once
    events: PositiveInt = 1000  # in a request


class WorkerSettings(ClusterSettings, ProcessorSettings):
    registry: RegistrySettings | None = None
    serve: ServeSettings = ServeSettings()
    history: HistorySettings = HistorySettings()
    start_from: Literal["earliest", "latest"] = "earliest"  # for a new group only
    checkpoint_seconds: Annotated[float, Field(ge=0.01, le=3600)] = 5.0
    session_seconds: Annotated[float, Field(ge=1, le=3600)] = 10.0  # until a silent worker is out
    stall_seconds: Annotated[float, Field(ge=5, le=86_400)] = 120.0  # until a stuck worker exits
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    metrics_host: str = "127.0.0.1"
    metrics_streams: NonNegativeInt = 100  # with series of their own

    def shared_json(self) -> bytes:
        """The settings that decide results, and that another worker could run with."""
        return self.json_without(LOCAL_SETTINGS)

    @property
    def fingerprint(self) -> str:
        return xxh3_64_hexdigest(self.shared_json())

    def readers(self) -> Readers:
        """A new set, which fetches its own schemas."""
        return Readers(self, Registry(self.registry) if self.registry else None)
