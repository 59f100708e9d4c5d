"""The Faust table that holds the checkpoints."""

from typing import NamedTuple

import faust
from faust.types import TP

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.inputs.records import Record
from granulo.pipeline.storage.checkpoints import Table, Writes
from granulo.pipeline.worker.faust_internals import put_in_table, recovered_end, table_partition
from granulo.pipeline.worker.outbox import Outbox

RECOVERY_BUFFER_RECORDS = 50  # Faust's 1,000 would be 250 MB of chunks


class Stored(NamedTuple):
    """One partition of the changelog."""

    table: Table
    end: int  # the next offset


class ModelTable:
    def __init__(self, app: faust.App, changelog: str, outbox: Outbox) -> None:
        self.changelog = changelog
        self._app = app
        self._outbox = outbox
        self._table = app.Table(
            "models",
            key_type=bytes,
            value_type=bytes,
            changelog_topic=app.topic(
                changelog, key_type=bytes, value_type=bytes, acks=False, allow_empty=True
            ),
            recovery_buffer_size=RECOVERY_BUFFER_RECORDS,
        )

    def read(self, partition: int) -> Stored:
        if (end := recovered_end(self._app, TP(self.changelog, partition))) is None:
            raise PipelineError(
                f"Partition {partition} of {self.changelog} could not be read to its end. "
                "Check that it has a leader, and start the worker again."
            )
        entries = table_partition(self._table, partition)
        return Stored({key.decode(errors="replace"): value for key, value in entries.items()}, end)

    async def write(self, by_partition: dict[int, Writes]) -> None:
        """Returns once the broker has it all."""
        encoded = {
            partition: [(key.encode(), value) for key, value in writes.items()]
            for partition, writes in by_partition.items()
        }
        for partition, entries in encoded.items():
            await self._outbox.send(self.changelog, partition, [Record(0, *e) for e in entries])
        await self._outbox.confirm()
        for partition, entries in encoded.items():
            for key, value in entries:
                put_in_table(self._table, partition, key, value)
