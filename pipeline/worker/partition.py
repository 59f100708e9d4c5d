"""One input partition while this worker owns it: its processor, and its place in the log."""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from granulo.pipeline.commands.history import History
from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.topics import is_same_topic
from granulo.pipeline.outputs.metrics.readings import counters
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.activity import Activity
from granulo.pipeline.storage.checkpoints import BASIS, SETTINGS, Checkpoint, Parts, load_checkpoint
from granulo.pipeline.storage.envelope import UnreadableStateError
from granulo.pipeline.storage.writer import CheckpointWriter
from granulo.pipeline.worker.faust_internals import Fetch
from granulo.pipeline.worker.input_log import InputLog
from granulo.pipeline.worker.model_table import Stored
from granulo.pipeline.worker.rollout import Adopted, Rollout
from granulo.pipeline.worker.settings import WorkerSettings
from granulo.pipeline.worker.steps import Stepper
from granulo.pipeline.worker.storing import Storage
from granulo.pipeline.worker.topic_watch import input_replaced

log = logging.getLogger(__name__)

QUIET_SECONDS = 2


class Partition:
    def __init__(self, processor: Processor, storage: Storage, source: InputLog) -> None:
        self.number = processor.partition
        self.processor = processor
        self.stepper = Stepper(processor)
        self.storage = storage
        self._source = source
        self._next_serial = 0
        self._heard_at = time.monotonic()

    @classmethod
    async def open(
        cls,
        number: int,
        stored: Stored,
        create: Callable[[ProcessorSettings], Processor],
        rollout: Rollout,
        source: InputLog,
        topic_id: str,
        settings: WorkerSettings,
    ) -> "Partition":
        """`create` makes an empty processor, which is restored from its part of the changelog."""

        def restore(chosen: ProcessorSettings) -> Processor:
            (processor := create(chosen)).restore(parts, is_lazy=True)
            return processor

        with explaining_damage(number, settings):
            checkpoint = load_checkpoint(stored.table)
            parts = checkpoint.parts if checkpoint else Parts({})
            before = Adopted.read(parts[SETTINGS]) if SETTINGS in parts else None
            processor, adopted = await rollout.open(before, restore)
            history = History(number, parts, settings.history.versions, settings.history.days)
            activity = Activity(parts)
        if checkpoint:
            processor.offset = await _resume(checkpoint, source, number, topic_id)
            _log_restored(processor)
        else:
            processor.offset = await _first_offset(source, number, settings)
        # Of two owners with one epoch, the one that the group chose later must come out ahead.
        token = f"{source.generation:010d}-{secrets.token_hex(2)}"
        start = checkpoint or Checkpoint(processor.offset, topic_id, parts)
        start = start._replace(topic_id=topic_id or start.topic_id)  # a broker may gain ids
        writer = CheckpointWriter(number, token, stored.table, start, stored.end)
        saved_offset = start.offset if adopted == before else None
        if (basis := processor.basis.as_part()) != parts.get(BASIS):
            processor.changes.replace({BASIS: basis})
        storage = Storage(processor, writer, history, activity, adopted, saved_offset, start.digest)
        return cls(processor, storage, source)

    async def rewind(self) -> None:
        """Fetch again from the first record that has not been applied."""
        self._next_serial = await self._source.seek(self.number, self.processor.offset)
        self._heard_at = time.monotonic()

    async def follows_on(self, fetch: Fetch) -> bool:
        """Whether nothing was lost between the last applied record and this fetch."""
        if fetch.serial != self._next_serial:
            if fetch.serial > self._next_serial:
                await self.rewind()
            return False
        self._next_serial += 1
        self._heard_at = time.monotonic()
        return True

    def leave_fetch_unfinished(self) -> None:
        """It then counts as lost, so whatever comes next leads to a rewind."""
        self._next_serial -= 1

    async def advance_to(self, first: int) -> int:
        """Pass over a hole in the log. Returns how many of its offsets Kafka deleted unread."""
        expected = self.processor.offset
        if first == expected:
            return 0
        if first < expected:
            raise _log_replaced(
                self._source, self.number, f"went back from offset {expected} to {first}"
            )
        # Transactions and compaction leave holes too, and those lose nothing.
        first_kept = await self._source.first_kept(self.number)
        self.processor.offset = first
        expired = max(min(first_kept, first) - expected, 0)
        if expired:
            log.error(
                "Kafka deleted %d offsets of %s partition %d before they were read. "
                "Raise the topic's retention. Going on from offset %d.",
                *(expired, self._source.topic, self.number, first),
            )
        return expired

    async def catch_up_if_quiet(self, is_idle: bool) -> int:
        """A lost fetch or a hole shows when the next fetch comes, but on a quiet topic none does.

        Unless the worker `is_idle`, a missing fetch may only be queued. Returns expired offsets.
        """
        if time.monotonic() - self._heard_at < QUIET_SECONDS:
            return 0
        self._heard_at = time.monotonic()
        position = await self._source.position(self.number, self._next_serial)
        if position is not None:
            return await self.advance_to(position)
        if is_idle and self._source.last_serial(self.number) >= self._next_serial:
            await self.rewind()
        return 0


@contextmanager
def explaining_damage(number: int, settings: WorkerSettings) -> Iterator[None]:
    try:
        yield
    except UnreadableStateError as error:
        raise PipelineError(
            f"The state in partition {number} of {settings.topic_names.changelog} can't be "
            f"read: {error}. It has been left as it is. To learn afresh beside it, choose "
            "another --prefix."
        ) from error


async def _resume(checkpoint: Checkpoint, source: InputLog, number: int, topic_id: str) -> int:
    if not is_same_topic(checkpoint.topic_id, topic_id):
        raise _log_replaced(source, number, "is not the topic that the stored models learned from")
    end = await source.end(number)
    if checkpoint.offset > end:
        raise _log_replaced(source, number, f"ends at offset {end}, before {checkpoint.offset}")
    commit = await source.committed(number)
    if commit and not commit.is_ours and commit.offset != checkpoint.offset:
        log.warning(
            "The group's offset for partition %d was moved to %d, but its models have learned "
            "up to %d and go on from there. To read from elsewhere, choose another --prefix.",
            *(number, commit.offset, checkpoint.offset),
        )
    return checkpoint.offset


async def _first_offset(source: InputLog, number: int, settings: WorkerSettings) -> int:
    commit, end = await source.committed(number), await source.end(number)
    if commit is None:
        # With sources it is they that start late, and no copy may be passed over.
        is_late = settings.start_from == "latest" and not settings.topics.sources
        return end if is_late else await source.first_kept(number)
    if commit.offset > end:
        raise _log_replaced(
            source, number, f"ends at offset {end}, before the group's {commit.offset}"
        )
    if commit.offset:
        log.warning(
            "Partition %d has no stored models, though its group has read to offset %d. "
            "New ones start from there.",
            *(number, commit.offset),
        )
    return commit.offset


def _log_restored(processor: Processor) -> None:
    if streams := processor.streams:
        log.info("Restored partition %d, with %d stream(s)", processor.partition, len(streams))
    if dropped := sum(counters(one)["late_labels", "expired"] for one in streams.unpacked.values()):
        log.warning("Dropped %d waiting events that the settings have no room for.", dropped)


def _log_replaced(source: InputLog, number: int, problem: str) -> PipelineError:
    return PipelineError(input_replaced(f"Partition {number} of {source.topic} {problem}"))
