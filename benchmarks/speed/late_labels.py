"""Business streams with late labels through Kafka, beside Quix Streams with River's forest."""

from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from benchmarks.backlog import fill, with_late_labels
from benchmarks.speed.contest import Contest, peer, worker
from benchmarks.speed.workers import compare

DELAY = 1000  # events
BACKLOG = 4_000_000  # records


def _in_turns(files: dict[str, Path]) -> Iterator[tuple[bytes, bytes]]:
    """One that ends starts again."""
    streams = {name.encode(): cycle(with_late_labels(path, DELAY)) for name, path in files.items()}
    return ((key, next(values)) for key, values in cycle(streams.items()))


def measure(broker: str, folder: Path, files: dict[str, Path], repeats: int) -> None:
    contest = Contest(broker, folder)
    fill(broker, contest.source, 0, islice(_in_turns(files), BACKLOG))
    contenders = {"Granulo": worker(), "Quix Streams, River ARF": peer("quix_river_join")}
    # From when the labels have begun, since until then nothing is learned.
    compare(contest, "Late labels", contenders, repeats, warm_up=2 * DELAY * len(files))
