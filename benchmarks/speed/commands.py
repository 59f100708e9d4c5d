"""How quickly commands start, and how fast `produce` sends."""

import os
import subprocess
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from kafka import KafkaProducer

from benchmarks.speed.contest import Plan
from benchmarks.tables import print_header, print_row
from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.kafka.partitioning import ByKey
from harness.versions import HERE, Version

GRANULO = "-m", "granulo"
SMALL_BACKTEST = *GRANULO, "backtest", "synthetic:sea", "--limit", "100"
WARM_UP = "from granulo.pipeline import warm_up as own; own.warm_up(own.ProcessorSettings())"
STARTS = (
    "`granulo --help`",
    "The first backtest, which compiles",
    "A worker's first warm-up, which compiles more",
    "A later backtest of 100 events",
)
PRODUCED_EVENTS = 300_000


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _run(*arguments: str, version: Version = HERE, **variables: str) -> float:
    """The CPU seconds that Python takes with these arguments."""
    before, environment = _children_cpu(), version.environment | variables
    command = version.python, "-P", *arguments
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return _children_cpu() - before


def _starts(version: Version, repeats: int) -> list[float]:
    run = partial(_run, version=version)
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as other:
        first, *later = (run(*SMALL_BACKTEST, NUMBA_CACHE_DIR=cache) for _ in range(1 + repeats))
        warm_up = run("-c", WARM_UP, NUMBA_CACHE_DIR=other)
    return [median(run(*GRANULO, "--help") for _ in range(repeats)), first, warm_up, median(later)]


def starting(plan: Plan) -> None:
    print_header("CPU seconds", *(version.name for version in plan.versions))
    columns = (_starts(version, plan.repeats) for version in plan.versions)
    for name, *seconds in zip(STARTS, *columns, strict=True):
        print_row(name, *(f"{own:.2f}" for own in seconds))


def producing(broker: str, folder: Path, values: list[bytes], plan: Plan) -> None:
    file = folder / "events.jsonl"
    file.write_bytes(b"\n".join(values))
    arguments = "produce", str(file), "--loop", f"--limit={PRODUCED_EVENTS}", f"--broker={broker}"
    cpu_seconds = median(_run(*GRANULO, *arguments) for _ in range(plan.repeats))
    print_header("Sending", "Events per CPU-second")
    print_row("`granulo produce`, from JSON Lines", f"{PRODUCED_EVENTS / cpu_seconds:,.0f}")
    cpu_seconds = median(_sending_alone(broker, values) for _ in range(plan.repeats))
    print_row("kafka-python's `send` in a bare loop", f"{PRODUCED_EVENTS / cpu_seconds:,.0f}")


def _sending_alone(broker: str, values: list[bytes]) -> float:
    """Tuned as `produce` is, but with no source to read and no acknowledgement checked."""
    collect_rarely()
    options = {"linger_ms": 50, "batch_size": 256 * 1024, "metrics_enabled": False}
    with closing(
        KafkaProducer(bootstrap_servers=broker, partitioner=ByKey(), **options)
    ) as producer:
        start = time.process_time()
        for value in islice(cycle(values), PRODUCED_EVENTS):
            producer.send("bare", value, b"stream")
        producer.flush()
        return time.process_time() - start
