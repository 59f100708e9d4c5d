"""Where events wait for late labels, and labels for their events."""

from collections import OrderedDict

import msgspec

from granulo.pipeline.labels.segments import Waiting
from granulo.pipeline.labels.waiting import WaitingEvents
from granulo.pipeline.quota import Quota
from granulo.pipeline.settings import Budgets

OUTCOMES = ("joined", "duplicate", "orphan", "expired")
EARLY_LABEL_PATIENCE = 1_000  # events that a label waits for its own; also the most that wait
REMEMBERED_IDS = 1_000  # of labelled events, to tell a duplicate label from an orphan


class JoinState(msgspec.Struct):
    """All of a join but its waiting events."""

    early: list[tuple[str, str, int]]  # an id, its label, and the stream's events by then
    labelled: dict[str, int]
    outcomes: dict[str, int]
    delay_ms: int
    longest_id: int


class LabelJoin:
    def __init__(self, budgets: Budgets, quota: Quota) -> None:
        self.waiting = WaitingEvents(quota)
        self.early: OrderedDict[str, tuple[str, int]] = OrderedDict()
        self.outcomes = dict.fromkeys(OUTCOMES, 0)
        self.delay_ms = 0  # from events to their labels, summed over those joined
        self.longest_id = 0  # since no event was waiting
        self._labelled: dict[str, int] = {}  # each id's place among the joins; trimmed in `tidy`
        self._most_events, self._most_bytes = budgets.waiting_events, budgets.waiting_bytes

    def knows(self, event_id: str) -> bool:
        return self._was_joined(event_id) or event_id in self.waiting

    def early_label(self, event_id: str, now: int) -> str | None:
        label, since = self.early.get(event_id, (None, now))
        return label if now - since <= EARLY_LABEL_PATIENCE else None

    def wait(self, event_id: str, event: Waiting) -> None:
        waiting = self.waiting
        if waiting.add(event_id, event):  # a label could only be meant for the newer one
            self.outcomes["expired"] += 1
        if len(event_id) > self.longest_id or waiting.count == 1:
            self.longest_id = len(event_id)
        if waiting.count > self._most_events or waiting.size > self._most_bytes:
            self.keep_budgets()
        if self.early:
            self._drop_orphans(event.number)

    def join(self, event_id: str, sent_at: int) -> Waiting | None:
        """Take the event that a label is for, if it is waiting."""
        if (event := self.waiting.pop(event_id)) is not None:
            if sent_at > event.sent_at:
                self.delay_ms += sent_at - event.sent_at
            self._labelled[event_id] = self.outcomes["joined"] = self.outcomes["joined"] + 1
        return event

    def note_early(self, event_id: str) -> None:
        """An event has come after its label."""
        del self.early[event_id]
        self._labelled[event_id] = self.outcomes["joined"] = self.outcomes["joined"] + 1

    def hold_label(self, event_id: str, label: str, now: int) -> None:
        """Take a label for which no event waits."""
        self._drop_orphans(now)
        if self._was_joined(event_id) or event_id in self.early:
            self.outcomes["duplicate"] += 1
        else:
            self.early[event_id] = (label, now)

    def keep_budgets(self) -> None:
        while self.waiting.count > self._most_events or self.waiting.size > self._most_bytes:
            self.expire_oldest()

    def expire_oldest(self) -> None:
        self.waiting.drop_oldest()
        self.outcomes["expired"] += 1

    def tidy(self) -> None:
        """Call this between batches. It changes no result."""
        self.waiting.pack()
        if len(self._labelled) > 4 * REMEMBERED_IDS:
            self._labelled = self._remembered()

    def state(self) -> JoinState:
        early = [(event_id, *held) for event_id, held in self.early.items()]
        labelled = dict(sorted(self._remembered().items()))
        return JoinState(early, labelled, self.outcomes, self.delay_ms, self.longest_id)

    def restore(self, state: JoinState) -> None:
        self.early = OrderedDict((event_id, (label, at)) for event_id, label, at in state.early)
        self._labelled = state.labelled
        self.outcomes |= state.outcomes
        self.delay_ms, self.longest_id = state.delay_ms, state.longest_id

    def _was_joined(self, event_id: str) -> bool:
        forgotten = self.outcomes["joined"] - REMEMBERED_IDS
        return self._labelled.get(event_id, forgotten) > forgotten

    def _remembered(self) -> dict[str, int]:
        forgotten = self.outcomes["joined"] - REMEMBERED_IDS
        return {event_id: place for event_id, place in self._labelled.items() if place > forgotten}

    def _drop_orphans(self, now: int) -> None:
        while self.early:
            _, since = next(iter(self.early.values()))
            if now - since <= EARLY_LABEL_PATIENCE and len(self.early) < EARLY_LABEL_PATIENCE:
                return
            self.early.popitem(last=False)
            self.outcomes["orphan"] += 1
