"""One input partition while this worker owns it: its processor, and its place in the log."""

import logging
import secrets
import time

from pipeline.checkpoints import Checkpoint, Ledger, Table, Writes, load_checkpoint
from pipeline.envelope import UnreadableStateError
from pipeline.errors import PipelineError
from pipeline.processor import Processor
from pipeline.worker.faust_internals import Fetch, InputLog
from pipeline.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

LOST_FETCH_SECONDS = 5


class Partition:
    def __init__(self, processor: Processor, ledger: Ledger, source: InputLog) -> None:
        self.number = processor.partition
        self.processor = processor
        self.ledger = ledger
        self._saved_offset: int | None = None
        self._source = source
        self._next_serial = 0
        self._heard_at = time.monotonic()

    @classmethod
    async def open(
        cls,
        processor: Processor,
        table: Table,
        source: InputLog,
        topic_id: str,
        settings: WorkerSettings,
    ) -> "Partition":
        """Restore a new processor from its partition of the table."""
        number = processor.partition
        try:
            checkpoint = load_checkpoint(table)
            if checkpoint:
                processor.restore(checkpoint.parts)
        except UnreadableStateError as error:
            raise PipelineError(
                f"The state in partition {number} of {settings.topic_names.changelog} can't be "
                f"read: {error}. It has been left as it is. To learn afresh beside it, choose "
                "another --prefix."
            ) from error
        # Of two owners with one epoch, the one that the group chose later must come out ahead.
        token = f"{source.generation:010d}-{secrets.token_hex(2)}"
        ledger = Ledger(number, token, table, checkpoint)
        partition = cls(processor, ledger, source)
        if checkpoint:
            await partition._resume(checkpoint, topic_id)
        else:
            await partition._begin(settings)
        return partition

    @property
    def is_saved(self) -> bool:
        return self._saved_offset == self.processor.offset and not self.processor.has_changes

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
        first, expected = fetch.records[0].offset, self.processor.offset
        if first < expected:
            raise self._log_replaced(f"went back from offset {expected} to {first}")
        return True

    async def expired_before(self, fetch: Fetch) -> int:
        """How many offsets Kafka deleted unread. Holes from transactions lose nothing."""
        first, expected = fetch.records[0].offset, self.processor.offset
        if first == expected:
            return 0
        first_kept, _ = await self._source.bounds(self.number)
        expired = max(min(first_kept, first) - expected, 0)
        if expired:
            log.error(
                "Kafka deleted %d offsets of %s partition %d before they were read. "
                "Raise the topic's retention. Going on from offset %d.",
                *(expired, self._source.topic, self.number, first),
            )
        return expired

    async def recover_lost_fetch(self) -> None:
        """A lost fetch shows when the next one comes, but on a quiet topic none does."""
        is_overdue = time.monotonic() - self._heard_at > LOST_FETCH_SECONDS
        if is_overdue and self._source.last_serial(self.number) >= self._next_serial:
            await self.rewind()

    def plan_checkpoint(self, topic_id: str) -> list[Writes]:
        self._saved_offset = self.processor.offset
        return self.ledger.plan(self.processor.take_changes(), self.processor.offset, topic_id)

    async def _resume(self, checkpoint: Checkpoint, topic_id: str) -> None:
        if checkpoint.topic_id != topic_id:
            raise self._log_replaced("is not the topic that the stored models learned from")
        _, end = await self._source.bounds(self.number)
        if checkpoint.offset > end:
            raise self._log_replaced(f"ends at offset {end}, before {checkpoint.offset}")
        self.processor.offset = self._saved_offset = checkpoint.offset
        if streams := len(self.processor.streams):
            log.info("Restored partition %d, with %d stream(s)", self.number, streams)

    async def _begin(self, settings: WorkerSettings) -> None:
        first, end = await self._source.bounds(self.number)
        committed = await self._source.committed(self.number)
        if committed is None:
            self.processor.offset = first if settings.start_from == "earliest" else end
        else:
            self.processor.offset = committed
        if committed:
            log.warning(
                "Partition %d has no stored models, though its group has read to offset %d. "
                "New ones start from there.",
                *(self.number, committed),
            )

    def _log_replaced(self, problem: str) -> PipelineError:
        return PipelineError(
            f"Partition {self.number} of {self._source.topic} {problem}: the topic was recreated "
            "or cut short, so stored offsets mean nothing in it. The stored models are untouched. "
            "To learn afresh beside them, choose another --prefix."
        )
