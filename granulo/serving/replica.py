"""One partition, restored from a worker's checkpoint and then given the same records.

The processor is deterministic, so the replica has the worker's state at each offset. Each later
checkpoint says whether that is so. Where it is not, or where the replica lacks something that the
worker has, the replica stands still until one from a later checkpoint takes its place.
"""

import logging
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from granulo.pipeline.errors import PipelineError, quoted
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Records
from granulo.pipeline.kafka.topics import is_same_topic
from granulo.pipeline.previewing.previewer import Previewer
from granulo.pipeline.processor import Processor
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.activity import Activity
from granulo.pipeline.storage.agreement import Basis, added_to, checksum_of, hashes_of
from granulo.pipeline.storage.changelog import StoredPartition
from granulo.pipeline.storage.checkpoints import (
    BASIS,
    MANIFEST,
    NO_ENTRY,
    Manifest,
    Parts,
    WriterId,
    load_checkpoint,
    newest_writer,
    read_manifest,
)
from granulo.pipeline.storage.envelope import reading_contents
from granulo.pipeline.storage.model_files import read_warm_start
from granulo.pipeline.storage.snapshots import Snapshot
from granulo.pipeline.warm_up import compile_models
from granulo.pipeline.worker.settings import WorkerSettings

log = logging.getLogger(__name__)

STEP_SECONDS, MOST_GROWTH = 0.002, 4  # a request waits for one step; the second is of its size
MOST_HASH_BYTES = 2**24  # that wait for a checkpoint, which may not come for days
READERS_SETTINGS = "format", "fields", "label_fields"
NO_RECORDS = Records.of([])
NO_MANIFEST = Manifest(0, "", NO_ENTRY, None, 0, 0)


class Replica:
    """It holds a partition's streams, and the hashes of their outputs since the last checkpoint.

    It does no I/O once it is made, and its streams are whole between any two calls.
    """

    def __init__(self, stored: StoredPartition, own: WorkerSettings, topic_id: str) -> None:
        """`own` only says where the schemas and the saved models are. It may take a while."""
        self.number = stored.partition
        self.stored_at, self.changelog_end = stored.written_at, stored.end
        self.pending = NO_RECORDS  # fetched, and not yet applied
        self.problem: str | None = None  # why it stands still
        self.has_disagreed = False
        self._writer = writer = newest_writer(stored.table)
        first = read_manifest(stored.table[writer.key(MANIFEST)]) if writer else NO_MANIFEST
        self._first = self._newest = first
        self._unreached = deque[tuple[Manifest, float]](maxlen=1000)  # with when each came
        # The digest is of all outputs before that offset, and the hashes are of the rest.
        self._digest, self._digest_at, self._hashes = first.digest, first.offset, bytearray()
        self._previewers: dict[str, Previewer] = {}
        self._size = 1  # of the next step, in records
        checkpoint = load_checkpoint(stored.table)
        parts = checkpoint.parts if checkpoint else Parts({})
        self.activity = Activity(parts)
        self._restore(parts, own)
        if not is_same_topic(first.topic_id, topic_id):
            self.stop("the events topic is not the one that its models learned from")

    @property
    def is_following(self) -> bool:
        """It is not until a worker has opened the partition."""
        return self.problem is None and self._first.of_index != NO_ENTRY

    def previewer(self, name: str) -> Previewer:
        if name not in self._previewers:
            stream = self.processor.streams[name]
            self._previewers[name] = Previewer(stream, needs_features=True, is_live=True)
        return self._previewers[name]

    def step(self) -> None:
        """Apply the first few of the pending records, whose schemas must have been fetched."""
        started, records = time.perf_counter(), self.pending[: self._size]
        self.pending = self.pending[self._size :]
        try:
            outputs = self.processor.process(records)
        except Exception as error:  # the server must outlast a record that stops the workers
            if not isinstance(error, PipelineError):
                log.exception("Partition %d has failed on a record.", self.number)
            self.stop(str(error) or type(error).__name__)
            self._previewers.clear()
            with suppress(Exception):
                self.processor.process(NO_RECORDS)  # which finishes the other streams
            return
        self.activity.note([outputs], time.time())
        for displaced in outputs.displaced:
            self._previewers.pop(displaced.stream.name, None)
        self._hashes += hashes_of(outputs).tobytes()
        self._check()
        if len(self._hashes) > MOST_HASH_BYTES:
            self._sum_hashes(self.processor.offset)
        fitting = int(len(records) * STEP_SECONDS / (time.perf_counter() - started))
        if len(records) == self._size or fitting < len(records):
            self._size = max(min(fitting, MOST_GROWTH * self._size), 1)

    def note_position(self, position: int) -> None:
        """Take the offset that will be fetched next. Transactions leave some with no record."""
        if self.is_following and not self.pending and position > self.processor.offset:
            self.processor.offset = position
            self._check()

    def note_manifest(self, writer: WriterId, manifest: Manifest) -> None:
        """A former owner of the partition may still write one, which counts for nothing."""
        if self._writer is None or writer >= self._writer:
            self._writer, self._newest = writer, manifest
            self._unreached.append((manifest, time.monotonic()))
            if self.is_following and manifest.basis != self._first.basis:
                self.stop("its worker has other settings or files now")
            self._check()

    def is_outdated(self, patience: float) -> bool:
        """Say whether to take the newest checkpoint. It may lag one by `patience` seconds."""
        if self.is_following:
            return bool(self._unreached) and time.monotonic() - self._unreached[0][1] > patience
        is_later = self._newest.offset > self.processor.offset
        return is_later or self.has_disagreed or self._newest.basis != self._first.basis

    def stop(self, why: str) -> None:
        self.problem, self.pending = self.problem or why, NO_RECORDS

    def _restore(self, parts: Parts, own: WorkerSettings) -> None:
        basis = Basis.read(parts[BASIS]) if BASIS in parts else None
        settings = self.settings = _settings_in(basis.settings) if basis else own
        as_worker = own.model_copy(update={"shared_features": settings.shared_features})
        saved = _WarmStarts(basis.warm_starts if basis else {}, as_worker)
        self.readers: Readers | None = None
        with suppress(PipelineError):  # the format needs a schema, and there is none
            shared = {name: getattr(settings, name) for name in READERS_SETTINGS}
            self.readers = own.model_copy(update=shared).readers()
        readers = self.readers or Readers(ProcessorSettings())
        self.processor = Processor(settings, self.number, self._first.offset, saved, readers)
        self.processor.restore(parts)
        self.processor.changes.take_replaced()  # nothing is ever stored
        if parts and not basis:
            self.stop("a worker of an earlier release has stored it")
        if basis and not (self.readers and readers.fingerprint == basis.schemas):
            self.stop("its worker has another registry, schema_file or label_schema_file")

    def _check(self) -> None:
        """Compare its outputs with the worker's, up to each checkpoint that it has passed."""
        unreached = self._unreached
        while self.is_following and unreached and unreached[0][0].offset <= self.processor.offset:
            manifest, _ = unreached.popleft()
            if manifest.offset >= self._digest_at:
                self._sum_hashes(manifest.offset)
                if self._digest != manifest.digest:
                    self.has_disagreed = True
                    self.stop(
                        "its worker has had other results. Give both the same release, and the "
                        "same rights in the schema registry"
                    )

    def _sum_hashes(self, offset: int) -> None:
        hashes = np.frombuffer(bytes(self._hashes), np.int64).reshape(-1, 2)
        is_before = hashes[:, 0] < offset
        self._digest, self._digest_at = added_to(self._digest, hashes[is_before]), offset
        self._hashes = bytearray(hashes[~is_before].tobytes())


class _WarmStarts(dict[str, Snapshot]):
    """It holds the worker's saved models, and raises when asked for one that this server lacks."""

    def __init__(self, checksums: Mapping[str, int], own: WorkerSettings) -> None:
        super().__init__({name: {} for name in checksums})
        for name in checksums.keys() & own.warm_start.keys():
            with suppress(PipelineError):
                snapshot, _ = read_warm_start(name, own)
                self[name] = snapshot if checksum_of(snapshot) == checksums[name] else {}

    def get(self, name: str, default: Any = None) -> Any:
        if (snapshot := super().get(name, default)) == {}:
            raise PipelineError(
                f"a stream starts from the warm_start {quoted(name)}, and this server does not "
                "have its worker's file"
            )
        return snapshot


@lru_cache(maxsize=4)
def _settings_in(stored: bytes) -> ProcessorSettings:
    """Partitions share them. Their models are compiled now, so that no request waits for that."""
    with reading_contents():
        settings = ProcessorSettings.model_validate_json(stored)
    compile_models(settings)
    return settings
