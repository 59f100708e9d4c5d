"""Tickets are labels that name an entity and a time, and no event.

One is for all that entity's events within the horizon before its time. It is kept for a while,
since some of those may still be on their way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Floats, Ints, Records, Struct
from granulo.models.runtime.kernel import entry, inlined
from granulo.pipeline.labels.store import LEARNED, WAITING, Store

MOST_TICKETS = 1_000
EVERY_EVENT = 0.0  # in place of an entity's code, where the stream itself is the entity
TICKET = np.dtype([("entity", "<f8"), ("time", "<f8"), ("label", "<i8")])


@dataclass
class TicketRules:
    horizon: float = 0.0  # in seconds; 0 where labels name events
    column: int = NONE  # the entity's
    latest: float = -np.inf  # among the kept tickets' times


class Tickets(NamedTuple):
    rules: TicketRules
    kept: Records  # oldest first

    def adding(self, ticket: Records) -> "Tickets":
        return self._keeping(np.append(self.kept[self.kept != ticket][1 - MOST_TICKETS :], ticket))

    def without(self, entities: Floats) -> "Tickets":
        return self._keeping(self.kept[~np.isin(self.kept["entity"], entities)])

    def _keeping(self, kept: Records) -> "Tickets":
        self.rules.latest = float(kept["time"].max(initial=-np.inf))
        return self._replace(kept=kept)

    def slots_of(self, store: Store, ticket: Records) -> Ints:
        """Of the events that it is for, oldest first."""
        slots = np.empty(store.counts.end, np.int64)
        return slots[: _find_events(self.rules, store, ticket, slots)]


@inlined
def label_by_ticket(tickets: Tickets, cells: Records, time: float) -> int:
    """Returns the label of the latest ticket that has come before this event of its, or NONE."""
    if time <= tickets.rules.latest:
        for age in range(1, len(tickets.kept) + 1):
            if _is_for(tickets.rules, tickets.kept[-age], cells, time):
                return int(tickets.kept[-age].label)
    return NONE


@entry
def _find_events(rules: TicketRules, store: Store, ticket: Records, slots: Ints) -> int:
    count = 0
    for slot, head in enumerate(store.events.heads[: store.counts.end]):
        is_kept = head.state == WAITING or (
            head.state == LEARNED and head.place > store.counts.forgotten
        )
        time = head.sent_at / 1000 if np.isnan(head.time) else head.time
        cells = store.events.cells[head.start : head.start + head.size]
        if is_kept and _is_for(rules, ticket[0], cells, time):
            slots[count], count = slot, count + 1
    return count


@inlined
def _is_for(rules: TicketRules, ticket: Struct, cells: Records, time: float) -> bool:
    if not 0 <= ticket.time - time <= rules.horizon:
        return False
    is_its = ticket.entity == EVERY_EVENT
    for cell in cells:
        is_its |= cell.column == rules.column and cell.value == ticket.entity
    return bool(is_its)
