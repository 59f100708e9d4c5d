"""One run of the harness, from empty topics to the comparison."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from signal import SIGTERM
from typing import NamedTuple

from kafka import KafkaConsumer

from granulo.cli.settings import load_settings
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.consuming import partitions_of
from granulo.pipeline.kafka.topics import prepare_topics
from harness.faults.brokers import Brokers
from harness.faults.catalogue import Faults
from harness.faults.comparison import Comparison, compare
from harness.faults.labels import Labels
from harness.faults.operator import Operator
from harness.faults.own_topics import OwnTopicsTraffic
from harness.faults.supervisor import BrokenPromiseError, Supervisor
from harness.faults.traffic import HEAD_START, PARTITIONS, Traffic

SHORT_TIMEOUTS = ("checkpoint_seconds=0.5", "session_seconds=2", f"topics.partitions={PARTITIONS}")
EAGER_COMPACTION = {
    "segment.ms": "5000",
    "min.cleanable.dirty.ratio": "0.01",
    "delete.retention.ms": "10000",
}


class Trial(NamedTuple):
    seed: int
    faults: int
    records: int = 0  # at least
    rate: float = 2000  # records a second
    only: str = ""  # the faults whose names match this expression
    without: str | None = None  # a safeguard
    own_topics: bool = False
    labels: str = "default"  # their kind
    fleet: int = 0  # more streams, beside the busy ones


def run_trial(
    trial: Trial, brokers: Brokers, folder: Path, say: Callable[[str], None] = print
) -> Comparison:
    """Raises `BrokenPromiseError` if the workers stop for no good reason, or sit idle."""
    prefix, addresses = f"faults-{secrets.token_hex(4)}", ",".join(brokers.addresses)
    with ExitStack() as stack:
        labels = Labels(trial.labels, trial.own_topics)
        given, sending = (
            SHORT_TIMEOUTS + labels.settings,
            (trial.seed, trial.rate, labels, trial.fleet),
        )
        traffic = Traffic(brokers.addresses, f"{prefix}.events", *sending)
        if trial.own_topics:
            traffic = own = OwnTopicsTraffic(brokers.addresses, prefix, *sending)
            stack.enter_context(own.registry)
            with brokers.admin() as admin:
                sizes = {name: {"num_partitions": size} for name, size in own.topics.items()}
                admin.create_topics(sizes, wait_for_metadata=True)
            given += own.settings
        settings = load_settings({"broker": addresses, "prefix": prefix, "assignments": given})
        prepare_topics(settings)
        brokers.configure(settings.topic_names.changelog, EAGER_COMPACTION)
        (folder / prefix).mkdir()
        arguments = [
            "--broker",
            addresses,
            "--prefix",
            prefix,
            *(f"--set={each}" for each in given),
        ]
        with Supervisor(arguments, folder / prefix, trial.without) as supervisor:
            catalogue = Faults(supervisor, brokers, traffic, settings.topic_names, trial.seed)
            operator = Operator(settings, traffic.streams.copy, trial.seed)
            _inject(trial, catalogue, supervisor, traffic, operator, say)
            # Commands have offsets too, and the last events come after them.
            ends = traffic.sent if trial.own_topics else _ends(brokers, settings.topic_names.events)
            supervisor.serve(ends, everyone=False)
            for worker in list(supervisor.workers):
                supervisor.end(worker, SIGTERM)
        try:
            return compare(settings, PARTITIONS, labels.outcomes)
        except PipelineError as error:
            raise BrokenPromiseError(str(error)) from error


def _inject(
    trial: Trial,
    catalogue: Faults,
    supervisor: Supervisor,
    traffic: Traffic,
    operator: Operator,
    say: Callable[[str], None],
) -> None:
    if not (plan := catalogue.plan(trial.faults, trial.only)):
        raise ValueError(f"no fault's name matches {trial.only!r}")
    supervisor.start()
    supervisor.start()
    traffic.stored = lambda: sum(supervisor.stored())
    traffic.start()
    try:
        supervisor.wait(lambda: sum(traffic.sent) >= HEAD_START, "the first records")
        catalogue.settle()
        operator.start()
        for number, (name, inject) in enumerate(plan, start=1):
            began = time.monotonic()
            inject()
            catalogue.settle()
            supervisor.may_exit = False
            if not traffic.is_alive():
                raise RuntimeError("the harness could not send its input")
            seconds = time.monotonic() - began
            say(f"{number:4} {name:42} {seconds:5.1f} s {sum(traffic.sent):11,} records")
        operator.finish()
        say(f"Commands that failed, by the start of the message: {dict(operator.failures)}")
        traffic.finish(trial.records)
    finally:
        operator.finish()
        traffic.finish()


def _ends(brokers: Brokers, topic: str) -> list[int]:
    with closing(KafkaConsumer(bootstrap_servers=brokers.addresses)) as consumer:
        ends = consumer.end_offsets(partitions_of(consumer, topic))
    return [end for _, end in sorted(ends.items())]
