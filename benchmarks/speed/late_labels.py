"""Business streams with late labels through Kafka, beside Quix Streams with River's forest."""

import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.backlog import fill, with_late_labels
from benchmarks.speed.contest import Contest, peer, worker
from benchmarks.speed.workers import compare
from harness.processes import local_kafka

DELAY = 1000  # events
LEARNED_FIRST = 200  # labels of each stream
BACKLOG = 3_000_000  # records


def _in_turns(files: dict[str, Path]) -> Iterator[tuple[bytes, bytes]]:
    """One that ends starts again."""
    streams = {name.encode(): cycle(with_late_labels(path, DELAY)) for name, path in files.items()}
    return ((key, next(values)) for key, values in cycle(streams.items()))


def measure(files: dict[str, Path]) -> None:
    contenders = {
        "Granulo": worker(),
        "Quix Streams, River ARF": peer("quix_river_join"),
        "The same, with categories as numbers": peer("quix_river_join", "codes"),
    }
    with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
        contest = Contest(broker, Path(folder))
        fill(broker, contest.source, 0, islice(_in_turns(files), BACKLOG))
        # From when the labels have begun, since until then nothing is learned.
        compare(contest, "Late labels", contenders, 1, (DELAY + LEARNED_FIRST) * len(files))
