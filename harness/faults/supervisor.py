"""The workers, and the supervisor that starts one again when it exits."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.sharedctypes import RawValue
from pathlib import Path
from typing import Self

from harness.faults.injection import Controls, Stage, run_with_faults
from harness.faults.traffic import PARTITIONS
from harness.processes import wait_for

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["harness.faults.preload"])


class BrokenPromiseError(Exception):
    """The workers did something that they promise not to."""


class Worker:
    def __init__(self, arguments: list[str], log: Path, without: str | None, trap: int) -> None:
        self.log = log
        self.controls: Controls = RawValue(Controls, trap)
        self._process = FORK_SERVER.Process(
            target=run_with_faults, args=(arguments, self.controls, log, without)
        )
        self._process.start()

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def send(self, number: signal.Signals) -> None:
        if self._process.pid and self.exit_code is None:
            os.kill(self._process.pid, number)


class Supervisor:
    def __init__(self, arguments: list[str], folder: Path, without: str | None) -> None:
        self.workers: list[Worker] = []
        self.may_exit = False  # with a message, while Kafka is at fault
        self.exits = 0  # of that kind
        self._arguments, self._folder, self._without = arguments, folder, without
        self._all: list[Worker] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._all:
            worker.send(signal.SIGKILL)

    def start(self, trap: Stage | None = None) -> Worker:
        log = self._folder / f"worker-{len(self._all)}.log"
        worker = Worker(self._arguments, log, self._without, trap or 0)
        self._all.append(worker)
        self.workers.append(worker)
        return worker

    def end(self, worker: Worker, number: signal.Signals) -> None:
        self.workers.remove(worker)
        worker.send(number)
        wait_for(lambda: worker.exit_code is not None, "a worker to end")
        if worker.exit_code not in (0, -signal.SIGKILL):
            raise _bad_exit(worker)

    def catch(self, worker: Worker, stage: Stage, number: signal.Signals) -> None:
        """Returns once the worker has signalled itself there. It is no longer supervised."""
        worker.controls.signal, worker.controls.trap = number, stage
        self.workers.remove(worker)
        self.wait(lambda: not worker.controls.trap or worker.exit_code is not None, stage.name)
        if worker.controls.trap:
            raise _bad_exit(worker)
        if number == signal.SIGKILL:
            wait_for(lambda: worker.exit_code is not None, "a worker to die")

    def stored(self) -> list[int]:
        """How far the checkpoints have come, by partition."""
        return [max(w.controls.stored[p] for w in self._all) for p in range(PARTITIONS)]

    def serve(self, offsets: list[int], everyone: bool = True) -> None:
        """Wait until the input is stored up to there, with each worker playing its part."""
        before = {worker: worker.controls.checkpoints for worker in self.workers}

        def missing() -> int:
            return sum(max(end - at, 0) for at, end in zip(self.stored(), offsets, strict=True))

        def has_fallen(since: int) -> bool:
            return missing() < since

        def are_busy() -> bool:
            return all(w.controls.checkpoints > before.get(w, 0) for w in self.workers)

        while left := missing():  # however long it takes, so long as it moves
            self.wait(partial(has_fallen, left), "every partition to be served")
        self.wait(lambda: are_busy() or not everyone, "every worker to store something")

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() >= end, "a pause to end")

    def wait(self, condition: Callable[[], bool], what: str) -> None:
        def is_met() -> bool:
            self._restart_exited()
            return condition()

        try:
            wait_for(is_met, what)
        except TimeoutError as error:
            raise BrokenPromiseError(f"the workers sat idle: {error}") from None

    def _restart_exited(self) -> None:
        for worker in [worker for worker in self.workers if worker.exit_code is not None]:
            if not self.may_exit or worker.exit_code != 1 or "Traceback" in worker.log.read_text():
                raise _bad_exit(worker)
            self.exits += 1
            self.workers.remove(worker)
            self.start()


def _bad_exit(worker: Worker) -> BrokenPromiseError:
    last_words = worker.log.read_text().strip().rpartition("\n")[2]
    return BrokenPromiseError(f"{worker.log.stem} exited with {worker.exit_code}: {last_words}")
