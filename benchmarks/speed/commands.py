"""How quickly commands start, and how fast `produce` sends."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from kafka import KafkaProducer

from benchmarks.tables import print_header, print_row
from granulo.pipeline.garbage import collect_rarely
from granulo.pipeline.kafka.partitioning import ByKey

GRANULO = [sys.executable, "-m", "granulo"]
SMALL_BACKTEST = ("backtest", "synthetic:sea", "--limit", "100")
PRODUCED_EVENTS = 300_000


def _children_cpu() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _run(*arguments: str, **variables: str) -> tuple[float, float]:
    """The seconds that it took, and its CPU seconds."""
    start, cpu_before = time.monotonic(), _children_cpu()
    subprocess.run(
        [*GRANULO, *arguments], env=os.environ | variables, check=True, capture_output=True
    )
    return time.monotonic() - start, _children_cpu() - cpu_before


def starting(repeats: int) -> None:
    print_header("Start", "Seconds")
    print_row("`granulo --help`", f"{median(_run('--help')[0] for _ in range(repeats)):.2f}")
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (
            _run(*SMALL_BACKTEST, NUMBA_CACHE_DIR=cache)[0] for _ in range(1 + repeats)
        )
    print_row("The first backtest, which compiles", f"{first:.0f}")
    print_row("A later backtest of 100 events", f"{median(later):.2f}")


def producing(broker: str, folder: Path, values: list[bytes], repeats: int) -> None:
    file = folder / "events.jsonl"
    file.write_bytes(b"\n".join(values))
    arguments = "produce", str(file), "--loop", f"--limit={PRODUCED_EVENTS}", f"--broker={broker}"
    cpu_seconds = median(_run(*arguments)[1] for _ in range(repeats))
    print_header("Sending", "Events per CPU-second")
    print_row("`granulo produce`, from JSON Lines", f"{PRODUCED_EVENTS / cpu_seconds:,.0f}")
    cpu_seconds = median(_sending_alone(broker, values) for _ in range(repeats))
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
