"""A partition's records that teach no model, and the alerts that say why."""

from collections import deque
from collections.abc import Collection

import msgspec

from granulo.pipeline.decoding.readings import code_of, reading_of
from granulo.pipeline.decoding.values import EventId, Label
from granulo.pipeline.stream import Stream

STRAY_PROBLEMS = "no_labels", "keys", "refused"
MOST_LABELS = 10_000  # that wait for their stream's first event
TELLING_LABELS, TELLING_STREAMS = 1_000, 2_000
TELLING_LABEL_IDS, TELLING_IDS = 10, 100  # in place of those, where a key is its record's id
TELLING_REFUSALS, LEAST_REFUSED_SHARE = 100, 0.1  # the second is of the events that were taken
LONE_SHARE = 0.9  # of the streams

KEYED_BY_ID = "The key is the event's id here. "
UNCLAIMED = (
    "The last {:,} labels have had keys that no event has had, so they are not learned. {}A label "
    "needs the same key as its event. If keys don't name streams, set stream_per to partition."
)
LONE_STREAMS = (
    "This partition has {:,} streams, and {:,} of them have had only one event. {}Each key gets "
    "models of its own, up to limits.partition_streams. If keys don't name streams, set stream_per "
    "to partition, or name a field in fields.stream."
)
UNMATCHED = (
    "None of {:,} labels has found its event in any stream of this partition. Check that labels "
    "have the same id as their events, and that they come after them."
)
REFUSED = "No label has been taken while {:,} records were refused, the latest because {}."


class Refusals(msgspec.Struct, array_like=True):
    count: int = 0
    labels: int = -1  # these two had been taken at the last look
    events: int = 0
    has_told: bool = False


class StoredStrays(msgspec.Struct):
    labels: list[tuple[bytes, Label]]
    unclaimed: int
    refusals: dict[str, Refusals]


class Strays:
    """A label starts no stream, or labels under the wrong keys would take the room of real ones.

    The methods that return text return an alert's message, when one is due.
    """

    def __init__(self) -> None:
        self.has_changed = False
        self._labels: dict[bytes, deque[Label]] = {}  # by key, the longest known first
        self._held = 0
        self._unclaimed = 0  # labels, since an event last came for one
        self._refusals: dict[str, Refusals] = {}  # by stream, or "" for records that reach none

    def __len__(self) -> int:
        return self._held

    def hold(self, key: bytes, label: Label) -> bool:
        """Until the key's first event. Returns whether an older label had to go."""
        self._labels.setdefault(key, deque()).append(label)
        self._unclaimed, self.has_changed = self._unclaimed + 1, True
        if self._held < MOST_LABELS:
            self._held += 1
            return False
        oldest, labels = next(iter(self._labels.items()))
        labels.popleft()
        if not labels:
            del self._labels[oldest]
        return True

    def claim(self, key: bytes) -> Collection[Label]:
        if labels := self._labels.pop(key, ()):
            self._held, self._unclaimed, self.has_changed = self._held - len(labels), 0, True
        return labels

    def why_unclaimed(self, key: bytes, label: Label) -> str | None:
        is_id = _is_id(key, label.id)
        if self._unclaimed != (TELLING_LABEL_IDS if is_id else TELLING_LABELS):
            return None
        return UNCLAIMED.format(self._unclaimed, KEYED_BY_ID * is_id)

    def note_unmatched(self, streams: Collection[Stream]) -> str | None:
        """Of a label that names no stream. Its event may well be on another partition."""
        self._unclaimed, self.has_changed = self._unclaimed + 1, True
        if self._unclaimed != TELLING_LABELS or any(one.join.supply.labels for one in streams):
            return None
        has_events = sum(stream.events for stream in streams) >= TELLING_IDS
        return UNMATCHED.format(self._unclaimed) if has_events else None

    def note_refusal(self, name: str, streams: Collection[Stream], reason: str) -> str | None:
        """Of a record that was for one of these streams."""
        own, self.has_changed = self._refusals.setdefault(name, Refusals()), True
        own.count += 1
        if own.count % TELLING_REFUSALS != 1:
            return None
        labels = sum(int(stream.join.supply.labels) for stream in streams)
        events = sum(stream.events for stream in streams)
        has_stopped = labels == own.labels
        is_cause = has_stopped and LEAST_REFUSED_SHARE * (events - own.events) <= TELLING_REFUSALS
        is_news = is_cause and not own.has_told
        own.has_told = is_cause or (own.has_told and (has_stopped or events == own.events))
        own.labels, own.events = labels, events
        return REFUSED.format(TELLING_REFUSALS, reason) if is_news else None

    def forget(self, name: str) -> None:
        self.has_changed |= self._refusals.pop(name, None) is not None

    def erase(self, code: int, is_key: bool, has_tickets: bool) -> None:
        """Drop the labels that have that code for their key, or for their entity."""
        for key, labels in list(self._labels.items()):
            is_its = is_key and code_of(key.decode(errors="backslashreplace")) == code
            others = (
                one for one in labels if not has_tickets or reading_of(one.entity).code != code
            )
            self._labels[key] = kept = deque(() if is_its else others)
            self._held -= len(labels) - len(kept)
            self.has_changed |= len(kept) < len(labels)
            if not kept:
                del self._labels[key]

    def state(self) -> bytes:
        labels = [(key, one) for key, own in self._labels.items() for one in own]
        return msgspec.json.encode(StoredStrays(labels, self._unclaimed, self._refusals))

    def restore(self, state: memoryview) -> None:
        stored = msgspec.json.decode(state, type=StoredStrays)
        for key, label in stored.labels:
            self.hold(key, label)
        self._unclaimed, self._refusals = stored.unclaimed, stored.refusals


def why_so_many(
    streams: Collection[Stream], new: Stream, event_id: EventId | None, most: int
) -> str | None:
    """Call this when a stream has had its first event."""
    is_id = _is_id(new.key, event_id)
    if len(streams) not in (TELLING_IDS if is_id else TELLING_STREAMS, most):
        return None
    lone = sum(stream.events == new.events for stream in streams)  # it may be from a saved model
    if lone < LONE_SHARE * len(streams) or len(streams) < TELLING_IDS:
        return None
    return LONE_STREAMS.format(len(streams), lone, KEYED_BY_ID * is_id)


def _is_id(key: bytes | None, event_id: EventId | None) -> bool:
    return event_id is not None and key == f"{event_id}".encode()
