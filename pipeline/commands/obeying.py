"""Applying a command to a partition's streams, between two of their batches."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from granulo.pipeline import barrier
from granulo.pipeline.commands.messages import ERASED, Command, Upload, Uploads, entity_in
from granulo.pipeline.commands.rollback import match_models, take_over_waiting
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.readings import code_of
from granulo.pipeline.erasing import roles_of
from granulo.pipeline.errors import Cause, PipelineError, RefusedError
from granulo.pipeline.inputs.records import Record, stream_name
from granulo.pipeline.outputs.collected import Displaced, Outputs
from granulo.pipeline.outputs.metrics.readings import totals
from granulo.pipeline.quota import Quota
from granulo.pipeline.routing import Router
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.changes import Changes
from granulo.pipeline.storage.forgotten import Entity, Forgotten
from granulo.pipeline.storage.model_files import snapshot_in, start_from
from granulo.pipeline.storage.reconcile import reconcile
from granulo.pipeline.strays import Strays
from granulo.pipeline.stream import Stream


@dataclass
class Commands:
    """It holds the parts of a processor that commands change, and the two that only they do."""

    settings: ProcessorSettings
    partition: int
    router: Router
    quota: Quota
    changes: Changes
    strays: Strays
    decoder: Decoder
    uploads: Uploads = field(default_factory=Uploads)
    forgotten: Forgotten = field(default_factory=Forgotten)

    def obey(self, command: Command, record: Record, outputs: Outputs) -> dict[str, Any] | None:
        """Returns what its confirmation says, if it gets one. Raises RefusedError."""
        if command == Command.FORGET:
            counts = self._forget(entity_in(record.value), record.timestamp, outputs)
            return {"kind": command, "stream": stream_name(None, self.partition), **counts}
        self.router.check_key(record.key)
        name, streams = stream_name(record.key, self.partition), self.router.streams
        present, kind = streams.get(name), "reset" if command == Command.START else command
        if command == Command.UPLOAD:
            self.uploads.add(name, record.value)
            return None
        if command in (Command.START, Command.ROLLBACK):
            self._replace(name, *self.uploads.take(name, record.value), command)
        elif present is None:
            problem = "the command's key names no stream on this partition"
            raise RefusedError(Cause.BAD_FIELD, problem)
        elif command == Command.RESET:
            self._remove(present)
        else:
            self.router.touch(present, self.decoder.of_own_form([{}], record))
            present.join.progress.is_paused = command == Command.PAUSE
            if command == Command.RESUME:
                barrier.teach_corrections(present)
            self.changes.note_edit(present)
        if present and present is not streams.get(name):
            outputs.displaced.append(Displaced(present, kind, record.timestamp))
        return {"kind": kind, "stream": name}

    def _replace(self, name: str, model: bytes, upload: Upload, command: Command) -> None:
        """All that can refuse the model comes first."""
        present, settings = self.router.streams.get(name), self.settings
        is_rollback = command == Command.ROLLBACK
        with self.quota.on_trial(name):
            try:
                if is_rollback and self.forgotten.has_stream(name, upload.forgotten):
                    raise PipelineError("its stream has been forgotten since")
                saved = snapshot_in(model, with_events=not is_rollback)
                stream = start_from(saved, name, self.partition, settings, self.quota)
                if present and is_rollback:
                    match_models(stream, present)
                reconcile(stream, settings)
            except PipelineError as error:
                raise RefusedError(Cause.BAD_FIELD, f"the model can't be used: {error}") from None
            self.forgotten.erase_from(stream, upload.forgotten)
            if not is_rollback:
                stream.models.clear_recent_scores()
            if present is None:
                self.router.check_room()
            self.quota.require(name, stream.charge())
        if present:
            stream.key, stream.join.progress.is_paused = present.key, present.is_paused
            self._remove(present)
            if is_rollback:
                take_over_waiting(stream, upload.timestamp, present, settings.limits.classes)
        stream.update_charge()
        stream.inherited = totals(stream)
        stream.version = max(stream.version, self.forgotten.next_version(name))
        self.forgotten.note_start(stream)
        self.changes.note_edit(stream)
        self.router.add(stream)

    def _forget(self, entity: Entity, timestamp: int, outputs: Outputs) -> dict[str, Any]:
        """Each stream that has the feature is stored afresh, as an old part may have the value."""
        forgotten, streams = self.forgotten, self.router.streams.values()
        roles, since = roles_of(entity.feature, streams), len(forgotten.entities)
        named = [one for one in streams if code_of(one.name) == entity.code]
        is_key = entity.may_be_key(self.settings) and all(map(entity.is_all_of, named))
        for stream in (removed := named if is_key else []):
            self._remove(stream)
            outputs.displaced.append(Displaced(stream, Command.FORGET, timestamp))
        forgotten.add(entity, roles, is_key)
        for displaced in outputs.displaced:  # which have yet to become versions
            forgotten.erase_from(displaced.stream, since)
        has_tickets = self.settings.label_fields.entity in roles
        having = [one for one in streams if has_tickets or one.fields.rows.keys() & roles]
        found = sum((forgotten.erase_from(stream, since) for stream in having), Counter[str]())
        for stream in having:
            stream.version, stream.revision = stream.version + 1, stream.revision + 1
            self.changes.note_edit(stream)
        self.changes.drop_journal()
        self.uploads.clear()
        self.strays.erase(entity.code, is_key, has_tickets)
        outputs.forgotten = len(forgotten.entities)
        outputs.forgotten_streams.update([entity.code] if is_key else [])
        found["removed_streams"] = len(removed)
        return {"features": roles, "found": any(found.values())} | {n: found[n] for n in ERASED}

    def _remove(self, stream: Stream) -> None:
        self.router.remove(stream)
        self.changes.note_removal(stream)
        self.forgotten.note_removal(stream)
        self.strays.forget(stream.name)
        self.quota.release(stream.name, stream.waiting_bytes)
        # Its events no longer count in the partition's room, whatever becomes of them.
        stream.make_room(store=stream.join.store._replace(room=Quota(0).room))
