"""From a checkpoint's parts to its streams, as they were at that checkpoint."""

from collections.abc import Mapping

from granulo.pipeline.outputs.metrics.readings import totals
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import Changed, PartName, snapshot_parts
from granulo.pipeline.storage.entries import replay
from granulo.pipeline.storage.journal import StoredJournal, Tail, is_journal
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.snapshots import Snapshot, changed_parts, load_stream
from granulo.pipeline.stream import Stream


def rebuild_stream(
    name: str,
    partition: int,
    stored: Snapshot,
    tail: Tail | None,
    settings: ProcessorSettings,
    quota: Quota,
) -> tuple[Stream, Changed]:
    """Returns it with the parts that a migration has changed. The settings must be the tail's."""
    migrated: Changed = {}
    if stored:
        if (snapshot := migrate(stored)) is not stored:
            migrated = {(name, part): snapshot.get(part) for part in (*stored, *snapshot)}
        stream = load_stream(name, partition, snapshot, settings, quota)
    else:
        stream = Stream.blank(name, partition, settings, quota)
    if tail:
        replay(stream, tail)
        stream.inherited, stream.revision = totals(stream), 0
    return stream, migrated


class StoredStreams:
    """It holds a checkpoint's streams as bytes: their snapshots, and their tails of the journal."""

    def __init__(self, parts: Mapping[PartName, bytes], journal: StoredJournal) -> None:
        self._parts, self._tails = parts, journal.tails
        self._part_names = snapshot_parts(parts)
        self.names = list(self._tails | self._part_names)  # the longest behind comes first

    def read(self, name: str) -> tuple[Snapshot, Tail | None]:
        snapshot = {part: self._parts[name, part] for part in self._part_names.get(name, ())}
        return snapshot, self._tails.get(name)


def in_place_of_journal(
    parts: Mapping[PartName, bytes], journal: StoredJournal, partition: int
) -> Changed:
    """Returns snapshots in the present format, which can be opened with other settings."""
    changed: Changed = dict.fromkeys(filter(is_journal, parts))
    stored = StoredStreams(parts, journal)
    settings = next(iter(journal.tails.values())).applied_with()
    for name in journal.tails:
        stream, migrated = rebuild_stream(name, partition, *stored.read(name), settings, Quota(0))
        changed |= migrated | {(stream.name, p): data for p, data in changed_parts(stream).items()}
    return changed
