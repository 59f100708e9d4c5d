"""Starting the programs that benchmarks and tests run against, all on loopback."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from random import SystemRandom
from typing import Any, TypeVar

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
SCRIPTS = Path(__file__).parents[1] / "scripts"
START_SECONDS = 400  # the first start downloads it
# Below the ports that the system gives to clients, which could take a server's while it is down.
# Each test process has its own, as a port stays free for seconds before its server starts.
SHARES, _SHARE = 4, int(os.environ.get("PYTEST_XDIST_WORKER", "gw3").removeprefix("gw"))
PORTS = range(12_000 + 2 * (_SHARE % SHARES), 32_000, 2 * SHARES)
_ports = cycle(SystemRandom().sample(PORTS, len(PORTS)))

Result = TypeVar("Result")


def free_port() -> int:
    """One whose successor is free too, as Kafka's controller takes that."""
    while True:
        port = next(_ports)
        with socket.socket() as first, socket.socket() as second, suppress(OSError):
            first.bind(("127.0.0.1", port))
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
    port = port or free_port()
    with _listening(
        [SCRIPTS / "local-kafka", str(port), folder], port, folder / "kafka.log", **options
    ):
        yield f"127.0.0.1:{port}"


@contextmanager
def local_registry(folder: Path) -> Iterator[str]:
    """Yields the URL of its Confluent API."""
    port = free_port()
    with _listening([SCRIPTS / "local-registry", str(port)], port, folder / "registry.log"):
        yield f"http://127.0.0.1:{port}/apis/ccompat/v6"


@contextmanager
def _listening(
    command: Sequence[str | Path], port: int, log: Path, **options: Any
) -> Iterator[None]:
    with running(command, log, **options) as server:

        def is_listening() -> bool:
            if server.poll() is not None:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-3000:]}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_for(is_listening, f"{command[0]} to start", START_SECONDS)
        yield
