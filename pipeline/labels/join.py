"""Where events wait for late labels, and labels for their events."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from granulo.models.arrays import ABSENT
from granulo.pipeline.settings import BASELINES, Budgets

# Waiting events are stored in pages, so that a checkpoint writes only those that changed.
PAGE_EVENTS = 512
ENTRY_BYTES = 500  # what an entry takes in memory, beyond its id and features
EARLY_LABEL_PATIENCE = 1_000  # events that a label waits for its own; also the most that wait
REMEMBERED_IDS = 1_000  # of labelled events, to tell a duplicate label from an orphan


class Waiting(msgspec.Struct, array_like=True, gc=False):
    id: str
    number: int  # of the event in its stream
    features: str  # as JSON, since columns may change before the label comes
    sent_at: int  # in milliseconds
    # As made at the time: each predictor's guess, and each model's probability if it has one.
    guesses: Sequence[int] = ()
    probabilities: Sequence[float | None] = ()

    @property
    def size(self) -> int:
        return len(self.id) + len(self.features) + ENTRY_BYTES


class WaitingRoom:
    def __init__(self, budgets: Budgets) -> None:
        self._budgets = budgets
        self._events: OrderedDict[str, Waiting] = OrderedDict()
        self._pages: dict[int, dict[str, Waiting]] = {}
        self._changed_pages: set[int] = set()
        self._early: OrderedDict[str, tuple[str, int]] = OrderedDict()  # label, event number
        self._labelled: OrderedDict[str, None] = OrderedDict()
        self.size = 0
        self.outcomes: Counter[str] = Counter()  # joined, expired, duplicate and orphan
        self.delay_ms = 0  # from events to their labels, summed over those joined

    def __len__(self) -> int:
        return len(self._events)

    @property
    def unmatched_labels(self) -> int:
        """Labels that are not orphans yet, because their event may still come."""
        return len(self._early)

    def event(self, event_id: str) -> Waiting | None:
        return self._events.get(event_id)

    def knows(self, event_id: str) -> bool:
        return event_id in self._events or event_id in self._labelled

    def early_label(self, event_id: str, now: int) -> str | None:
        label, since = self._early.get(event_id, (None, now))
        return label if now - since <= EARLY_LABEL_PATIENCE else None

    def admit(self, waiting: Waiting) -> None:
        if waiting.id in self._events:
            self._expire(waiting.id)  # a label could only be meant for the newer one
        self._add(waiting)
        self._changed_pages.add(waiting.number // PAGE_EVENTS)
        while len(self) > self._budgets.waiting_events or self.size > self._budgets.waiting_bytes:
            self._expire(next(iter(self._events)))
        self._drop_orphans(waiting.number)

    def join(self, event_id: str, sent_at: int) -> None:
        """An event has met its label, whichever came first."""
        if event_id in self._events:
            self.delay_ms += max(sent_at - self._events[event_id].sent_at, 0)
            self._remove(event_id)
        self._early.pop(event_id, None)
        self.outcomes["joined"] += 1
        self._labelled[event_id] = None
        if len(self._labelled) > REMEMBERED_IDS:
            self._labelled.popitem(last=False)

    def hold_label(self, event_id: str, label: str, now: int) -> None:
        """Take a label for which no event waits."""
        self._drop_orphans(now)
        if event_id in self._labelled or event_id in self._early:
            self.outcomes["duplicate"] += 1
        else:
            self._early[event_id] = (label, now)

    def document(self) -> dict[str, Any]:
        early, labelled = list(self._early.items()), list(self._labelled)
        counts = {"outcomes": self.outcomes, "delay_ms": self.delay_ms}
        return {"early": early, "labelled": labelled} | counts

    def page_numbers(self) -> list[int]:
        """Those that exist, or did at the last call of `take_changed_pages`."""
        return sorted(self._changed_pages.union(self._pages))

    def rearrange(self, sources: list[int | None]) -> None:
        """`sources` says where each predictor was before, if anywhere."""
        models = sources[: -len(BASELINES)]
        for waiting in self._events.values():
            guesses, probabilities = waiting.guesses, waiting.probabilities
            waiting.guesses = [ABSENT if row is None else guesses[row] for row in sources]
            waiting.probabilities = [None if row is None else probabilities[row] for row in models]
        self._changed_pages.update(self._pages)

    def take_changed_pages(self) -> dict[int, bytes | None]:
        """Each page that changed since the last call; None for one that is now empty."""
        changed, self._changed_pages = sorted(self._changed_pages), set()
        return {number: self._page_bytes(number) for number in changed}

    def restore(self, document: dict[str, Any], pages: Iterable[bytes]) -> None:
        self._early = OrderedDict((k, tuple(v)) for k, v in document["early"])
        self._labelled = OrderedDict.fromkeys(document["labelled"])
        self.outcomes = Counter(document["outcomes"])
        self.delay_ms = document["delay_ms"]
        events = [w for page in pages for w in msgspec.json.decode(page, type=list[Waiting])]
        for waiting in sorted(events, key=lambda waiting: waiting.number):
            self._add(waiting)

    def _page_bytes(self, number: int) -> bytes | None:
        page = self._pages.get(number)
        return msgspec.json.encode(list(page.values())) if page else None

    def _add(self, waiting: Waiting) -> None:
        self._events[waiting.id] = waiting
        self._pages.setdefault(waiting.number // PAGE_EVENTS, {})[waiting.id] = waiting
        self.size += waiting.size

    def _remove(self, event_id: str) -> None:
        waiting = self._events.pop(event_id)
        self.size -= waiting.size
        number = waiting.number // PAGE_EVENTS
        self._changed_pages.add(number)
        del self._pages[number][event_id]
        if not self._pages[number]:
            del self._pages[number]

    def _expire(self, event_id: str) -> None:
        self._remove(event_id)
        self.outcomes["expired"] += 1

    def _drop_orphans(self, now: int) -> None:
        while self._early:
            _, since = next(iter(self._early.values()))
            if now - since <= EARLY_LABEL_PATIENCE and len(self._early) < EARLY_LABEL_PATIENCE:
                return
            self._early.popitem(last=False)
            self.outcomes["orphan"] += 1
