"""Storing a worker's partitions: their outputs are confirmed first, and their state after."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

from granulo.pipeline.storage.checkpoints import Writes
from granulo.pipeline.worker.model_table import ModelTable
from granulo.pipeline.worker.outbox import Outbox
from granulo.pipeline.worker.partition import Partition
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.storing import Plan

Result = TypeVar("Result")

# A large checkpoint puts off the next, by its size or by a multiple of the CPU time that it took.
BYTES_PER_SECOND, REST = 10e6, 6


class Written(NamedTuple):
    offsets: dict[int, int]  # by partition
    size: int


class Checkpointer:
    def __init__(
        self,
        settings: WorkerSettings,
        partitions: Mapping[int, Partition],
        states: Mapping[int, asyncio.Lock],
        outbox: Outbox,
        table: ModelTable,
    ) -> None:
        """A partition stands still while its lock in `states` is held."""
        self._settings = settings
        self._partitions, self._states = partitions, states
        self._outbox, self._table = outbox, table
        self._due_at = 0.0
        self._planning = 0.0  # CPU seconds, of the present checkpoint

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_at

    async def write(self) -> Written | None:
        """None if nothing has changed. Calls must not overlap."""
        started, self._planning = time.monotonic(), 0.0
        plans, rounds = await self._plan()
        if not plans:
            return None
        await self._send_history({n: plan.history.contents for n, plan in plans.items()})
        await self._outbox.confirm()
        for writes in zip_longest(*rounds, fillvalue={}):
            await self._table.write(dict(zip(plans, writes, strict=True)))
        await self._send_history({n: plan.history.deletions for n, plan in plans.items()})

        size = sum(map(_size, chain.from_iterable(rounds)))
        rested = time.monotonic() + max(size / BYTES_PER_SECOND, REST * self._planning)
        self._due_at = max(started + self._settings.checkpoint_seconds, rested)
        return Written({number: plan.offset for number, plan in plans.items()}, size)

    async def _plan(self) -> tuple[dict[int, Plan], list[list[Writes]]]:
        """One partition at a time, and in a thread, so that the others and the port go on."""
        plans, rounds = {}, []
        for number in list(self._partitions):
            async with self._states[number]:
                if not (partition := self._partitions.get(number)) or partition.storage.is_saved:
                    continue
                plan = plans[number] = await self._in_thread(partition.storage.plan)
            writer = partition.storage.writer
            rounds.append(await self._in_thread(partial(writer.plan, plan.parts, plan.offset)))
            partition.storage.history.add_credit(writer.written)
        return plans, rounds

    async def _in_thread(self, planning: Callable[[], Result]) -> Result:
        def timed() -> Result:
            started, result = time.thread_time(), planning()
            self._planning += time.thread_time() - started
            return result

        return await asyncio.to_thread(timed)

    async def _send_history(self, by_partition: dict[int, Writes]) -> None:
        for number, writes in by_partition.items():
            if writes:
                entries = ((key.encode(), value) for key, value in writes.items())
                await self._outbox.send(self._settings.topic_names.history, number, entries)


def _size(writes: Writes) -> int:
    return sum(len(value or b"") for value in writes.values())
