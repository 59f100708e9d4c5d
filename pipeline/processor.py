"""One partition's records in, records to publish out.

The processor does no I/O and reads no clock, and its results don't depend on how the records are
batched or where it was stopped and restored. So a backtest predicts exactly what a worker would.
"""

import heapq
from collections.abc import Callable, Mapping
from functools import partial
from itertools import accumulate, count
from weakref import proxy

from granulo.models.arrays import NONE
from granulo.pipeline import barrier
from granulo.pipeline.admission import NO_STREAM, admit
from granulo.pipeline.commands.messages import Command, Uploads, commands_in
from granulo.pipeline.commands.obeying import Commands
from granulo.pipeline.decoding.decoder import Decoder
from granulo.pipeline.decoding.values import Label, Values
from granulo.pipeline.errors import Cause, RefusedError
from granulo.pipeline.formats.copies import Origins
from granulo.pipeline.formats.documents import DocumentReader
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.records import Record, Records, stream_name
from granulo.pipeline.outputs.collected import Outputs
from granulo.pipeline.quota import Quota
from granulo.pipeline.routing import Router
from granulo.pipeline.scoring.batch import Notice, ScoredBatch
from granulo.pipeline.scoring.problems import about_problem, problem_of
from granulo.pipeline.settings import ANY_STREAM, ProcessorSettings
from granulo.pipeline.storage import entries
from granulo.pipeline.storage.agreement import Basis
from granulo.pipeline.storage.changes import Changes
from granulo.pipeline.storage.checkpoints import (
    FORGOTTEN,
    ORIGINS,
    STRAYS,
    UPLOADS,
    Changed,
    PartName,
)
from granulo.pipeline.storage.envelope import reading_contents, seal, unseal
from granulo.pipeline.storage.forgotten import Forgotten
from granulo.pipeline.storage.journal import StoredJournal
from granulo.pipeline.storage.loading import StoredStreams, in_place_of_journal, rebuild_stream
from granulo.pipeline.storage.model_files import start_from
from granulo.pipeline.storage.reconcile import check_quota, reconcile, reconcile_keys
from granulo.pipeline.storage.snapshots import PLACE, Snapshot
from granulo.pipeline.storage.unpacking import TOTALS, Totals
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
        self._router = Router(settings, partition)
        self.streams = self._router.streams
        self._settings, self._saved = settings, saved or {}
        self._reader, self._decoder = DocumentReader(settings, readers), Decoder(settings)
        self._origins, self.strays = Origins(), Strays()
        self._quota = Quota(settings.limits.partition_bytes)
        self.changes = Changes(settings, keeps_journal)
        parts = self._router, self._quota, self.changes, self.strays, self._decoder
        self._commands = Commands(settings, partition, *parts)
        self._forgotten = self._commands.forgotten
        self._totals: bytes | None = None  # as they were last stored

    @property
    def basis(self) -> Basis:
        return Basis.of(self._settings, self._reader.readers, self._saved)

    def process(self, records: Records) -> Outputs:
        outputs = Outputs(self.partition)
        self.accept(records, outputs)
        self._finish(outputs)
        return outputs

    def accept(self, records: Records, outputs: Outputs, until: Callable[[], bool] = bool) -> None:
        """The first half of `process`. It stops early `until` something is true, as `offset` shows.

        Finish every stream before taking the changes.
        """
        records = records.from_offset(self.offset)
        commands, done = commands_in(records), 0
        offsets = records.offsets
        for end in (*commands, len(offsets)):
            while done < end:
                part = records[done:end] if done or commands else records
                done += self._take(part, outputs, until)
                self.offset = offsets.item(done - 1) + 1
                if until():
                    return
            if end in commands:
                self._take_command(commands[end], records.record(end), outputs)
                done, self.offset = end + 1, offsets.item(end) + 1

    def finish_stream(self, outputs: Outputs) -> bool:
        """Add the outputs of a stream that has accepted records. Returns whether there was one."""
        if (stream := self._router.next_touched()) is None:
            return False
        self._note(stream)
        stream.revision += 1
        results = stream.finish_batch()
        sizes = [one.result.rows for one in results if type(one) is ScoredBatch]
        versions = accumulate(sizes, initial=stream.version - sum(sizes))
        for result in results:
            if isinstance(result, Notice):
                outputs.add_alert(result)
                continue
            outputs.add_batch(result, next(versions))
            for breakage in result.result.breakages:
                stream.problems[problem_of(result, breakage)] += 1
        return True

    def take_changes(self) -> Changed:
        """The parts that may differ since the last call."""
        for own_name, own in self._own_parts().items():
            if own.has_changed:
                self.changes.replace({own_name: seal(own.state())})
                own.has_changed = False
        totals = Totals.of(self._settings, self._quota.usage, self._router.irregular).as_part()
        if totals != self._totals:
            self.changes.replace({TOTALS: totals})
            self._totals = totals
        return self.changes.take()

    def restore(self, parts: Mapping[PartName, bytes], is_lazy: bool = False) -> None:
        """Raises rather than lose anything to the settings, unless they allow it.

        If it `is_lazy`, streams that are known to fit the settings stay packed until they are read.
        """
        settings, quota, changes = self._settings, self._quota, self.changes
        journal = StoredJournal(parts)
        if not journal.can_go_on_with(settings):
            changes.replace(snapshots := in_place_of_journal(parts, journal, self.partition))
            parts = {name: part for name, part in {**parts, **snapshots}.items() if part}
            journal = StoredJournal(parts)
        for own_name, own in self._own_parts().items():
            if own_name in parts:
                with reading_contents():
                    own.restore(unseal(parts[own_name]))
        changes.follow(journal)
        stored, self._totals = StoredStreams(parts, journal), parts.get(TOTALS)
        totals = Totals.among(parts, settings) if is_lazy else None
        unpack = partial(Processor._unpack_counted, proxy(self), stored)
        for name in stored.names:
            if totals and name not in totals.irregular:
                self.streams.packed[name] = partial(unpack, name)
            else:
                self._unpack(stored, name)
        if totals:
            quota.usage = totals.usage
        if quota.is_overfull:
            check_quota(quota, self.partition, settings)
            self._make_room()

    def _unpack(self, stored: StoredStreams, name: str) -> None:
        (snapshot, tail), settings = stored.read(name), self._settings
        stream, migrated = rebuild_stream(
            name, self.partition, snapshot, tail, settings, self._quota
        )
        self.changes.replace(migrated)
        self.changes.note_loaded(stream, snapshot, is_behind=tail is not None)
        if reconcile_keys(stream, settings) | reconcile(stream, settings):
            self.changes.note_edit(stream)
        stream.update_charge()
        self._router.add(stream)

    def _unpack_counted(self, stored: StoredStreams, name: str) -> None:
        """The quota has it already."""
        usage = self._quota.usage
        self._unpack(stored, name)
        self._quota.usage = usage
        if not self.streams.packed:  # the release that stored it may have counted otherwise
            self._quota.recount(sum(stream.waiting_bytes for stream in self.streams.values()))

    def _own_parts(self) -> dict[PartName, Origins | Uploads | Strays | Forgotten]:
        return {
            ORIGINS: self._origins,
            UPLOADS: self._commands.uploads,
            STRAYS: self.strays,
            FORGOTTEN: self._forgotten,
        }

    def _take(self, records: Records, outputs: Outputs, until: Callable[[], bool]) -> int:
        """Take records that are no commands, or at least the first. Returns how many."""
        self._finish(outputs)
        opened = self._origins.unwrap(records)
        documents = self._reader.read(opened.records, opened.is_dropped)
        end = len(documents.starts)
        if opened.refusals:
            documents.refusals.update({at: why for at, why in opened.refusals.items() if at < end})
        values, at = self._decoder.decode(opened.records, documents), 0
        route = self._router.route_of(values)
        while at < end:
            at, stop = admit(self._router.any_state, route, values.table, at, end, False)
            is_done = bool(stop) and self._resolve(values, stop, at, outputs)
            at += is_done
            if (is_done or (stop == NO_STREAM and at)) and until():  # unpacking one takes time
                break
        self._origins.note_applied(opened, at)
        return at

    def _resolve(self, values: Values, stop: int, at: int, outputs: Outputs) -> bool:
        """Where the kernel has stopped. Returns whether that record has been dealt with."""
        if self._router.unpack_for(values, at):
            return False
        stream, is_done = self._router.stream_at(values, at), True
        try:
            if stream is None:
                self._take_stray(values, at, outputs)
            else:
                allowance = stream.allowance
                is_done = barrier.resolve(stream, values, stop, at)
                if stream.allowance != allowance:
                    self._note(stream, entries.grant(*stream.allowance))
        except RefusedError as refusal:
            outputs.add_dead_letter(values.records.record(at), refusal)
            name, streams = (stream.name, [stream]) if stream else ("", self.streams.values())
            message = self.strays.note_refusal(name, streams, str(refusal))
            self._report(name, "refused", message, values.records.record(at), outputs)
        if is_done:
            self._make_room()
        return is_done

    def _note(self, stream: Stream, more: bytes = b"") -> None:
        """Give the journal the records that it has taken, and then any more entries."""
        if stream.intake.first == NONE and not more:
            return
        if self.changes.wants_entries(stream):
            self.changes.note_entries(stream, entries.of_taken(stream) + more)
        else:
            self.changes.note_edit(stream)
        stream.intake.first = NONE

    def _finish(self, outputs: Outputs) -> None:
        while self._router.touched:
            self.finish_stream(outputs)

    def _take_stray(self, values: Values, at: int, outputs: Outputs) -> None:
        """Of a record that names no stream, or one that has had no event."""
        if at in values.refusals:
            raise values.refusals[at].copy()
        key, record = self._router.key_of(values, at), values.records.record(at)
        if key is None and values.is_event(at):
            problem = f"the record has nothing at {self._settings.stream_path!r} (fields.stream)"
            raise RefusedError(Cause.BAD_FIELD, problem)
        if key is None and (streams := self._router.with_events(values, at)):
            for stream in streams:
                self._router.touch(stream, values)
                barrier.take(stream, values, at, at + 1)
                self._note(stream)  # at once, since a record can lead on to only one other
        elif key is None:
            outputs.stray_labels += 1
            message = self.strays.note_unmatched(self.streams.values())
            self._report("", "no_labels", message, record, outputs)
        elif values.is_event(at) or PLACE in self._own_file(self._free_name(key)):
            self._start_stream(key, values, at, outputs)
        else:
            self._router.check_key(key)
            label = Label(values.part(at, "id"), f"{values.label(at)}")
            if values.part(at, "entity") is not None:
                label = Label(None, label.label, *barrier.read_ticket(values, at))
            outputs.stray_labels += self.strays.hold(key, label)
            self._report("", "no_labels", self.strays.why_unclaimed(key, label), record, outputs)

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

    def _start_stream(self, key: bytes, values: Values, at: int, outputs: Outputs) -> None:
        """A label starts only one whose file has events. A refused record leaves none behind."""
        settings, quota, name = self._settings, self._quota, self._free_name(key)
        self._router.check_key(key)
        self._router.check_room()
        with quota.on_trial(name):
            if saved := self._own_file(name) or self._saved.get(ANY_STREAM):
                stream = start_from(saved, name, self.partition, settings, quota)
                reconcile(stream, settings)
                self._forgotten.erase_from(stream)
                stream.models.clear_recent_scores()
            else:
                stream = Stream.blank(name, self.partition, settings, quota)
            stream.key, first = key, self._forgotten.next_version(name)
            stream.version = max(stream.version, first)
            stream.update_charge(may_refuse=True)
            barrier.take(stream, values, at, at + 1)
        self._router.add(stream)
        self._forgotten.note_start(stream)
        self._router.touch(stream, values)
        record, labels = values.records.record(at), self.strays.claim(key)
        if saved or labels or first:  # the file may be gone by the time the journal is read
            self.changes.note_edit(stream)
        if labels:
            outputs.stray_labels += barrier.take_labels(stream, self._decoder, record, labels)
        most = settings.limits.partition_streams
        message = why_so_many(self.streams.values(), stream, values.part(at, "id"), most)
        self._report(stream.name, "keys", message, record, outputs)

    def _own_file(self, name: str) -> Snapshot:
        """That of a stream that has been forgotten would bring it back."""
        return {} if self._forgotten.has_stream(name) else self._saved.get(name) or {}

    def _free_name(self, key: bytes) -> str:
        """Two keys can be spelled alike: bytes that are not text, and their escapes typed out."""
        spelled = stream_name(key, self.partition)
        names = (f"{spelled} ({number})" if number > 1 else spelled for number in count(1))
        return next(name for name in names if name not in self.streams)

    def _take_command(self, command: Command, record: Record, outputs: Outputs) -> None:
        self._finish(outputs)
        try:
            if confirmation := self._commands.obey(command, record, outputs):
                self._finish(outputs)
                outputs.add_confirmation(record, **confirmation)
        except RefusedError as refusal:
            outputs.add_dead_letter(record, refusal)
        self._make_room()

    def _make_room(self) -> None:
        """The streams with the most waiting give way, so a busy one spares a quiet one."""
        if not self._quota.is_overfull:
            return
        largest = [(-stream.waiting_bytes, name) for name, stream in self.streams.items()]
        heapq.heapify(largest)
        while self._quota.room.used > (1 - FREED_SHARE) * self._quota.room.limit:
            stream = self.streams[largest[0][1]]
            barrier.shed_waiting(stream)
            self._note(stream, entries.SHED)
            stream.revision += 1
            heapq.heapreplace(largest, (-stream.waiting_bytes, stream.name))
