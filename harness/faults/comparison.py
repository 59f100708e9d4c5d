"""What the workers published and stored, against one unbroken run over the same records."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from granulo.operations.stored import stored_streams
from granulo.pipeline.processor import Processor
from granulo.pipeline.records import KeyAndValue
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


def compare(settings: WorkerSettings, partitions: int) -> Comparison:
    result, names = Comparison(), settings.topic_names
    unbroken: list[Stream] = []
    for partition in range(partitions):
        processor = Processor(settings, partition)
        expected: dict[str, set[KeyAndValue]] = {kind: set() for kind in OUTPUTS}
        for records in read_all(settings.broker, names.events, partition):
            outputs = processor.process(records)
            result.records += len(records)
            for kind in OUTPUTS:
                expected[kind].update(getattr(outputs, kind))
        unbroken += processor.streams.values()

        for kind, wanted in expected.items():
            fetches = read_all(settings.broker, getattr(names, kind), partition)
            published = Counter((r.key, r.value) for records in fetches for r in records)
            result.expected[kind] += len(wanted)
            result.repeats += published.total() - len(published)
            result.errors[f"missing {kind}"] += len(wanted - published.keys())
            result.errors[f"differing {kind}"] += len(published.keys() - wanted)

    wanted_state, stored = _snapshots(unbroken), _snapshots(stored_streams(settings))
    result.expected["streams"] = len(wanted_state)
    for outcome in ("defaulted", "corrected", "expired"):
        result.expected[outcome] = sum(stream.join.outcomes[outcome] for stream in unbroken)
    result.errors["differing streams"] = sum(
        wanted_state.get(name) != stored.get(name) for name in wanted_state.keys() | stored.keys()
    )
    result.errors = +result.errors
    return result


def _snapshots(streams: Iterable[Stream]) -> dict[tuple[int, str], object]:
    return {(stream.partition, stream.name): contents(stream) for stream in streams}
