"""Reading a worker's metrics port."""

import urllib.request
from contextlib import suppress


def scrape(port: int) -> list[str]:
    """A line for each series."""
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        return [line for line in response.read().decode().splitlines() if not line.startswith("#")]


def total(port: int, metric: str) -> float:
    """Over all its series; 0 while the worker starts."""
    with suppress(OSError):
        own = (line for line in scrape(port) if line.startswith((f"{metric} ", f"{metric}{{")))
        return sum(float(line.rpartition(" ")[2]) for line in own)
    return 0
