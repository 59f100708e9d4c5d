"""Where events wait for late labels, and labels for their events.

With a default class, a label that comes is held until its event's wait ends. Learned at once, the
labels that are sent would run ahead of the defaults, and make their classes look too common.
"""

import math
from collections import OrderedDict
from collections.abc import Iterator
from typing import cast

import msgspec
from msgspec.structs import replace

from granulo.models.arrays import NONE
from granulo.pipeline.features.rows import Row, is_same_row
from granulo.pipeline.inputs.events import Event
from granulo.pipeline.inputs.spans import Span
from granulo.pipeline.labels.clock import Clock
from granulo.pipeline.labels.label_records import UsualFields
from granulo.pipeline.labels.learned import LearnedEvents
from granulo.pipeline.labels.sampling import Sampler
from granulo.pipeline.labels.segments import Change, Key, Waiting, stamp_of
from granulo.pipeline.labels.supply import LabelSupply, Review
from granulo.pipeline.labels.waiting import WaitingEvents
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import ProcessorSettings

OUTCOMES = ("joined", "defaulted", "corrected", "duplicate", "orphan", "expired")
EARLY_LABEL_PATIENCE = 1_000  # events that a label waits for its own; also the most that wait
MOST_LATEST_IDS = 2**12
MOST_ENDED = 256  # waits, by one event, so that no record takes long


class Lesson(msgspec.Struct, gc=False):
    """An event that has got a label. The scores and the models may have had different ones."""

    event: Waiting
    replaced: int = NONE  # the label that it was scored with
    is_taught: bool = True
    is_scored: bool = True


class JoinState(msgspec.Struct):
    """All of a join but its events."""

    early: list[tuple[str, str, int]]  # an id, its label, and the stream's events by then
    outcomes: dict[str, int]
    delay_ms: int
    longest_id: int
    learned: tuple[int, int]
    supply: LabelSupply
    ended: int = 0
    clock: Clock = msgspec.field(default_factory=Clock)
    sampler: Sampler = msgspec.field(default_factory=Sampler)
    usual_fields: UsualFields = msgspec.field(default_factory=UsualFields)
    latest_time: float = -math.inf
    is_paused: bool = False
    deferred: dict[str, Lesson] = {}


class LabelJoin:
    """`now` is always the stream's count of events."""

    def __init__(self, settings: ProcessorSettings, quota: Quota) -> None:
        self.waiting = WaitingEvents(quota)
        self.learned = LearnedEvents()
        self.early: OrderedDict[str, tuple[str, int]] = OrderedDict()
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.delay_ms = 0  # from events to their labels, summed over those joined
        self.is_paused = False  # then labels are scored, but not learned
        self.deferred: dict[str, Lesson] = {}  # corrections of what was learned before a pause
        self.longest_id = 0  # since no event was waiting
        self.ended = 0  # every event up to this number has had its whole wait
        self.supply, self.sampler, self.usual_fields = LabelSupply(), Sampler(), UsualFields()
        labels, budgets = settings.labels, settings.budgets
        self.holds_labels = labels.default is not None
        self.wait = labels.wait or (Span(budgets.waiting_events - 1) if self.holds_labels else None)
        self.clock = Clock()
        self._latest_time = -math.inf  # of the events that have an id
        self._latest_ids: set[str] = set()  # that have had it; empty if that isn't known
        self._most_events, self._most_bytes = budgets.waiting_events, budgets.waiting_bytes

    def knows(self, event_id: str) -> bool:
        return bool(self.waiting.get(event_id) or self.learned.get(event_id))

    def is_label(self, record: Event) -> bool:
        """Of a record in somebody else's JSON that has an id, a label and more."""
        usual = self.usual_fields
        has_had_late = usual.unlabelled.names or self.waiting.count or self.outcomes["joined"]
        if not has_had_late and usual.is_like_labelled(record):
            return False  # without the search, which takes a while
        known = self.waiting.get(event_id := f"{record.id}") or self.learned.get(event_id)
        return usual.is_label(record, known.came_with != NONE if known else None)

    def first_self(
        self, event_id: str, row: Row, time: float | None, has_label: bool
    ) -> Waiting | None:
        """Of an event that is sent again.

        Ids may be reused, so it takes the same values, and its time or the label that it lacked.
        """
        has_had_late = self.waiting.count or self.outcomes["joined"] or self.ended
        if (time is None or self._is_latest(event_id, time)) and not (has_label and has_had_late):
            return None  # without the search, which takes a while
        known = self.waiting.get(event_id) or self.learned.get(event_id)
        if known is None or not is_same_row(known.row, row):
            return None
        brings_label = has_label and known.came_with == NONE
        if known.stamp == stamp_of(time):
            return known if time is not None or brings_label else None
        return known if brings_label and known.label == NONE else None

    def add_learned(self, event_id: str, event: Waiting) -> None:
        """For one that came with its label. It takes the place of one that waits with its id."""
        if self.waiting.count and self.waiting.pop(event_id):
            self.outcomes["expired"] += 1
        self._remember(event_id, event, event.number)

    def early_label(self, event_id: str, now: int) -> str | None:
        label, since = self.early.get(event_id, (None, now))
        return label if now - since <= EARLY_LABEL_PATIENCE else None

    def note_early(self, event_id: str) -> None:
        """An event has come after its label."""
        del self.early[event_id]
        self.outcomes["joined"] += 1

    def add(self, event_id: str, event: Waiting) -> None:
        """Let an event wait, if it is in the sample. It takes the place of one with its id."""
        waiting, sampler = self.waiting, self.sampler
        may_expire = sampler.room > 1 or (self.wait and not self.holds_labels)
        if may_expire and (earlier := self.learned.get(event_id)):
            earlier.label = NONE  # or it would take this one's label for a correction
            self.learned.add(event_id, earlier)
        if sampler.rate < 1 and not sampler.admits(event.number, waiting.count, bool(self.wait)):
            self.outcomes["expired"] += 1 + (waiting.pop(event_id) is not None)
        else:
            if waiting.add(event_id, event):
                self.outcomes["expired"] += 1
            if len(event_id) > self.longest_id or waiting.count == 1:
                self.longest_id = len(event_id)
            if waiting.count > self._most_events or waiting.size > self._most_bytes:
                self.keep_budgets(event.number)
        if self.early:
            self._drop_orphans(event.number)

    def match(self, event_id: str, label: int, sent_at: int, now: int) -> list[Lesson] | None:
        """Give a label to its event, which may hold it. Returns None if no event has that id."""
        event = (self.waiting.get if self.holds_labels else self.waiting.pop)(event_id)
        is_waiting = event is not None
        if event is None and (event := self.learned.get(event_id)) is None:
            return None
        before = event.label
        if is_waiting and before == NONE:
            self.outcomes["joined"] += 1
            if sent_at > event.sent_at > 0:  # -1 and 0 stand for no time
                self.delay_ms = min(self.delay_ms + sent_at - event.sent_at, 2**63 - 1)
            self.sampler.note_label(event.number, now)
        elif before in (label, NONE):  # with NONE, it is too late to correct it
            self.outcomes["duplicate"] += 1
            if not is_waiting:
                return []
        else:
            self.outcomes["corrected"] += 1
        self.supply.note_label(label, now)
        self.supply.late += 1
        if is_waiting and self.holds_labels:
            self.waiting.set_label(event_id, label)
            return []
        event.label = label
        if is_waiting:
            return [self._remember(event_id, event, now)]
        return [self._correct(event_id, event, before, now)]

    def resume(self) -> list[tuple[str, Lesson]]:
        """The corrections that the models have still to learn, by id."""
        deferred, self.deferred, self.is_paused = self.deferred, {}, False
        return [
            (i, lesson) for i, lesson in deferred.items() if lesson.event.label != lesson.replaced
        ]

    def rewrite(self, change: Change) -> None:
        self.waiting.rewrite(change)
        self.learned.rewrite(change)
        for lesson in self.deferred.values():
            lesson.event = change(lesson.event)

    def keep_early(self, event_id: str, label: str, now: int) -> None:
        """Take a label for which there is no event."""
        self._drop_orphans(now)
        if earlier := self.early.get(event_id):
            self.outcomes["duplicate" if earlier[0] == label else "corrected"] += 1
        self.early[event_id] = (label, earlier[1] if earlier else now)
        self.supply.strays += 1

    def end_waits(
        self, event_id: str | None, time: float | None, sent_at: int, now: int, default: int
    ) -> Iterator[Lesson]:
        """The events to learn, since a new one has come. Call this only if there is a `wait`."""
        length, is_time = cast(Span, self.wait)
        if is_time:
            self.clock.advance(now + 1, time, sent_at / 1000, length)
        due = self.clock.due if is_time else now - int(length)
        for _ in range(MOST_ENDED if due > self.ended else 0):
            if (oldest := self.waiting.pop_oldest(due)) is None:
                self.ended = due
                break
            self.ended = oldest[1].number
            yield from self._settle(*oldest, default, now)
        if self.holds_labels and event_id is not None and (older := self.waiting.pop(event_id)):
            yield from self._settle(event_id, older, default, now)

    def review_clock(self, sent_at: int, now: int) -> tuple[str, str] | None:
        """Call this only if the `wait` is a time."""
        wait, delay = cast(Span, self.wait).length, self.sampler.longest_delay
        room = self._most_events if self.holds_labels else None
        return self.clock.review(now + 1, sent_at / 1000, wait, delay, room)

    def review_supply(self, now: int) -> Review:
        return self.supply.review(now, self.sampler, self.ended, self.holds_labels)

    def keep_budgets(self, now: int) -> None:
        waiting = self.waiting
        while waiting.count > self._most_events or waiting.size > self._most_bytes:
            self.shed(now, waiting.size - self._most_bytes, waiting.count - self._most_events)

    def shed(self, now: int, size: int = 0, events: int = 1) -> None:
        """Drop at least this many events, and about this many bytes."""
        waiting = self.waiting
        least = min(max(events, size * waiting.count // waiting.size, 1), waiting.count)
        goes = self.sampler.shed(waiting.numbers(), now, least, bool(self.wait))
        self.outcomes["expired"] += int(goes.sum())
        waiting.drop(goes)

    def tidy(self, has_time: bool) -> None:
        """Call this between batches. It changes no result."""
        self.waiting.pack()
        self.learned.tidy(has_time)

    def state(self) -> JoinState:
        return JoinState(
            [(event_id, *held) for event_id, held in self.early.items()],
            *(self.outcomes, self.delay_ms, self.longest_id, self.learned.span, self.supply),
            ended=self.ended,
            clock=self.clock,
            sampler=self.sampler,
            usual_fields=self.usual_fields,
            latest_time=self._latest_time,
            is_paused=self.is_paused,
            deferred=self.deferred,
        )

    def restore(self, state: JoinState) -> None:
        self.early = OrderedDict((event_id, (label, at)) for event_id, label, at in state.early)
        self.outcomes |= state.outcomes
        self.delay_ms, self.longest_id, self.ended = state.delay_ms, state.longest_id, state.ended
        self.supply, self.sampler = state.supply, state.sampler
        self.usual_fields, self.clock = state.usual_fields, state.clock
        self.is_paused, self.deferred = state.is_paused, state.deferred
        self._latest_time = state.latest_time

    def _is_latest(self, event_id: str, time: float) -> bool:
        """Whether it is sure that no event has had both this id and this time."""
        if time > self._latest_time:
            self._latest_time, self._latest_ids = time, {event_id}
            return True
        ids = self._latest_ids
        if time < self._latest_time or event_id in ids or not 0 < len(ids) < MOST_LATEST_IDS:
            return False
        ids.add(event_id)
        return True

    def _settle(self, key: Key, event: Waiting, default: int, now: int) -> list[Lesson]:
        """End an event's wait."""
        if event.label == NONE:
            self.outcomes["expired" if default == NONE else "defaulted"] += 1
            event.label = default
        return [] if event.label == NONE else [self._remember(key, event, now)]

    def _remember(self, key: Key, event: Waiting, now: int) -> Lesson:
        event.taught_at = 0 if self.is_paused else now
        self.learned.add(key, event)
        return Lesson(event, NONE, not self.is_paused)

    def _correct(self, event_id: str, event: Waiting, replaced: int, now: int) -> Lesson:
        """Models that never had the first label get neither, as corrections are no fair sample."""
        was_taught = bool(event.taught_at)
        event.taught_at = now * was_taught
        self.learned.add(event_id, event)
        if was_taught and self.is_paused:
            first = self.deferred[event_id].replaced if event_id in self.deferred else replaced
            self.deferred[event_id] = Lesson(replace(event), first, is_scored=False)
        return Lesson(event, replaced, was_taught and not self.is_paused)

    def _drop_orphans(self, now: int) -> None:
        while self.early:
            _, since = next(iter(self.early.values()))
            if now - since <= EARLY_LABEL_PATIENCE and len(self.early) < EARLY_LABEL_PATIENCE:
                return
            self.early.popitem(last=False)
            self.outcomes["orphan"] += 1
