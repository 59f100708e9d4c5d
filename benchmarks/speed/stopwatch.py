"""Times one version of Granulo on the jobs that `ways_in.py` sends it.

It runs as a script under any version, so it imports nothing else of the benchmarks. For each line
of input, the path of a pickled job, it prints that job's CPU seconds.
"""

import http.client
import logging
import pickle
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import psutil
from click.testing import CliRunner

import granulo
from granulo.cli.commands.backtest import backtest
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.warm_up import warm_up

Table = dict[str, list[Any]]  # by column, with the label last
Entries = list[tuple[bytes, bytes]]  # keys and values

LEAST_SECONDS = 0.3  # for which a short job is repeated
SERVER_SECONDS = 120  # to start, as it may have to compile


def as_fetches(entries: Entries, size: int) -> list[Any]:
    """This is all that differs between versions: before 0.3 a fetch was a list."""
    try:
        own: Any = import_module("granulo.pipeline.inputs.records")
    except ModuleNotFoundError:
        own = import_module("granulo.pipeline.records")
    gather = own.Records.of if hasattr(own, "Records") else list
    records = [own.Record(offset, *entry) for offset, entry in enumerate(entries)]
    return [gather(records[start : start + size]) for start in range(0, len(records), size)]


def timed(work: Callable[[], object]) -> float:
    start, runs = time.process_time(), 0
    while (seconds := time.process_time() - start) < LEAST_SECONDS:
        work()
        runs += 1
    return seconds / runs


def process(entries: Entries, fetch: int, settings: dict[str, Any]) -> float:
    fetches, chosen = as_fetches(entries, fetch), ProcessorSettings(**settings)

    def work() -> None:
        processor = Processor(chosen)
        for outputs in map(processor.process, fetches):
            _ = outputs.predictions
            if outputs.dead_letters:
                raise RuntimeError(f"a record was refused: {outputs.dead_letters[0]}")

    return timed(work)


def _split(table: Table) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.DataFrame(table)
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def _learned(features: pd.DataFrame, labels: pd.Series) -> Any:
    (model := granulo.Classifier()).learn_many(features, labels)
    return model


def learn_many(table: Table) -> float:
    features, labels = _split(table)
    return timed(lambda: _learned(features, labels))


def predict_many(table: Table) -> float:
    features, labels = _split(table)
    model = _learned(features, labels)
    return timed(lambda: model.predict_many(features))


def one_by_one(table: Table, new_model: Callable[[], Any] | None = None) -> float:
    features, labels = _split(table)
    rows = list(zip(features.to_dict("records"), labels.tolist(), strict=True))

    def work() -> None:
        model = (new_model or granulo.Classifier)()
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)

    return timed(work)


def backtest_frame(table: Table) -> float:
    frame = pd.DataFrame(table)
    return timed(lambda: granulo.backtest(frame).report())


def backtest_file(table: Table) -> float:
    pd.DataFrame(table).to_csv("table.csv", index=False)
    return command("table.csv", "--report", "report.html")


def command(*arguments: str) -> float:
    """`granulo backtest`, less its start-up."""

    def work() -> None:
        if failure := CliRunner().invoke(backtest, [*arguments, "--json"]).exception:
            raise failure

    return timed(work)


def serve(table: Table, events: int, at_once: int) -> float:
    """The server's own time, for that many of the table's rows, from a model of them all."""
    features, labels = _split(table)
    _learned(features, labels).save("served.granulo")
    rows = [{"features": row} for row in features[:events].to_dict("records")]
    asked = [
        rows[at : at + at_once] if at_once > 1 else rows[at] for at in range(0, events, at_once)
    ]
    bodies = list(map(orjson.dumps, asked))
    with _server("served.granulo") as (server, connection):

        def ask(body: bytes) -> None:
            connection.request("POST", "/predict", body)
            answer = (response := connection.getresponse()).read()
            if response.status != http.HTTPStatus.OK:
                raise RuntimeError(answer)

        ask(bodies[0])
        start, runs = sum(server.cpu_times()[:2]), 0
        while (seconds := sum(server.cpu_times()[:2]) - start) < 2 * LEAST_SECONDS:
            list(map(ask, bodies))
            runs += 1
        return seconds / runs


@contextmanager
def _server(file: str) -> Iterator[tuple[psutil.Process, http.client.HTTPConnection]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = sys.executable, "-m", "granulo", "serve", file, f"--port={port}"
    server = subprocess.Popen(arguments, stderr=subprocess.DEVNULL)
    try:
        deadline = time.monotonic() + SERVER_SECONDS
        while not _is_ready(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("granulo serve did not start")
            time.sleep(0.1)
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            yield psutil.Process(server.pid), connection
    finally:
        server.kill()
        server.wait()


def _is_ready(port: int) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == http.HTTPStatus.OK
    return False


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warm_up(ProcessorSettings())
    print(Path(granulo.__file__).parent, flush=True)
    for line in sys.stdin:
        name, arguments = pickle.loads(Path(line.strip()).read_bytes())
        print(globals()[name](*arguments), flush=True)
