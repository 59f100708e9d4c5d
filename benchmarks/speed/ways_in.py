"""Every way into Granulo, on a small and a large input, in CPU time."""

import pickle
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks.backlog import with_late_labels
from benchmarks.speed import shapes
from benchmarks.speed.late_labels import DELAY
from benchmarks.tables import files_in, print_header, print_row
from harness.versions import Version, beside_option

SMALL, LARGE = 1_000, 50_000  # events
BUSINESS_FETCH = 2_000  # records
STOPWATCH = Path(__file__).with_name("stopwatch.py")


class Job(NamedTuple):
    events: int
    function: str  # of stopwatch.py
    arguments: tuple[Any, ...]


def _on_table(function: str, size: int) -> Job:
    return Job(size, function, (shapes.table(size),))


def _served(is_listed: bool, size: int) -> Job:
    events = min(size, 5_000)
    return Job(events, "serve", (shapes.table(size), events, size // 50 if is_listed else 1))


def _processed(shape: shapes.Shape, size: int) -> Job:
    events = max(int(size * shape.share), SMALL)
    return Job(events, "process", (shape.entries(events), shape.fetch, shape.settings))


WAYS: dict[str, Callable[[int], Job]] = {
    "`learn_many`": partial(_on_table, "learn_many"),
    "`predict_many`": partial(_on_table, "predict_many"),
    "`predict_one` and `learn_one`": partial(_on_table, "one_by_one"),
    "`serve`, an event in a request": partial(_served, False),
    "`serve`, a list in a request": partial(_served, True),
    "A backtest of a CSV file, with its report": partial(_on_table, "backtest_file"),
    "A backtest of a data frame, with its report": partial(_on_table, "backtest_frame"),
    **{name: partial(_processed, shape) for name, shape in shapes.SHAPES.items()},
}


class Stopwatches:
    """A process for each version. They take turns, so a slow spell falls on all alike."""

    def __init__(self, versions: list[Version], repeats: int, stack: ExitStack) -> None:
        self._versions, self._repeats = versions, repeats
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / shapes.PROTO_FILE).write_text(shapes.PROTO)
        self._job = folder / "job.pickle"
        self._processes: list[Any] = []
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        for version in versions:
            command = version.python, "-P", STOPWATCH
            process = subprocess.Popen(command, cwd=folder, env=version.environment, **pipes)
            self._processes.append(stack.enter_context(process))
            print(f"{version.name} is {self._answer(process)}")

    def seconds(self, job: Job, warms_up: bool = False) -> np.ndarray:
        """The median for each version."""
        self._job.write_bytes(pickle.dumps(job[1:]))
        rounds = [list(map(self._run, self._processes)) for _ in range(warms_up + self._repeats)]
        return np.median(rounds[warms_up:], axis=0)

    def print_header(self, title: str) -> None:
        names = [version.name for version in self._versions]
        print_header(title, "Events", *names, *["Ratio"] * (len(names) - 1))

    def _run(self, process: Any) -> float:
        print(self._job, file=process.stdin, flush=True)
        return float(self._answer(process))

    def _answer(self, process: Any) -> str:
        if not (line := process.stdout.readline()):
            raise click.ClickException("a stopwatch has stopped")
        return str(line.strip())


def _print_rates(name: str, events: int, seconds: np.ndarray) -> None:
    ratios = (f"{other / seconds[0]:.2f}" for other in seconds[1:])
    print_row(name, f"{events:,}", *(f"{events / own:,.0f}" for own in seconds), *ratios)


def _business(files: dict[str, Path]) -> Iterator[tuple[str, Job]]:
    for name, path in files.items():
        values = with_late_labels(path, DELAY)
        events = sum(b'"features"' in value for value in values)
        yield name, Job(events, "process", ([(b"s", v) for v in values], BUSINESS_FETCH, {}))


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--only", "words", multiple=True, default=[""], help="The ways with this text.")
@click.option("--repeats", default=3, help="Runs behind each median.")
@beside_option
def main(paths: list[Path], words: list[str], repeats: int, versions: list[Version]) -> None:
    """With PATHS, it times those business streams instead, with their labels late."""
    with ExitStack() as stack:
        watches = Stopwatches(versions, repeats, stack)
        watches.print_header("Events per CPU-second")
        if paths:
            events, seconds = 0, np.zeros(len(versions))
            for name, job in _business(files_in(paths)):
                _print_rates(name, job.events, own := watches.seconds(job))
                events, seconds = events + job.events, seconds + own
            _print_rates("**all**", events, seconds)
            return
        for name in [name for name in WAYS if any(word in name for word in words)]:
            for size in SMALL, LARGE:
                job = WAYS[name](size)
                _print_rates(name, job.events, watches.seconds(job, warms_up=size == SMALL))


if __name__ == "__main__":
    main()
