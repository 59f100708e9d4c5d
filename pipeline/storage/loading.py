"""From a checkpoint's parts to its streams, as they were at that checkpoint."""

from collections.abc import Iterator, Mapping

from granulo.pipeline.outputs.metrics.readings import totals
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.changes import Changed
from granulo.pipeline.storage.checkpoints import PartName, snapshot_parts
from granulo.pipeline.storage.journal import StoredJournal, is_journal, replay
from granulo.pipeline.storage.migrations import migrate
from granulo.pipeline.storage.snapshots import changed_parts, load_stream
from granulo.pipeline.stream import Stream


def load_streams(
    parts: Mapping[PartName, bytes],
    journal: StoredJournal,
    partition: int,
    settings: ProcessorSettings,
    quota: Quota,
) -> Iterator[tuple[Stream, Changed]]:
    """Each with the parts that a migration has changed. The settings must be the journal's."""
    names = snapshot_parts(parts)
    for name in names | dict.fromkeys(journal.tails):
        migrated: Changed = {}
        if name in names:
            stored = {part: parts[name, part] for part in names[name]}
            if (snapshot := migrate(stored)) is not stored:
                migrated = {(name, part): snapshot.get(part) for part in (*stored, *snapshot)}
            stream = load_stream(name, partition, snapshot, settings, quota)
        else:
            stream = Stream.blank(name, partition, settings, quota)
        if name in journal.tails:
            replay(stream, journal.tails[name])
            stream.inherited, stream.revision = totals(stream), 0
        yield stream, migrated


def in_place_of_journal(
    parts: Mapping[PartName, bytes], journal: StoredJournal, partition: int
) -> Changed:
    """Snapshots, which can be opened with other settings."""
    changed: Changed = dict.fromkeys(filter(is_journal, parts))
    own = {name: parts[name] for name in parts if name[0] in journal.tails}
    for stream, migrated in load_streams(own, journal, partition, journal.applied_with(), Quota(0)):
        changed |= migrated | {(stream.name, p): data for p, data in changed_parts(stream).items()}
    return changed
