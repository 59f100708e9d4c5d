"""What the workers published and stored, against one unbroken run over the same records."""

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import orjson
from kafka import KafkaConsumer

from granulo.pipeline.inputs.records import Records
from granulo.pipeline.kafka.consuming import partitions_of
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.changelog import stored_streams
from granulo.pipeline.stream import Stream
from granulo.pipeline.worker.settings import WorkerSettings
from harness.contents import contents
from harness.reading import read_all

OUTPUTS = ("predictions", "alerts", "dead_letters")


@dataclass
class Comparison:
    records: int = 0
    expected: Counter[str] = field(default_factory=Counter)  # outputs, streams and ended waits
    repeats: int = 0  # identical, as promised
    errors: Counter[str] = field(default_factory=Counter)


def compare(settings: WorkerSettings, partitions: int, outcomes: Iterable[str]) -> Comparison:
    """A run that has not reached one of these outcomes has not tested it, and so fails."""
    result, names = Comparison(), settings.topic_names
    unbroken, readers, served = list[Stream](), settings.readers(), Counter[tuple[int, int]]()
    for partition in range(partitions):
        processor = Processor(settings, partition, readers=readers)
        expected: dict[str, set[tuple[bytes | None, Any]]] = {kind: set() for kind in OUTPUTS}
        for records in map(Records.of, read_all(settings.broker, names.events, partition)):
            readers.fetch(readers.unknown(records))
            outputs = processor.process(records)
            result.records += len(records)
            for kind in OUTPUTS:
                expected[kind].update((r.key, r.value) for r in getattr(outputs, kind))
        unbroken += processor.streams.values()

        for kind, wanted in expected.items():
            fetches = read_all(settings.broker, getattr(names, kind), partition)
            published = Counter((r.key, r.value) for records in fetches for r in records)
            result.expected[kind] += len(wanted)
            result.repeats += published.total() - len(published)
            result.errors[f"missing {kind}"] += len(wanted - published.keys())
            result.errors[f"differing {kind}"] += len(published.keys() - wanted)
            if settings.topics.sources and kind != "alerts":
                sources = (orjson.loads(value).get("source") for _, value in published)
                served.update((s["partition"], s["offset"]) for s in sources if s)  # or a command's
        alerts = [orjson.loads(value) for _, value in expected["alerts"]]
        kinds = Counter(alert["type"] for alert in alerts)
        result.expected.update(
            {f"{kind}s": kinds[kind] for kind in ("rollback", "pause", "forget")}
        )
        result.expected["erased events"] += sum(alert.get("events", 0) for alert in alerts)
    if settings.topics.sources:
        _check_sources(settings, served, unbroken, result)

    wanted_state, stored = _snapshots(unbroken), _snapshots(stored_streams(settings))
    result.expected["streams"] = len(wanted_state)
    for outcome in outcomes:
        result.expected[outcome] = sum(stream.outcomes[outcome] for stream in unbroken)
        result.errors[f"outcome never reached ({outcome})"] = int(not result.expected[outcome])
    if settings.labels.horizon:
        result.expected["kept tickets"] = sum(len(one.join.tickets.kept) for one in unbroken)
    result.errors["differing streams"] = sum(
        wanted_state.get(name) != stored.get(name) for name in wanted_state.keys() | stored.keys()
    )
    result.errors = +result.errors
    return result


def _check_sources(
    settings: WorkerSettings,
    served: Counter[tuple[int, int]],
    streams: list[Stream],
    result: Comparison,
) -> None:
    """Each source record has one prediction or dead letter, and each label by id one outcome."""
    with closing(KafkaConsumer(bootstrap_servers=settings.broker)) as consumer:
        events, labels = (
            consumer.end_offsets(partitions_of(consumer, topic))
            for topic in (*settings.topics.sources, *settings.topics.labels)
        )
    sent = {(tp.partition, offset) for tp, end in events.items() for offset in range(end)}
    outcomes = ("joined", "corrected", "duplicate", "orphan")
    taken = sum(
        int(s.join.store.counts.early) + sum(s.outcomes[o] for o in outcomes) for s in streams
    )
    result.expected["source records"] = len(sent) + sum(labels.values())
    result.expected["repeated copies"] = result.records - result.expected["source records"]
    result.errors["source records never applied"] = len(sent - served.keys())
    result.errors["source records applied twice"] = served.total() - len(served)
    if not settings.labels.horizon:
        result.errors["labels not applied once"] = abs(taken - sum(labels.values()))


def _snapshots(streams: Iterable[Stream]) -> dict[tuple[int, str], object]:
    return {(stream.partition, stream.name): contents(stream) for stream in streams}
