"""Which settings hold for a partition, while workers with old and new ones overlap.

A checkpoint has the settings that its partition last took on, and knows those before. A worker
whose own are among the earlier ones runs with the stored ones, while another worker has those.
"""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from granulo.pipeline.errors import PipelineError
from granulo.pipeline.kafka.group import fingerprints_in_group
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import LOCAL_SETTINGS, ProcessorSettings
from granulo.pipeline.storage.checkpoints import Sealed
from granulo.pipeline.storage.envelope import UnreadableStateError, reading_contents
from granulo.pipeline.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

REMEMBERED = 16  # earlier settings


class Adopted(Sealed):
    fingerprint: str
    settings: bytes  # as JSON
    earlier: list[str]


class Rollout:
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings, self._own = settings, settings.fingerprint
        self._members: list[str] | None = None  # by their fingerprints
        self._rebalances = 0

    def note_rebalance(self) -> None:
        self._members = None
        self._rebalances += 1

    async def has_ended(self, adopted: Adopted) -> bool:
        """Whether the partition has others' settings, which no worker has any longer."""
        return adopted.fingerprint != self._own and adopted.fingerprint not in await self._group()

    async def open(
        self, stored: Adopted | None, restore: Callable[[ProcessorSettings], Processor]
    ) -> tuple[Processor, Adopted]:
        """`restore` raises PipelineError if the stored streams don't fit the settings."""
        if stored is None or self._own not in stored.earlier:
            return restore(self._settings), self._adopt(stored)
        if not await self.has_ended(stored):
            log.info("Running with the newer settings of another worker in the group")
            return restore(self._borrow(stored)), stored
        try:
            return restore(self._settings), self._adopt(stored)
        except PipelineError as error:
            # An update that is taken back must not end with all the workers refusing to run.
            is_starting_alone = self._rebalances == 1 and len(await self._group()) <= 1
            if isinstance(error, UnreadableStateError) or is_starting_alone:
                raise
            log.warning("%s Until then, the last update's settings stay in force.", error)
            return restore(self._borrow(stored)), stored

    async def _group(self) -> list[str]:
        if (members := self._members) is None:
            members = self._members = await asyncio.to_thread(fingerprints_in_group, self._settings)
        return members

    def _adopt(self, stored: Adopted | None) -> Adopted:
        known = [*stored.earlier, stored.fingerprint] if stored else []
        earlier = [fingerprint for fingerprint in known if fingerprint != self._own]
        return Adopted(self._own, self._settings.shared_json(), earlier[-REMEMBERED:])

    def _borrow(self, stored: Adopted) -> ProcessorSettings:
        local = {name: getattr(self._settings, name) for name in LOCAL_SETTINGS}
        with reading_contents():
            return ProcessorSettings.model_validate(msgspec.json.decode(stored.settings) | local)
