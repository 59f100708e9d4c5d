"""Workers on a backlog in real Kafka, with checkpoints and metrics on."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from pathlib import Path
from statistics import median

from msgspec.json import decode, encode

from benchmarks.backlog import fill, looped
from benchmarks.speed.contest import (
    SCRAPE_SECONDS,
    Contender,
    Contest,
    Plan,
    Timing,
    peer,
    with_quix,
    worker,
)
from benchmarks.speed.shapes import labels_late
from benchmarks.steady import key_of
from benchmarks.tables import print_header, print_row
from granulo.pipeline.worker.settings import WorkerSettings
from harness.processes import wait_for
from harness.scraping import scrape

PARTITIONS = WorkerSettings().topics.partitions
STREAMS, WARM_UP_EVENTS, LABEL_DELAY = 1_000, 2_000, 100
SCRAPED_STREAMS = 10_000

COLUMNS = ("Events per CPU-second", "Seconds timed", "Checkpoints", "Peak memory")


def _typical(timings: Sequence[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.per_cpu_second)[(len(timings) - 1) // 2]


def _cells(timing: Timing) -> tuple[str, ...]:
    return (
        f"{timing.per_cpu_second:,.0f}",
        f"{timing.seconds:.0f}",
        str(timing.checkpoints or ""),
        f"{timing.peak_bytes / 1e6:.0f} MB",
    )


def interleave(contest: Contest, values: list[bytes], streams: int, events: int) -> None:
    for partition in range(contest.partitions):
        keys = map(key_of, range(partition, streams, contest.partitions))
        share = looped(values, keys, events // contest.partitions)
        fill(contest.broker, contest.source, partition, share)


def fill_fleet(
    contest: Contest, values: list[bytes], streams: int, events: int, delay: int = 0
) -> None:
    """The streams take turns. Each has that many events, from its own place among the values."""
    for partition in range(contest.partitions):
        numbers = range(partition, streams, contest.partitions)
        own = [_stream(values, n, n * len(values) // streams, events, delay) for n in numbers]
        turns = chain.from_iterable(zip(*own, strict=True))
        fill(contest.broker, contest.source, partition, turns)


def _stream(
    values: list[bytes], number: int, start: int, events: int, delay: int
) -> Iterator[tuple[bytes, bytes]]:
    own = (values[at % len(values)] for at in range(start, start + events))
    if delay:
        own = (encode(record) for record in labels_late(delay, map(decode, own)))
    return zip(repeat(key_of(number)), own)


def beside_forwarder(broker: str, folder: Path, values: list[bytes], plan: Plan) -> None:
    interleave(contest := Contest(broker, folder), values, 1, plan.backlog)
    forwarder = {"Bare aiokafka, forwarding only": peer("bare_aiokafka")}
    compare(contest, "One stream", plan.workers | forwarder, plan)


def beside_peers(broker: str, folder: Path, values: list[bytes], plan: Plan) -> None:
    interleave(contest := Contest(broker, folder), values, 1, plan.backlog)
    others = {
        "Granulo, egnn": worker("--model", "egnn"),
        "Stock Faust, River ARF": peer("faust_river"),
        "Stock Faust, forwarding only": peer("stock_faust"),
        **with_quix({"Quix Streams, River ARF": peer("quix_river")}),
    }
    compare(contest, "One stream", plan.workers | others, plan)


def compare(
    contest: Contest, title: str, contenders: dict[str, Contender], plan: Plan, warm_up: int = 1
) -> None:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [
        [contest.time(one, plan.seconds, warm_up) for one in contenders.values()]
        for _ in range(plan.repeats)
    ]
    timings = [_typical(runs) for runs in zip(*rounds, strict=True)]
    print_header(title, *COLUMNS, "The first row ÷ this")
    for name, timing in zip(contenders, timings, strict=True):
        print_row(name, *_cells(timing), f"{timings[0].per_cpu_second / timing.per_cpu_second:.2f}")


def with_many_streams(broker: str, folder: Path, values: list[bytes], plan: Plan) -> None:
    """Older streams cost less, so every contender is timed on all of the same events."""
    contest = Contest(broker, folder, PARTITIONS)
    contest.events = STREAMS * WARM_UP_EVENTS
    fill_fleet(contest, values, STREAMS, WARM_UP_EVENTS, LABEL_DELAY)
    title = f"{STREAMS:,} interleaved streams, with late labels"
    compare(contest, title, plan.workers, plan._replace(seconds=math.inf))


def _scrape(port: int) -> tuple[float, int]:
    """The seconds that it took, and the number of series."""
    start = time.monotonic()
    series = len(scrape(port))
    return time.monotonic() - start, series


def scraping(broker: str, folder: Path, values: list[bytes], plan: Plan) -> None:
    """Every stream has had an event since the scrape before."""
    contest = Contest(broker, folder, PARTITIONS)
    scrapes: dict[str, list[tuple[float, int]]] = {"Keeping up": [], "On a backlog": []}
    interleave(contest, values, SCRAPED_STREAMS, SCRAPED_STREAMS)
    with contest.started(worker(), SCRAPED_STREAMS) as run:
        for _ in range(5 * plan.repeats):
            interleave(contest, values, SCRAPED_STREAMS, SCRAPED_STREAMS)
            wait_for(lambda: contest.size(run.sink) >= contest.size(contest.source), "the worker")
            scrapes["Keeping up"].append(_scrape(run.ports[0]))
        interleave(contest, values, SCRAPED_STREAMS, 400 * plan.repeats * SCRAPED_STREAMS)
        for _ in range(5 * plan.repeats):
            time.sleep(SCRAPE_SECONDS)
            scrapes["On a backlog"].append(_scrape(run.ports[0]))
    print_header(f"/metrics with {SCRAPED_STREAMS:,} streams", "Series", "Median", "Slowest")
    for name, results in scrapes.items():
        seconds, series = zip(*results, strict=True)
        print_row(name, f"{max(series):,}", f"{median(seconds):.2f} s", f"{max(seconds):.2f} s")
