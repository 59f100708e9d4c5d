"""How time and memory grow with ten times the categories, the waiting events or a file's rows."""

import random
import resource
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from benchmarks.events import Event, predictions
from benchmarks.tables import print_header, print_row
from granulo.cli.commands.backtest import backtest
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import Budgets, ProcessorSettings
from granulo.pipeline.warm_up import warm_up
from granulo.producers.synthetic.concepts import Sea
from granulo.producers.synthetic.generator import BLOCK_EVENTS

CATEGORY_EVENTS, CATEGORY_FEATURES = 200_000, 5
WAITING_FEATURES = 20

Work = Callable[[], object]


def _processing(events: Iterator[Event], budgets: Budgets) -> Work:
    return lambda: deque(predictions(Processor(ProcessorSettings(budgets=budgets)), events), 0)


def categories(values: int, _: Path) -> Work:
    def events() -> Iterator[Event]:
        chance = random.Random(0)
        for _ in range(CATEGORY_EVENTS):
            drawn = [chance.randrange(values) for _ in range(CATEGORY_FEATURES)]
            features = {f"c{i}": f"v{value}" for i, value in enumerate(drawn)}
            yield {"features": features, "label": drawn[0] % 10 == 0}

    return _processing(events(), Budgets())


def waiting_events(count: int, _: Path) -> Work:
    def records() -> Iterator[Event]:
        chance = random.Random(0)
        for number in range(count):
            features = {f"x{i}": number % 2 + chance.random() for i in range(WAITING_FEATURES)}
            yield {"id": number, "features": features}
        for number in map(int, np.random.default_rng(0).permutation(count)):
            yield {"id": number, "label": number % 2}

    return _processing(records(), Budgets(waiting_events=count, waiting_bytes=2**30))


def rows(count: int, folder: Path) -> Work:
    with (path := folder / "sea.csv").open("w") as file:
        file.write("a,b,c,label\n")
        for features, labels in islice(Sea().draws(), count // BLOCK_EVENTS):
            np.savetxt(file, np.column_stack([features, labels]), "%.4f,%.4f,%.4f,%d")
    return lambda: CliRunner().invoke(backtest, [str(path)], catch_exceptions=False)


SIZES = {
    categories: (1_000, 10_000, 100_000, 1_000_000),
    waiting_events: (100_000, 1_000_000),
    rows: (500_000, 5_000_000),
}


def _measure(prepare: Callable[[int, Path], Work], size: int) -> tuple[float, float]:
    """CPU seconds, and the megabytes that it adds to the peak of this process's memory."""
    warm_up(ProcessorSettings())
    with tempfile.TemporaryDirectory() as folder:
        work = prepare(size, Path(folder))
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.process_time() - start, (peak - before) / 1e3


def main() -> None:
    print_header("Of", "Size", "CPU seconds", "Memory added")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for prepare, sizes in SIZES.items():
            for size in sizes:
                seconds, megabytes = pool.submit(_measure, prepare, size).result()
                print_row(prepare.__name__, f"{size:,}", f"{seconds:.1f}", f"{megabytes:.0f} MB")


if __name__ == "__main__":
    main()
