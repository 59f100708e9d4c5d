"""The real worker, patched from outside so that it can be caught at a chosen moment."""

import asyncio
import ctypes
import os
import signal
import sys
from collections.abc import Mapping
from enum import IntEnum, auto
from pathlib import Path
from typing import Any

from faust.tables.base import Collection
from faust.tables.recovery import Recovery

from benchmarks.faults.traffic import PARTITIONS
from granulo import cli
from pipeline.checkpoints import MANIFEST, Ledger, Owner, Writes
from pipeline.worker import owner as owning
from pipeline.worker.faust_internals import Fetch
from pipeline.worker.input_log import InputLog
from pipeline.worker.model_table import ModelTable
from pipeline.worker.partition import Partition


class Stage(IntEnum):
    """Those of a checkpoint, in order, and then those of a recovery."""

    BEFORE_OUTPUTS_ARE_CONFIRMED = auto()
    BEFORE_THE_CHUNKS = auto()
    AMID_THE_CHUNKS = auto()
    BEFORE_THE_MANIFEST = auto()
    AMID_THE_DELETIONS = auto()
    BEFORE_THE_COMMIT = auto()
    AMID_RECOVERY = auto()
    AT_THE_END_OF_RECOVERY = auto()


CHECKPOINT_STAGES = [stage for stage in Stage if stage < Stage.AMID_RECOVERY]
RECOVERY_STAGES = [stage for stage in Stage if stage >= Stage.AMID_RECOVERY]


class Wire(ctypes.Structure):
    """Memory that the harness shares with one worker. It has no lock for a kill to leave held."""

    _fields_ = (
        ("trap", ctypes.c_int),  # a stage, which the worker clears as it gets there
        ("signal", ctypes.c_int),  # that it then sends itself
        ("drops", ctypes.c_int),  # fetches still to be lost on their way to the agent
        ("checkpoints", ctypes.c_int),
        ("stored", ctypes.c_int64 * PARTITIONS),  # each partition's offset in its last checkpoint
    )


def run_rigged(arguments: list[str], wire: Wire, log: Path, without: str | None) -> None:
    with log.open("ab") as output:
        os.dup2(output.fileno(), sys.stderr.fileno())
    _rig_checkpoints(wire)
    _rig_recovery(wire)
    _rig_fetches(wire)
    if without:
        SAFEGUARDS[without]()
    sys.argv = ["granulo", "worker", *arguments]
    cli.main()


def _patch(owner: type, name: str, replacement: Any) -> None:
    getattr(owner, name)  # so that a renamed method fails here, and isn't left unpatched
    setattr(owner, name, replacement)


def _springs(wire: Wire, stage: Stage) -> bool:
    if wire.trap != stage:
        return False
    wire.trap = 0
    return True


def _rig_checkpoints(wire: Wire) -> None:
    plan, write, commit = Partition.plan_checkpoint, ModelTable.write, InputLog.commit

    def reach(stage: Stage) -> None:
        if _springs(wire, stage):
            signal.raise_signal(wire.signal)

    def rigged_plan(partition: Partition, topic_id: str) -> list[Writes]:
        reach(Stage.BEFORE_OUTPUTS_ARE_CONFIRMED)
        return plan(partition, topic_id)

    async def rigged_write(table: ModelTable, by_partition: dict[int, Writes]) -> None:
        entries = [entry for writes in by_partition.values() for entry in writes.items()]
        if any(value is None for _, value in entries):
            midway = Stage.AMID_THE_DELETIONS
        elif all(key.endswith(MANIFEST) for key, _ in entries):
            midway = None
            reach(Stage.BEFORE_THE_MANIFEST)
        else:
            midway = Stage.AMID_THE_CHUNKS
            reach(Stage.BEFORE_THE_CHUNKS)
        if midway and wire.trap == midway:
            halves = {p: dict(list(w.items())[: len(w) // 2]) for p, w in by_partition.items()}
            await write(table, halves)
            reach(midway)
        await write(table, by_partition)

    async def rigged_commit(source: InputLog, offsets: Mapping[int, int]) -> None:
        reach(Stage.BEFORE_THE_COMMIT)
        for partition, offset in offsets.items():
            wire.stored[partition] = offset
        wire.checkpoints += bool(offsets)
        await commit(source, offsets)

    _patch(Partition, "plan_checkpoint", rigged_plan)
    _patch(ModelTable, "write", rigged_write)
    _patch(InputLog, "commit", rigged_commit)


def _rig_recovery(wire: Wire) -> None:
    def hold(owner: type, name: str, stage: Stage) -> None:
        """At that stage, the recovery waits until the next rebalance has begun."""
        method = getattr(owner, name)

        async def held(service: Any, *arguments: Any) -> None:
            rebalance = service.app.rebalancing_count
            is_held = _springs(wire, stage)
            while is_held and service.app.rebalancing_count == rebalance:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            await method(service, *arguments)

        _patch(owner, name, held)

    hold(Collection, "on_changelog_event", Stage.AMID_RECOVERY)
    hold(Recovery, "on_recovery_completed", Stage.AT_THE_END_OF_RECOVERY)


def _rig_fetches(wire: Wire) -> None:
    """Faust loses fetches around a rebalance, but only when the timing is unlucky."""
    apply = owning.Owner.apply

    async def lossy_apply(owner: owning.Owner, fetch: Fetch) -> None:
        if wire.drops:
            wire.drops -= 1
        else:
            await apply(owner, fetch)

    _patch(owning.Owner, "apply", lossy_apply)


def _remove_fencing() -> None:
    """Every owner of a partition writes under the same keys."""
    start = Ledger.__init__

    def unfenced(ledger: Ledger, partition: int, token: str, _: Any, loaded: Any) -> None:
        start(ledger, partition, token, {}, loaded)  # so it finds no older keys to delete
        ledger.owner = Owner(partition, 1, "shared")

    _patch(Ledger, "__init__", unfenced)


def _remove_gap_check() -> None:
    """Whatever Faust hands over is taken to follow on. The processor skips what it has had."""

    async def follows_on(partition: Partition, fetch: Fetch) -> bool:
        return bool(fetch.records[0].offset >= partition.processor.offset)

    async def never_catch_up(*_: Any) -> int:
        return 0

    _patch(Partition, "follows_on", follows_on)
    _patch(Partition, "catch_up_if_quiet", never_catch_up)


SAFEGUARDS = {"fencing": _remove_fencing, "gap-check": _remove_gap_check}
