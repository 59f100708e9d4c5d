"""Workers on a backlog in real Kafka, with checkpoints and metrics on."""

import time
import urllib.request
from pathlib import Path
from statistics import median

from benchmarks.backlog import fill, looped
from benchmarks.contest import Command, Contest, Timing, peer, worker
from benchmarks.processes import free_port, wait_for
from benchmarks.tables import print_header, print_row
from models.catalogue import DEFAULT_MODEL
from pipeline.worker.settings import WorkerSettings

WORKER_SECONDS = 11 * WorkerSettings().checkpoint_seconds  # so ten checkpoints at least
PEER_SECONDS = 10
BACKLOG = 12_000_000
PARTITIONS = WorkerSettings().topics.partitions
STREAMS, WARM_UP_EVENTS = 1_000, 2_000
SCRAPED_STREAMS = 10_000

COLUMNS = ("Events per CPU-second", "Seconds timed", "Peak memory")


def _typical(timings: list[Timing]) -> Timing:
    return sorted(timings, key=lambda timing: timing.per_cpu_second)[(len(timings) - 1) // 2]


def _cells(timing: Timing) -> tuple[str, ...]:
    return (
        f"{timing.per_cpu_second:,.0f}",
        f"{timing.seconds:.0f}",
        f"{timing.peak_bytes / 1e6:.0f} MB",
    )


def _interleave(contest: Contest, values: list[bytes], streams: int, events: int) -> None:
    for partition in range(PARTITIONS):
        keys = [b"stream-%d" % number for number in range(partition, streams, PARTITIONS)]
        fill(contest.broker, contest.source, partition, looped(values, keys, events // PARTITIONS))


def beside_peers(broker: str, folder: Path, values: list[bytes], repeats: int) -> None:
    contest = Contest(broker, folder)
    fill(broker, contest.source, 0, looped(values, [b"stream"], BACKLOG))
    contenders: dict[str, tuple[Command, float]] = {
        f"Granulo, {DEFAULT_MODEL}": (worker(), WORKER_SECONDS),
        "Granulo, egnn": (worker("--model", "egnn"), WORKER_SECONDS),
        "Stock Faust, River ARF": (peer("faust_river"), PEER_SECONDS),
        "Stock Faust, forwarding only": (peer("stock_faust"), PEER_SECONDS),
        "Quix Streams, River ARF": (peer("quix_river"), PEER_SECONDS),
        "Bare aiokafka, forwarding only": (peer("bare_aiokafka"), PEER_SECONDS),
    }
    print_header("One stream", *COLUMNS, "The first row ÷ this")
    first = None
    for name, (command, seconds) in contenders.items():
        timing = _typical([contest.time(command, seconds) for _ in range(repeats)])
        first = first or timing
        print_row(name, *_cells(timing), f"{first.per_cpu_second / timing.per_cpu_second:.2f}")


def with_many_streams(broker: str, folder: Path, values: list[bytes], repeats: int) -> None:
    contest, warm_up = Contest(broker, folder, PARTITIONS), STREAMS * WARM_UP_EVENTS
    _interleave(contest, values, STREAMS, warm_up + BACKLOG)
    print_header(f"{STREAMS:,} interleaved streams", *COLUMNS)
    for name, copies in {"One worker": 1, "Two workers, together": 2}.items():
        runs = [contest.time(worker(), WORKER_SECONDS, warm_up, copies) for _ in range(repeats)]
        print_row(name, *_cells(_typical(runs)))


def _scrape(port: int) -> tuple[float, int]:
    """The seconds that it took, and the number of series."""
    start = time.monotonic()
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        series = sum(not line.startswith(b"#") for line in response)
    return time.monotonic() - start, series


def scraping(broker: str, folder: Path, values: list[bytes], repeats: int) -> None:
    """Every stream has had an event since the scrape before."""
    contest, port = Contest(broker, folder, PARTITIONS), free_port()
    scrapes: dict[str, list[tuple[float, int]]] = {"Keeping up": [], "On a backlog": []}
    _interleave(contest, values, SCRAPED_STREAMS, SCRAPED_STREAMS)
    with contest.started(worker("--metrics-port", str(port)), SCRAPED_STREAMS) as run:
        for _ in range(5 * repeats):
            _interleave(contest, values, SCRAPED_STREAMS, SCRAPED_STREAMS)
            wait_for(lambda: contest.size(run.sink) >= contest.size(contest.source), "the worker")
            scrapes["Keeping up"].append(_scrape(port))
        _interleave(contest, values, SCRAPED_STREAMS, 100 * repeats * SCRAPED_STREAMS)
        for _ in range(5 * repeats):
            time.sleep(5)
            scrapes["On a backlog"].append(_scrape(port))
    print_header(f"/metrics with {SCRAPED_STREAMS:,} streams", "Series", "Median", "Slowest")
    for name, results in scrapes.items():
        seconds, series = zip(*results, strict=True)
        print_row(name, f"{max(series):,}", f"{median(seconds):.2f} s", f"{max(seconds):.2f} s")
