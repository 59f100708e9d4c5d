"""Storing a worker's partitions: their outputs are confirmed first, and their state after."""

import asyncio
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from granulo.pipeline.inputs.records import Record
from granulo.pipeline.storage.checkpoints import Writes
from granulo.pipeline.storage.writer import Rounds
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
        """Store every partition that has changed, if any has. Calls must not overlap.

        Each step waits until the broker has the one before, so a crash anywhere leaves a whole
        checkpoint. The caller then commits the group's offsets, which only show the lag.
        """
        started, self._planning = time.monotonic(), 0.0
        # 1. Take each partition's state at one offset: a segment of the journal, and snapshots.
        plans, rounds = await self._plan()
        if not plans:
            return None
        # 2. Wait for all the outputs up to there, and for the versions that the state will list.
        await self._send_history({n: plan.history.contents for n, plan in plans.items()})
        await self._outbox.confirm()
        # 3. Give a new partition an empty manifest, so that chunks with none always mean damage.
        await self._write({n: own.opening for n, own in rounds.items()})
        # 4. Write the changed chunks and their index, to slots that the last checkpoint left free.
        await self._write({n: own.chunks for n, own in rounds.items()})
        # 5. Write the manifest that points to them. From here on, this checkpoint counts.
        await self._write({n: own.manifest for n, own in rounds.items()})
        # 6. Delete the chunks and versions that it no longer needs, and former owners' keys.
        await self._write({n: own.deletions for n, own in rounds.items()})
        await self._send_history({n: plan.history.deletions for n, plan in plans.items()})

        size = sum(map(_size, chain.from_iterable(rounds.values())))
        rested = time.monotonic() + max(size / BYTES_PER_SECOND, REST * self._planning)
        self._due_at = max(started + self._settings.checkpoint_seconds, rested)
        return Written({number: plan.offset for number, plan in plans.items()}, size)

    async def _plan(self) -> tuple[dict[int, Plan], dict[int, Rounds]]:
        """One partition at a time, and in a thread, so that the others and the port go on."""
        plans, rounds = {}, {}
        for number in list(self._partitions):
            async with self._states[number]:
                if not (partition := self._partitions.get(number)) or partition.storage.is_saved:
                    continue
                plan = plans[number] = await self._in_thread(partition.storage.plan)
            writer = partition.storage.writer
            planning = partial(writer.plan, plan.parts, plan.offset, plan.digest)
            rounds[number] = await self._in_thread(planning)
            partition.storage.history.add_credit(writer.written)
        return plans, rounds

    async def _in_thread(self, planning: Callable[[], Result]) -> Result:
        def timed() -> Result:
            started, result = time.thread_time(), planning()
            self._planning += time.thread_time() - started
            return result

        return await asyncio.to_thread(timed)

    async def _write(self, by_partition: dict[int, Writes]) -> None:
        if some := {number: writes for number, writes in by_partition.items() if writes}:
            await self._table.write(some)

    async def _send_history(self, by_partition: dict[int, Writes]) -> None:
        for number, writes in by_partition.items():
            if writes:
                entries = [Record(0, key.encode(), value) for key, value in writes.items()]
                await self._outbox.send(self._settings.topic_names.history, number, entries)


def _size(writes: Writes) -> int:
    return sum(len(value or b"") for value in writes.values())
