"""What a partition has that its last checkpoint lacks, and whether that goes in a snapshot.

One rule decides, for one stream as for thousands: entries stand in for snapshots until they
outweigh them. So the writes stay in proportion to the input, and the journal to the state.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from granulo.pipeline.settings import ProcessorSettings
from granulo.pipeline.storage.checkpoints import Changed, PartName
from granulo.pipeline.storage.journal import Journal, StoredJournal
from granulo.pipeline.storage.snapshots import MAIN, Snapshot, changed_parts, part_names
from granulo.pipeline.stream import Stream

# A snapshot weighs this share of its part `main`, since entries are far slower to load.
SNAPSHOT_SHARE = 1 / 4
FIRST_WEIGHT = 2**14  # of a stream that has no snapshot yet: about that of a young one


@dataclass(slots=True)
class Account:
    """What one stream's snapshot and entries weigh, in bytes of entries."""

    weight: int = FIRST_WEIGHT
    events: int = 0  # that it had taken when the account was opened
    entry_bytes: int = 0  # since then
    behind_since: int = 0  # the journal's size before the first of those
    bytes_per_event: float = 0.0  # when it last made entries
    is_busy: bool = False  # it would outweigh its snapshot again before the next checkpoint


class Changes:
    """It holds the streams that have changed since their snapshots.

    Each is either `behind`, with all its changes in the journal, or edited, and then the next
    checkpoint takes its snapshot.
    """

    def __init__(self, settings: ProcessorSettings, keeps_journal: bool) -> None:
        self.behind: dict[str, Stream] = {}  # the one that has waited longest comes first
        self._behind_weight = 0  # of all their snapshots
        self._edited: dict[str, Stream] = {}
        self._accounts = defaultdict[str, Account](Account)
        self._journal, self._keeps_journal = Journal(settings), keeps_journal
        self._replaced: Changed = {}

    def __bool__(self) -> bool:
        return bool(self._edited or self._replaced or self._journal.has_changes)

    def follow(self, journal: StoredJournal) -> None:
        """Go on from a checkpoint. No stream may be noted before."""
        self._journal.follow(journal)

    def note_loaded(self, stream: Stream, snapshot: Snapshot, is_behind: bool) -> None:
        self._accounts[stream.name] = Account(_weight(snapshot.get(MAIN)), stream.events)
        if is_behind:
            self._fall_behind(stream).behind_since = 0  # its entries may be the oldest

    def wants_entries(self, stream: Stream) -> bool:
        """Whether to pass what the stream has just taken to `note_entries`, or call `note_edit`."""
        name = stream.name
        return self._keeps_journal and not (name in self._edited or self._accounts[name].is_busy)

    def note_entries(self, stream: Stream, entries: bytes) -> None:
        if stream.name not in self.behind:
            self._fall_behind(stream)
        account = self._accounts[stream.name]
        account.entry_bytes += len(entries)
        account.bytes_per_event = account.entry_bytes / max(stream.events - account.events, 1)
        if self._journal.add(stream.name, stream.key, entries) > account.weight:
            self.note_edit(stream)

    def note_edit(self, stream: Stream) -> None:
        """Note a change that no entry describes."""
        if stream.name not in self._edited:
            self._forget(stream.name)
            self._edited[stream.name] = stream

    def drop_journal(self) -> None:
        """Have the next checkpoint delete every segment, since any may have a forgotten value."""
        for stream in list(self.behind.values()):
            self.note_edit(stream)

    def note_removal(self, stream: Stream) -> None:
        self._forget(stream.name)
        self._accounts.pop(stream.name, None)
        self._replaced |= {(stream.name, part): None for part in part_names(stream)}

    def replace(self, parts: Mapping[PartName, bytes | None]) -> None:
        self._replaced |= parts

    @property
    def is_outweighed(self) -> bool:
        """Whether the journal has outgrown the snapshots, so the first that is `behind` is due."""
        if (oldest := next(iter(self.behind), None)) is None:
            return False
        return self._journal.size - self._accounts[oldest].behind_since > self._behind_weight

    def take_snapshot(self, stream: Stream) -> Changed:
        """Returns it with any replaced parts, which must not overwrite it later."""
        name, parts, old = stream.name, changed_parts(stream), self._accounts[stream.name]
        weight, per_event = _weight(parts[MAIN]), old.bytes_per_event
        is_busy = name in self._edited and per_event * (stream.events - old.events) > weight
        self._forget(name)
        self._accounts[name] = Account(
            weight, stream.events, bytes_per_event=per_event, is_busy=is_busy
        )
        return self.take_replaced() | {(name, part): content for part, content in parts.items()}

    def take_replaced(self) -> Changed:
        replaced, self._replaced = self._replaced, {}
        return replaced

    def take(self) -> Changed:
        """Returns all that the next checkpoint needs."""
        changed = self.take_replaced()
        for stream in list(self._edited.values()):
            changed |= self.take_snapshot(stream)
        return changed | self._journal.take_changes()

    def _fall_behind(self, stream: Stream) -> Account:
        self.behind[stream.name], account = stream, self._accounts[stream.name]
        account.behind_since = self._journal.size
        self._behind_weight += account.weight
        return account

    def _forget(self, name: str) -> None:
        if self.behind.pop(name, None):
            self._behind_weight -= self._accounts[name].weight
        self._edited.pop(name, None)
        self._journal.clear(name)


def _weight(main: bytes | None) -> int:
    return int(SNAPSHOT_SHARE * len(main)) if main else FIRST_WEIGHT
