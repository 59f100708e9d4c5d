"""Starting the programs that benchmarks and tests run against, all on loopback."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
LOCAL_KAFKA = Path(__file__).parents[1] / "scripts" / "local-kafka"
KAFKA_START_SECONDS = 400  # the first start downloads it

Result = TypeVar("Result")


def free_port() -> int:
    """One whose successor is free too, as Kafka's controller takes that."""
    while True:
        with socket.socket() as first, socket.socket() as second, suppress(OSError, OverflowError):
            first.bind(("127.0.0.1", 0))
            port: int = first.getsockname()[1]
            second.bind(("127.0.0.1", port + 1))
            return port


def wait_for(condition: Callable[[], Result | None], what: str, seconds: float = 90) -> Result:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return result


@contextmanager
def running(
    command: Sequence[str | Path], log: Path, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def local_kafka(folder: Path, port: int | None = None, **options: Any) -> Iterator[str]:
    """Yields the broker's address. Leaving kills it; the same folder and port bring it back."""
    port, log = port or free_port(), folder / "kafka.log"
    with running([LOCAL_KAFKA, str(port), folder], log, **options) as broker:

        def is_listening() -> bool:
            if broker.poll() is not None:
                raise RuntimeError(f"Kafka did not start:\n{log.read_text()[-3000:]}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_listening, "Kafka to start", KAFKA_START_SECONDS)
        yield f"127.0.0.1:{port}"
