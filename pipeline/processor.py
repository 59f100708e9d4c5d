"""One partition's records in, records to publish out.

The processor does no I/O and reads no clock, and its results don't depend on how the records are
batched or where it was stopped and restored. So a backtest predicts exactly what a worker would.
"""

import heapq
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any

from granulo.pipeline.commands.messages import Command, Uploads, commands_in
from granulo.pipeline.commands.rollback import match_models, take_over_waiting
from granulo.pipeline.decoding.records import RecordDecoder, without_typed
from granulo.pipeline.errors import Cause, PipelineError, RefusedError, over_limit, too_long
from granulo.pipeline.formats.copies import Origins
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.inputs.records import Record, Records, stream_name
from granulo.pipeline.outputs.collected import Displaced, Outputs
from granulo.pipeline.outputs.metrics.readings import totals
from granulo.pipeline.quota import Quota
from granulo.pipeline.scoring.batch import Notice
from granulo.pipeline.scoring.problems import about_problem
from granulo.pipeline.settings import ANY_STREAM, ProcessorSettings
from granulo.pipeline.storage.changes import Changes
from granulo.pipeline.storage.checkpoints import ORIGINS, STRAYS, UPLOADS, Changed, PartName
from granulo.pipeline.storage.entries import entry
from granulo.pipeline.storage.envelope import reading_contents, seal, unseal
from granulo.pipeline.storage.journal import StoredJournal
from granulo.pipeline.storage.loading import in_place_of_journal, load_streams
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.reconcile import check_quota, reconcile, reconcile_keys
from granulo.pipeline.storage.snapshots import (
    MAIN,
    Snapshot,
    load_stream,
)
from granulo.pipeline.strays import Strays, why_so_many
from granulo.pipeline.stream import Stream

# When waiting events fill the quota, this share of it is freed at once, so that the search for the
# largest streams is not repeated for every event.
FREED_SHARE = 1 / 256


class Processor:
    """The streams of one partition, and the offset that they have all reached.

    Between two calls of `process`, each record before that offset has been applied once, and no
    stream has a batch under way. Only then may the changes be stored.
    """

    def __init__(
        self,
        settings: ProcessorSettings,
        partition: int = 0,
        offset: int = 0,
        saved: Mapping[str, Snapshot] | None = None,
        readers: Readers | None = None,
        keeps_journal: bool = False,
    ) -> None:
        """`saved` holds, by name, the saved models that new streams start from."""
        self.partition = partition
        self.offset = offset  # of the next record; earlier ones have been applied, and are skipped
        self.streams: dict[str, Stream] = {}
        self._by_key: dict[bytes, Stream] = {}
        self._settings = settings
        self._saved = saved or {}
        self._decoder = RecordDecoder(settings, readers)
        self._origins = Origins()
        self._quota = Quota(settings.limits.partition_bytes)
        self._uploads = Uploads()
        self.strays = Strays()
        self._touched: OrderedDict[bytes, Stream] = OrderedDict()  # with records to finish
        self.changes = Changes(settings, keeps_journal)

    def process(self, records: Records | Iterable[Record]) -> Outputs:
        outputs, typed = Outputs(self.partition), dict[int, Any]()
        if not isinstance(records, Records):
            records, typed = without_typed(r for r in records if r.offset >= self.offset)
        self._accept(records.from_offset(self.offset), outputs, lambda: False, typed)
        self._finish(outputs)
        return outputs

    def accept(self, records: Records, outputs: Outputs, until: Callable[[], bool]) -> None:
        """The first half of `process`. Finish every stream before taking the changes."""
        self._accept(records.from_offset(self.offset), outputs, until, {})

    def _accept(
        self, records: Records, outputs: Outputs, until: Callable[[], bool], typed: dict[int, Any]
    ) -> None:
        commands, opened, taken = commands_in(records), self._origins.unwrap(records), 0
        items = self._decoder.decode_all(opened.records, opened.is_dropped, typed)
        for at, (record, item) in enumerate(zip(opened.records, items, strict=True)):
            record.value = typed.get(at, record.value)
            self.offset, taken = record.offset + 1, at + 1
            if at in commands:
                self._finish(outputs)
                try:
                    self._obey(commands[at], record, outputs)
                except RefusedError as refused:
                    outputs.add_dead_letter(record, refused)
            elif at in opened.refusals:
                outputs.add_dead_letter(record, opened.refusals[at])
            elif not opened.is_dropped[at]:
                self._take(record, item, outputs)
            if self._quota.waiting_bytes > self._quota.waiting_limit:
                self._make_room()
            if until():
                break
        self._origins.note_applied(opened, taken)

    def _take(
        self, record: Record, item: Event | Label | RefusedError | None, outputs: Outputs
    ) -> None:
        by_key, stream = self._settings.stream_per == "key", None
        key = (by_key and (record.stream_key if record.source else record.key)) or b""
        try:
            self._check_key(record.key)
            if isinstance(item, RefusedError):
                raise item
            if item is None:
                return
            if self._settings.stream_path and not (key := self._key_named_by(item)):
                outputs.stray_labels += 1
                message = self.strays.note_unmatched(self.streams.values())
                self._report("", "no_labels", message, record, outputs)
                return
            if (stream := self._touched.get(key) or self._find(key)) is None:
                self._take_first(key, record, item, outputs)
                return
            if type(item) is Label:
                stream.accept_label(record, item)
            else:
                stream.accept_event(record, item)
            self._note(stream, record.timestamp, item)
        except RefusedError as refusal:
            outputs.add_dead_letter(record, refusal)
            if stream is not None:  # screening has seen the event
                self.changes.note_edit(stream)
            self._note_refusal(self._by_key.get(key), record, refusal, outputs)

    def finish_stream(self, outputs: Outputs) -> bool:
        """Add the outputs of a stream that has accepted records. Returns whether there was one."""
        if not self._touched:
            return False
        _, stream = self._touched.popitem(last=False)
        for result in stream.finish_batch():
            if isinstance(result, Notice):
                outputs.add_alert(result)
            else:
                outputs.add_batch(result)
        return True

    def take_changes(self) -> Changed:
        """The parts that may differ since the last call."""
        for own_name, own in self._own_parts().items():
            if own.has_changed:
                self.changes.replace({own_name: seal(own.state())})
                own.has_changed = False
        return self.changes.take()

    def restore(self, parts: Mapping[PartName, bytes]) -> None:
        """Raises rather than lose anything to the settings, unless they allow it."""
        settings, quota, changes = self._settings, self._quota, self.changes
        journal = StoredJournal.read(parts)
        if not journal.can_go_on_with(settings):
            changes.replace(snapshots := in_place_of_journal(parts, journal, self.partition))
            parts = {name: part for name, part in {**parts, **snapshots}.items() if part}
            journal = StoredJournal.read(parts)
        for own_name, own in self._own_parts().items():
            if own_name in parts:
                with reading_contents():
                    own.restore(unseal(parts[own_name]))
        edited = []
        for stream, migrated in load_streams(parts, journal, self.partition, settings, quota):
            changes.replace(migrated)
            if reconcile_keys(stream, settings) | reconcile(stream, settings):
                edited.append(stream)
            stream.update_charge()
            self._add(stream)
        changes.follow(parts, journal, self.streams)
        for stream in edited:
            changes.note_edit(stream)
        if quota.waiting_bytes > quota.waiting_limit:
            check_quota(quota, self.partition, settings)
            self._make_room()

    def _note(self, stream: Stream, timestamp: int, item: Event | Label | None) -> None:
        if self.changes.wants_entries(stream):
            self.changes.note_entries(stream, entry(stream, timestamp, item))
        else:
            self.changes.note_edit(stream)

    def _own_parts(self) -> dict[PartName, Origins | Uploads | Strays]:
        return {ORIGINS: self._origins, UPLOADS: self._uploads, STRAYS: self.strays}

    def _key_named_by(self, item: Event | Label) -> bytes:
        """A label that names no stream goes to the one that has its event, if that is here."""
        if item.stream is not None:
            return item.stream.encode()
        if type(item) is not Label:
            problem = f"the record has nothing at {self._settings.stream_path!r} (fields.stream)"
            raise RefusedError(Cause.BAD_FIELD, problem)
        found = [key for key, stream in self._by_key.items() if stream.join.knows(f"{item.id}")]
        return min(found, default=b"")

    def _finish(self, outputs: Outputs) -> None:
        while self.finish_stream(outputs):
            pass

    def _find(self, key: bytes) -> Stream | None:
        stream = self._by_key.get(key)
        if stream is None:
            stream = self.streams.get(stream_name(key, self.partition))
            if stream is None or stream.key is not None:
                return None
            stream.key = key  # format 1 stored only its name, and a command gives no more
            self._add(stream)
        self._touched[key] = stream
        return stream

    def _check_key(self, key: bytes | None) -> None:
        """Outputs have to carry it."""
        most = self._settings.limits.text_length
        if key and 4 * len(key) > most and len(stream_name(key, self.partition)) > most:
            raise too_long("the key", most)

    def _take_first(
        self, key: bytes, record: Record, item: Event | Label, outputs: Outputs
    ) -> None:
        """Of a key that has no stream."""
        if isinstance(item, Label):
            outputs.stray_labels += self.strays.hold(key, item)
            message = self.strays.why_unclaimed(key, item)
            self._report("", "no_labels", message, record, outputs)
            return
        stream = self._touched[key] = self._start_stream(key, record, item)
        self._note(stream, record.timestamp, item)
        for label in self.strays.claim(key):
            try:
                stream.accept_label(record, label)
                self._note(stream, record.timestamp, label)
            except RefusedError:  # one class too many, and its own record is long gone
                outputs.stray_labels += 1
        most = self._settings.limits.partition_streams
        message = why_so_many(self.streams.values(), stream, item.id, most)
        self._report(stream.name, "keys", message, record, outputs)
        if self._quota.waiting_bytes > self._quota.waiting_limit:
            self._make_room()

    def _note_refusal(
        self, stream: Stream | None, record: Record, refusal: RefusedError, outputs: Outputs
    ) -> None:
        name, streams = (stream.name, [stream]) if stream else ("", self.streams.values())
        message = self.strays.note_refusal(name, streams, str(refusal))
        self._report(name, "refused", message, record, outputs)

    def _report(
        self, name: str, problem: str, message: str | None, record: Record, outputs: Outputs
    ) -> None:
        """After all that came before it, however the records were batched."""
        if message is None:
            return
        self._finish(outputs)
        name = name or stream_name(None, self.partition)
        events = self.streams[name].events if name in self.streams else 0
        details = about_problem(problem, message)
        outputs.add_alert(Notice(record, None, name, events, "data_quality", details))
        outputs.problems[problem] += 1

    def _start_stream(self, key: bytes, record: Record, event: Event) -> Stream:
        """A refused record leaves no stream behind."""
        settings, quota, name = self._settings, self._quota, self._free_name(key)
        self._check_room_for_stream()
        if saved := self._saved.get(name) or self._saved.get(ANY_STREAM):
            stream = load_stream(name, self.partition, saved, settings, quota)
            reconcile(stream, settings)
        else:
            stream = Stream.blank(name, self.partition, settings, quota)
        stream.key = key
        quota.require(name, stream.charge())
        stream.update_charge()
        try:
            stream.accept_event(record, event)
        except RefusedError:
            quota.release(name, 0)
            raise
        self._add(stream)
        if saved:  # the file may be gone by the time the journal is read
            self.changes.note_edit(stream)
        return stream

    def _check_room_for_stream(self) -> None:
        if len(self.streams) >= (most := self._settings.limits.partition_streams):
            problem = (
                "the key would start one stream too many on this partition; where keys are "
                "entities such as customers, set stream_per to partition"
            )
            raise over_limit(problem, "partition_streams", most)

    def _free_name(self, key: bytes) -> str:
        """Two keys can be spelled alike: bytes that are not text, and their escapes typed out."""
        spelled = stream_name(key, self.partition)
        names = (f"{spelled} ({number})" if number > 1 else spelled for number in count(1))
        return next(name for name in names if name not in self.streams)

    def _add(self, stream: Stream) -> None:
        self.streams[stream.name] = stream
        if stream.key is not None:
            self._by_key[stream.key] = stream

    def _obey(self, command: Command, record: Record, outputs: Outputs) -> None:
        self._check_key(record.key)
        name = stream_name(record.key, self.partition)
        present, kind = self.streams.get(name), "reset" if command == Command.START else command
        if command == Command.UPLOAD:
            self._uploads.add(name, record.value)
            return
        if command in (Command.START, Command.ROLLBACK):
            self._replace(name, *self._uploads.take(name, record.value), command)
        elif present is None:
            raise RefusedError(
                Cause.BAD_FIELD, "the command's key names no stream on this partition"
            )
        elif command == Command.RESET:
            self._remove(present)
        else:
            if command == Command.PAUSE:
                present.join.is_paused = True
            else:
                present.resume(record)
            self.changes.note_edit(present)
            self._touched[name.encode()] = present
            self._finish(outputs)
        if present and present is not self.streams.get(name):
            outputs.displaced.append(Displaced(present, kind, record.timestamp))
        outputs.add_confirmation(record, kind, name)

    def _replace(self, name: str, model: bytes, timestamp: int, command: Command) -> None:
        """All that can refuse the model comes first."""
        present, settings = self.streams.get(name), self._settings
        try:
            stream = load_stream(
                name, self.partition, migrate({MAIN: model}), settings, self._quota
            )
            if present and command == Command.ROLLBACK:
                match_models(stream, present)
            reconcile(stream, settings)
        except PipelineError as error:
            raise RefusedError(Cause.BAD_FIELD, f"the model can't be used: {error}") from None
        if present is None:
            self._check_room_for_stream()
        self._quota.require(name, stream.charge())
        if present:
            stream.key, stream.join.is_paused = present.key, present.is_paused
            self._remove(present)
            if command == Command.ROLLBACK:
                self._quota.waiting_bytes += present.join.waiting.size
                take_over_waiting(stream, timestamp, present, settings.limits.classes)
        stream.update_charge()
        stream.inherited = totals(stream)
        self.changes.note_edit(stream)
        self._add(stream)

    def _remove(self, stream: Stream) -> None:
        del self.streams[stream.name]
        if stream.key is not None:
            del self._by_key[stream.key]
        self.changes.note_removal(stream)
        self.strays.forget(stream.name)
        self._quota.release(stream.name, stream.join.waiting.size)

    def _make_room(self) -> None:
        """The streams with the most waiting give way, so a busy one spares a quiet one."""
        largest = [(-stream.join.waiting.size, name) for name, stream in self.streams.items()]
        heapq.heapify(largest)
        while self._quota.waiting_bytes > (1 - FREED_SHARE) * self._quota.waiting_limit:
            stream = self.streams[largest[0][1]]
            stream.join.shed(stream.events)
            self._note(stream, 0, None)
            stream.revision += 1
            heapq.heapreplace(largest, (-stream.join.waiting.size, stream.name))
