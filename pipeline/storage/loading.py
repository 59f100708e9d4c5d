"""From a checkpoint's parts to its streams, as they were at that checkpoint."""

from collections.abc import Iterator, Mapping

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


def load_streams(
    parts: Mapping[PartName, bytes],
    journal: StoredJournal,
    partition: int,
    settings: ProcessorSettings,
    quota: Quota,
) -> Iterator[tuple[Stream, Changed]]:
    names = snapshot_parts(parts)
    for name in names | dict.fromkeys(journal.tails):
        stored = {part: parts[name, part] for part in names.get(name, ())}
        yield rebuild_stream(name, partition, stored, journal.tails.get(name), settings, quota)


def in_place_of_journal(
    parts: Mapping[PartName, bytes], journal: StoredJournal, partition: int
) -> Changed:
    """Returns snapshots in the present format, which can be opened with other settings."""
    changed: Changed = dict.fromkeys(filter(is_journal, parts))
    own = {name: parts[name] for name in parts if name[0] in journal.tails}
    settings = next(iter(journal.tails.values())).applied_with()
    for stream, migrated in load_streams(own, journal, partition, settings, Quota(0)):
        changed |= migrated | {(stream.name, p): data for p, data in changed_parts(stream).items()}
    return changed
