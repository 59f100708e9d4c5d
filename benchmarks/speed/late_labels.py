"""Business streams with late labels through Kafka, beside Quix Streams with River's forest."""

import tempfile
from collections.abc import Iterator
from itertools import count, cycle, islice
from pathlib import Path

from benchmarks.backlog import fill, with_late_labels
from benchmarks.speed.contest import Contest, Plan, peer, with_quix
from benchmarks.speed.workers import compare
from harness.processes import local_kafka

DELAY = 1000  # events
LEARNED_FIRST = 200  # labels of each stream


def _laps(values: list[bytes]) -> Iterator[bytes]:
    """Each lap has its own ids, or its events would count as sent again, and teach nothing."""
    for lap in count():
        start = b'{"id":"%d-' % lap
        yield from (value.replace(b'{"id":"', start, 1) for value in values)


def measure(files: dict[str, Path], plan: Plan) -> None:
    peers = {
        "Quix Streams, River ARF": peer("quix_river_join"),
        "The same, with categories as numbers": peer("quix_river_join", "codes"),
    }
    streams = {name.encode(): _laps(with_late_labels(path, DELAY)) for name, path in files.items()}
    in_turns = ((key, next(values)) for key, values in cycle(streams.items()))
    with tempfile.TemporaryDirectory() as folder, local_kafka(Path(folder)) as broker:
        contest = Contest(broker, Path(folder))
        contest.events = plan.backlog  # each has a label, or nearly
        fill(broker, contest.source, 0, islice(in_turns, 2 * plan.backlog))
        # From when the labels have begun, since until then nothing is learned.
        warm_up = (DELAY + LEARNED_FIRST) * len(files)
        compare(contest, "Late labels", plan.workers | with_quix(peers), plan, warm_up)
