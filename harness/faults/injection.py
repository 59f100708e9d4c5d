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

from granulo.cli import main as cli
from granulo.pipeline.processor import Processor
from granulo.pipeline.storage.checkpoints import MANIFEST, WriterId, Writes
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker.faust_internals import Fetch
from granulo.pipeline.worker.input_log import InputLog
from granulo.pipeline.worker.manager import PartitionManager
from granulo.pipeline.worker.model_table import ModelTable
from granulo.pipeline.worker.partition import Partition
from granulo.pipeline.worker.storing import Plan, Storage
from harness.faults.traffic import PARTITIONS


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


class Controls(ctypes.Structure):
    """Memory that the harness shares with one worker. It has no lock for a kill to leave held."""

    _fields_ = (
        ("trap", ctypes.c_int),  # a stage, which the worker clears as it gets there
        ("signal", ctypes.c_int),  # that it then sends itself
        ("drops", ctypes.c_int),  # fetches still to be lost on their way to the agent
        ("checkpoints", ctypes.c_int),
        (
            "stored",
            ctypes.c_int64 * PARTITIONS,
        ),  # how far each partition's last checkpoint had come
    )


def run_with_faults(
    arguments: list[str], controls: Controls, log: Path, without: str | None
) -> None:
    with log.open("ab") as output:
        os.dup2(output.fileno(), sys.stderr.fileno())
    sys.argv = ["granulo", "worker", *arguments]
    _patch_checkpoints(controls)
    _patch_recovery(controls)
    _patch_fetches(controls)
    if without:
        SAFEGUARDS[without]()
    cli.main()


def _patch(owner: object, name: str, replacement: Any) -> None:
    getattr(owner, name)  # so that a renamed method fails here, and isn't left unpatched
    setattr(owner, name, replacement)


def _is_triggered(controls: Controls, stage: Stage) -> bool:
    if controls.trap != stage:
        return False
    controls.trap = 0
    return True


def _patch_checkpoints(controls: Controls) -> None:
    plan, write, commit = Storage.plan, ModelTable.write, InputLog.commit

    rewind = Partition.rewind
    has_sources = any(argument.startswith("--set=topics.sources") for argument in sys.argv)
    events: dict[int, int] = {}  # by partition, as each checkpoint is planned or opened

    def reach(stage: Stage) -> None:
        if _is_triggered(controls, stage):
            signal.raise_signal(controls.signal)

    def count_events(processor: Processor) -> None:
        events[processor.partition] = sum(stream.events for stream in processor.streams.values())

    async def patched_rewind(partition: Partition) -> None:
        if partition.storage.is_saved:
            count_events(partition.processor)
        await rewind(partition)

    def patched_plan(storage: Storage) -> Plan:
        reach(Stage.BEFORE_OUTPUTS_ARE_CONFIRMED)
        count_events(storage.processor)
        return plan(storage)

    async def patched_write(table: ModelTable, by_partition: dict[int, Writes]) -> None:
        entries = [entry for writes in by_partition.values() for entry in writes.items()]
        if any(value is None for _, value in entries):
            midway = Stage.AMID_THE_DELETIONS
        elif all(key.endswith(MANIFEST) for key, _ in entries):
            midway = None
            reach(Stage.BEFORE_THE_MANIFEST)
        else:
            midway = Stage.AMID_THE_CHUNKS
            reach(Stage.BEFORE_THE_CHUNKS)
        if midway and controls.trap == midway:
            halves = {p: dict(list(w.items())[: len(w) // 2]) for p, w in by_partition.items()}
            await write(table, halves)
            reach(midway)
        await write(table, by_partition)

    async def patched_commit(source: InputLog, offsets: Mapping[int, int]) -> None:
        reach(Stage.BEFORE_THE_COMMIT)
        for partition, offset in offsets.items():
            controls.stored[partition] = events.get(partition, 0) if has_sources else offset
        controls.checkpoints += bool(offsets)
        await commit(source, offsets)

    _patch(Storage, "plan", patched_plan)
    _patch(Partition, "rewind", patched_rewind)
    _patch(ModelTable, "write", patched_write)
    _patch(InputLog, "commit", patched_commit)


def _patch_recovery(controls: Controls) -> None:
    def hold(owner: type, name: str, stage: Stage) -> None:
        """At that stage, the recovery waits until the next rebalance has begun."""
        method = getattr(owner, name)

        async def held(service: Any, *arguments: Any) -> None:
            rebalance = service.app.rebalancing_count
            is_held = _is_triggered(controls, stage)
            while is_held and service.app.rebalancing_count == rebalance:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
            await method(service, *arguments)

        _patch(owner, name, held)

    hold(Collection, "on_changelog_event", Stage.AMID_RECOVERY)
    hold(Recovery, "on_recovery_completed", Stage.AT_THE_END_OF_RECOVERY)


def _patch_fetches(controls: Controls) -> None:
    """Faust loses fetches around a rebalance, but only when the timing is unlucky."""
    apply = PartitionManager.apply

    async def lossy_apply(manager: PartitionManager, fetch: Fetch) -> None:
        if controls.drops:
            controls.drops -= 1
        else:
            await apply(manager, fetch)

    _patch(PartitionManager, "apply", lossy_apply)


def _remove_fencing() -> None:
    """Every owner of a partition writes under the same keys."""
    start = CheckpointWriter.__init__

    def unfenced(writer: CheckpointWriter, partition: int, token: str, _: Any, *more: Any) -> None:
        start(writer, partition, token, {}, *more)  # so it finds no older keys to delete
        writer.id = WriterId(partition, 1, "shared")

    _patch(CheckpointWriter, "__init__", unfenced)


def _remove_gap_check() -> None:
    """Whatever Faust hands over is taken to follow on. The processor skips what it has had."""

    async def follows_on(partition: Partition, fetch: Fetch) -> bool:
        return bool(fetch.records.offsets[0] >= partition.processor.offset)

    async def never_catch_up(*_: Any) -> int:
        return 0

    _patch(Partition, "follows_on", follows_on)
    _patch(Partition, "catch_up_if_quiet", never_catch_up)


SAFEGUARDS = {"fencing": _remove_fencing, "gap-check": _remove_gap_check}
