"""The events that a model was asked about, for when `learn_one` brings their labels late.

A question may be an event that has just happened, or only a what-if, so asking changes nothing.
Once labels are seen to come late, the questions were events. The stream then takes them in, in
order, to wait as on a worker, with their digests for ids. That is done before each late label, so
an event waits with the statistics that it was predicted with.
"""

import math
from collections import OrderedDict
from contextlib import suppress
from threading import get_ident
from typing import Any

from xxhash import xxh3_64_intdigest

from granulo.api.reader import Event, InputReader
from granulo.api.warning import warn
from granulo.models.arrays import NONE
from granulo.models.runtime.kernel import brief_entry
from granulo.models.runtime.pinning import Pinned
from granulo.pipeline.admission import State, knows
from granulo.pipeline.barrier import take
from granulo.pipeline.decoding.packed import unpack
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.schema import pack
from granulo.pipeline.labels.store import WAITING, slot_of
from granulo.pipeline.storage.forgotten import Entity
from granulo.pipeline.stream import Stream
from granulo.producers.blocks import batched

TELLING_LABELS = 10  # that are late, in a row. A few could be rows that a test set also has
BLOCK_EVENTS = 256
UNDER_A_DEFAULT = (
    "These labels come late. With labels.default, an event that was only predicted is never "
    "learned as that class; give each event to process_one, and its label to label_one."
)


class AskedEvents:
    """It holds the latest questions that have had no label, and that the stream has not taken in.

    They have the same budgets as waiting events. A label is late if another has come between its
    event's last question and itself. Only the thread that learns has its questions kept, or the
    model would depend on how threads are scheduled.
    """

    def __init__(self, stream: Stream, reader: InputReader) -> None:
        self._stream, self._reader = stream, reader
        self._events = OrderedDict[int, tuple[int, bytes]]()  # by digest: its turn, and the event
        self._turn = self._labelled_at = 0  # the questions so far, and by the latest label
        self._latest, self._thread = b"", 0  # a question is listed only if its label is not next
        self._clear()

    def add(self, event: Event) -> None:
        self._thread = self._thread or get_ident()
        if event.packed is not self._latest and self._thread == get_ident():
            self._list_latest()
            self._latest = event.packed

    def drop(self, event: Event) -> float:
        """Returns the turn in which it was last asked about, or 0."""
        turn = self._drop(_digest(event.document)) if self._events else 0
        if event.packed != self._latest:
            return turn
        self._latest = b""
        return math.inf

    def erase(self, entities: list[Entity]) -> int:
        """Drop those that have one of these values, and count them."""
        self._list_latest()
        before = len(self._events)
        for block in batched(list(self._events.items()), BLOCK_EVENTS):
            values = self._reader.decode([packed for _, (_, packed) in block])
            for at, (digest, _) in enumerate(block):
                if any(one.is_in(values.feature(at, one.feature)) for one in entities):
                    self._drop(digest)
        return before - len(self._events)

    def note_learned(self, event: Event) -> None:
        """Call this for an event that has been learned together with its label."""
        if not (turn := self.drop(event)):
            self._late, self._since = 0, math.inf
        elif turn <= self._labelled_at:
            self._late, self._since = self._late + 1, min(self._since, turn)
        self._list_latest()
        self._labelled_at = self._turn

    def take_label(self, event: Event, name: Any) -> bool:
        """Give a late label to its event. Returns whether it did. Raises RefusedError."""
        if self._thread != get_ident():
            self._thread = get_ident()
            self._clear()
        stream, is_telling = self._stream, self._late + 1 >= TELLING_LABELS
        if not (is_telling or stream.waiting):
            return False
        self._list_latest()
        turn, _ = self._events.get(digest := _digest(event.document), (math.inf, b""))
        label = self._reader.decode([pack({"id": digest, "label": name})])
        key = label.table.items["key"].item(0)
        if label.refusals:
            return name is None and _is_waiting(stream.state, key)
        if _is_waiting(stream.state, key):
            self._take_in(0)
        elif is_telling and turn <= self._labelled_at:
            self._take_in(min(self._since, turn))
        if is_waiting := _is_waiting(stream.state, key):
            take(stream, label, 0, 1)
        return is_waiting

    def _list_latest(self) -> None:
        if not (packed := self._latest):
            return
        self._drop(digest := _digest(unpack(packed)))
        self._latest, self._turn = b"", self._turn + 1
        self._events[digest] = self._turn, packed
        self._spare_bytes -= len(packed)
        most = self._stream.settings.budgets.waiting_events
        while len(self._events) > most or self._spare_bytes < 0:
            self._drop(next(iter(self._events)))

    def _drop(self, digest: int) -> int:
        turn, packed = self._events.pop(digest, (0, b""))
        self._spare_bytes += len(packed)
        return turn

    def _clear(self) -> None:
        self._events.clear()
        self._spare_bytes = self._stream.settings.budgets.waiting_bytes
        self._latest = b""
        self._late, self._since = 0, math.inf  # a run of late labels, and its first question

    def _take_in(self, since: float) -> None:
        """Those before that turn are dropped, and so is one that the stream has had."""
        stream, reader = self._stream, self._reader
        asked = [(own, packed) for own, (turn, packed) in self._events.items() if turn >= since]
        self._clear()
        if stream.settings.labels.settle_silence:  # a what-if would be learned as that class
            warn(UNDER_A_DEFAULT)
            return
        for block in batched(asked, BLOCK_EVENTS):
            events = [unpack(packed) | {"id": digest} for digest, packed in block]
            values = reader.decode(list(map(pack, events)))
            for at, key in enumerate(values.table.items["key"].tolist()):
                if not knows(stream.state, key):
                    with suppress(RefusedError):  # its own `learn_one` will say why
                        take(stream, values, at, at + 1)
                        reader.note_time(events[at])


def _digest(document: dict[str, Any]) -> int:
    """Events share it if they have the same time and values, in any order."""
    return xxh3_64_intdigest(pack((document.get("ts"), sorted(document["features"].items())))) >> 1


@brief_entry
def _is_waiting(stream: Pinned[State], key: int) -> bool:
    store = stream.value.join.store
    slot = slot_of(store, key)
    return slot != NONE and store.events.heads[slot].state == WAITING
