"""How long E-CFMM's fits take on noise, and how long they keep another thread waiting."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product

import numpy as np

from granulo.models.arrays import Batch
from granulo.models.catalogue import KINDS
from granulo.models.model import Model

EVENTS = 1250  # enough for a fit on a full window under either preset
BEAT_SECONDS = 0.01
SHAPES = ((8, 2), (100, 10), (100, 1000), (2000, 10))  # columns, classes


@contextmanager
def _heartbeats() -> Iterator[list[float]]:
    """The times at which a thread like the Kafka client's gets to run."""
    beats, done = [time.perf_counter()], threading.Event()

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            beats.append(time.perf_counter())

    thread = threading.Thread(target=beat)
    thread.start()
    try:
        yield beats
    finally:
        done.set()
        thread.join()
        beats.append(time.perf_counter())


def _measure(preset: str, columns: int, classes: int) -> str:
    model = Model("ecfmm", columns, KINDS["ecfmm"].settings.PAPER if preset == "paper" else {})
    random, seconds = np.random.default_rng(0), []
    with _heartbeats() as beats:
        for _ in range(EVENTS // 10):
            values, labels = random.random((10, columns)), random.integers(classes, size=10)
            started = time.perf_counter()
            model.process(Batch(values, values, labels, classes))
            seconds.append(time.perf_counter() - started)
    return f"{max(seconds):.2f} s | {np.diff(beats).max():.2f} s | {EVENTS / sum(seconds):.0f}"


def main() -> None:
    _measure("default", 2, 2)  # loads the kernels
    print("| Preset | Columns | Classes | Longest fit | Longest wait | Events a second |")
    print("|---|---|---|---|---|---|")
    for preset, (columns, classes) in product(("default", "paper"), SHAPES):
        print(f"| {preset} | {columns} | {classes} | {_measure(preset, columns, classes)} |")


if __name__ == "__main__":
    main()
