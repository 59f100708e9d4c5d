"""Reaching the Kafka cluster."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PositiveInt, field_validator

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.security import Security
from granulo.pipeline.settings import Names, Section, split_commas

if TYPE_CHECKING:  # the clients are slow to import, and a backtest of a file needs none
    from kafka import KafkaAdminClient

CONNECT_SECONDS = 6
# Azure's balancers drop a connection that has been idle for 240 s, and tell neither end.
IDLE_OPTIONS = {"connections_max_idle_ms": 180_000, "metadata_max_age_ms": 180_000}
# Of the batches in one request. With its framing that stays under 1,000,000 bytes, which is what
# Event Hubs asks for: it closes the connection on a little more.
REQUEST_BYTES = 990_000
RIGHTS = "`granulo check` lists the rights that are missing."
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
TopicNames = Annotated[list[TopicName], BeforeValidator(split_commas)]
GroupName = Annotated[str, Field(min_length=1, max_length=249)]


class TopicSettings(Section):
    events: TopicName | None = None  # the user's own, which is only read, unless:
    events_writable: bool = False
    predictions: TopicName | None = None
    alerts: TopicName | None = None
    dead_letters: TopicName | None = None
    changelog: TopicName | None = None
    history: TopicName | None = None
    sources: TopicNames = Field(default=[])  # the user's own, which are only read
    labels: TopicNames = Field(default=[])
    partitions: PositiveInt = 4  # of a new events topic; the others follow it
    replication: PositiveInt | None = None  # of new topics, in place of the cluster's default
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] | None = None

    def codecs(self, usual: Sequence[str]) -> Sequence[str]:
        """Those to try in turn, for copies or outputs."""
        return [self.compression] if self.compression else usual


class Topics(NamedTuple):
    events: str
    predictions: str
    alerts: str
    dead_letters: str
    changelog: str
    history: str

    def check_sources(self, sources: list[str]) -> None:
        for name in sources:
            if name in self or sources.count(name) > 1:
                raise PipelineError(f"Topic {name} can't be a source, and have another use too")


class ClusterSettings(Section):
    broker: Names = Field(default=["localhost:9092"], min_length=1)
    prefix: TopicName = "granulo"
    group: GroupName | None = None
    relay_group: GroupName | None = None
    topics: TopicSettings = TopicSettings()
    security: Security = Security()

    @field_validator("broker")
    @classmethod
    def _check_addresses(cls, addresses: list[str]) -> list[str]:
        for address in addresses:
            host, _, port = address.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or int(port) > 65535:
                raise ValueError("give each broker as HOST:PORT")
        return addresses

    @property
    def topic_names(self) -> Topics:
        chosen, prefix = self.topics, self.prefix
        names = Topics(
            chosen.events or f"{prefix}.events",
            chosen.predictions or f"{prefix}.predictions",
            chosen.alerts or f"{prefix}.alerts",
            chosen.dead_letters or f"{prefix}.dead-letters",
            chosen.changelog or f"{prefix}-models-changelog",
            chosen.history or f"{prefix}-models-history",
        )
        if any(names.count(name) > 1 for name in (names.events, names.changelog, names.history)):
            raise PipelineError(
                "topics.events, topics.changelog and topics.history each need a topic of their own"
            )
        own = [*chosen.sources, *chosen.labels]
        names.check_sources(own)
        if own:
            self.check_events_writable(
                f"The records of {', '.join(own)} would be copied into the events topic"
            )
        return names

    def check_events_writable(self, why: str) -> None:
        if (name := self.topics.events) and not self.topics.events_writable:
            raise PipelineError(
                f"{why}, but topics.events names {name}, and Granulo only reads your own topics. "
                "List it in topics.sources instead, or set topics.events_writable = true if "
                "Granulo may write to it."
            )

    @property
    def worker_group(self) -> str:
        return self.group or self.prefix

    @property
    def source_group(self) -> str:
        """It keeps the place in the topics that are copied."""
        return self.relay_group or f"{self.worker_group}-relay"

    def client_options(self) -> dict[str, Any]:
        """For any of kafka-python's clients."""
        where = {"bootstrap_servers": self.broker, "bootstrap_timeout_ms": CONNECT_SECONDS * 1000}
        return where | IDLE_OPTIONS | self.security.client_options()

    def producer_options(self) -> dict[str, Any]:
        return self.client_options() | {"max_request_size": REQUEST_BYTES}


@contextmanager
def plain_kafka_errors(settings: ClusterSettings) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from kafka.errors import AuthorizationError, KafkaError, KafkaTimeoutError

        from granulo.pipeline.kafka.handshake import check_handshake

        if not isinstance(error, KafkaError):
            raise
        cluster = f"Kafka at {', '.join(settings.broker)}"
        if isinstance(error, KafkaTimeoutError):
            check_handshake(settings.broker[0], settings.security)
            raise PipelineError(
                f"{cluster} does not answer. Check that it is running and whether it needs "
                "the security settings, or give its address with --broker HOST:PORT."
            ) from error
        advice = f". {RIGHTS}" if isinstance(error, AuthorizationError) else ""
        raise PipelineError(f"{cluster} refused a request: {error}{advice}") from error


@contextmanager
def admin_client(settings: ClusterSettings) -> Iterator["KafkaAdminClient"]:
    from kafka import KafkaAdminClient

    from granulo.pipeline.kafka.handshake import check_handshake

    check_handshake(settings.broker[0], settings.security)
    with (
        plain_kafka_errors(settings),
        closing(KafkaAdminClient(**settings.client_options())) as admin,
    ):
        yield admin
