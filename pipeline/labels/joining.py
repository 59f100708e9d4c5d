"""The kernels by which events wait for late labels, and labels for their events.

With a default class, a label that comes is held until its event's wait ends. Learned at once, the
labels that are sent would run ahead of the defaults, and make their classes look too common. The
entities' histories get it at once all the same, since the models learn from what those said then.
"""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, UNLABELLED, WITHHELD
from granulo.models.runtime.kernel import inlined
from granulo.pipeline.features.encoder import digest_of
from granulo.pipeline.features.index import NO_KEY
from granulo.pipeline.labels.clock import advance, review_clock
from granulo.pipeline.labels.join import (
    CORRECTED,
    DEFAULTED,
    DUPLICATE,
    EARLY_LABEL_PATIENCE,
    EXPIRED,
    JOINED,
    MOST_ENDED,
    NO_OUTCOME,
    ORPHAN,
    UNKNOWN,
    Join,
)
from granulo.pipeline.labels.sampling import admits, note_delay
from granulo.pipeline.labels.store import (
    EARLY,
    GONE,
    LEARNED,
    WAITING,
    append,
    first_from,
    give_key,
    set_state,
)
from granulo.pipeline.labels.supply import (
    has_one_class,
    needs_ids,
    note_event,
    note_label,
    review_supply,
)


class Arrival(NamedTuple):
    """A record as the join reads it. An event's cells lie after the last in the store."""

    position: int
    sent_at: int
    key: int  # its id's hash, or NO_KEY
    known: int  # the slot that has that key, or NONE
    label: int
    time: float
    size: int


@inlined
def most_rows(join: Join) -> int:
    """That one more record can add."""
    return 3 + (min(join.store.counts.waiting, MOST_ENDED) if join.rules.wait else 0)


@inlined
def needs_guesses(join: Join, known: int) -> bool:
    """Whether the next event could end the wait of one that the models have yet to see."""
    rows, counts = join.progress.rows, join.store.counts
    return (
        join.rules.reads_guesses
        and rows > 0
        and (counts.waiting < rows + MOST_ENDED or has_event(join, known))
    )


@inlined
def early_code(join: Join, known: int) -> int:
    """That of the label which has come for an event before it, or 0."""
    if known == NONE or join.store.events.heads[known].state != EARLY:
        return 0
    head = join.store.events.heads[known]
    return int(head.sent_at) if join.progress.events - head.number <= EARLY_LABEL_PATIENCE else 0


@inlined
def is_sent_again(join: Join, new: Arrival) -> bool:
    """Ids may be reused, so it takes the same values, and its time or the label that it lacked."""
    heads, cells = join.store.events.heads, join.store.events.cells
    if new.known == NONE or heads[new.known].state == EARLY:
        return False
    head, start = heads[new.known], join.store.counts.cells_end
    brings_label = new.label >= 0 and head.came_with == NONE
    if head.time == new.time or (np.isnan(head.time) and np.isnan(new.time)):
        is_like = brings_label or not np.isnan(new.time)
    else:
        is_like = brings_label and head.label == NONE
    return is_like and digest_of(cells, head.start, head.size) == digest_of(cells, start, new.size)


@inlined
def take_event(join: Join, new: Arrival, is_early: bool, is_again: bool) -> None:
    """One that `is_again` only gets a prediction. With `is_early`, its label came before it."""
    rules, supply, number = join.rules, join.supply, join.progress.events + 1
    key, label = (NO_KEY, NONE) if is_again else (new.key, max(new.label, NONE))
    is_unknown = new.label == NO_OUTCOME and not is_again
    if is_again:
        supply.latest_at += 1  # no label is due for it
    elif rules.wait:
        _end_waits(join, new)
    if label != NONE:
        note_label(supply, label, number)
    if is_early:
        join.outcomes[JOINED] += not is_unknown
    if new.known != NONE and _state(join, new.known) == EARLY and is_early:
        set_state(join.store, new.known, GONE)
    is_nameless = new.key == NO_KEY and new.label == NONE
    note_event(supply, is_nameless)
    review_supply(supply, join.sampler, number, join.progress.ended, rules.holds_labels)
    slot = add_event(join, new, False, is_again)
    head, row = join.store.events.heads[slot], join.rows[join.progress.rows - 1]
    head.label, head.came_with = label, NONE if is_early else label
    join.progress.events, row.counts = number, not is_again
    row.heard = NONE if join.progress.is_paused else label
    if is_nameless and rules.holds_labels and needs_ids(supply):
        join.outcomes[EXPIRED] += 1  # no label can reach it, so its silence means nothing
    elif not is_again:
        if key != NO_KEY and new.known != NONE and _state(join, new.known) == WAITING:
            _expire(join, new.known)
        give_key(join.store, slot, key)
        head.is_unknown = is_unknown
        if is_unknown and not rules.holds_labels:
            join.outcomes[UNKNOWN] += 1
            row.is_unknown = not join.progress.is_paused
        elif rules.holds_labels or (key != NO_KEY and label == NONE):
            head.taught, head.taught_at = row.heard, number * (row.heard != NONE)
            _wait(join, slot)
        else:
            row.label = UNLABELLED if label == NONE else label
            row.taught = WITHHELD if join.progress.is_paused else row.label
            if key != NO_KEY:
                _remember(join, slot)


@inlined
def add_event(join: Join, new: Arrival, is_preview: bool, is_again: bool) -> int:
    """Give it a slot, and a row in which it is only predicted.

    One that `is_again` gets the derived values that it had, or it would be in its own history.
    """
    number = join.progress.events + 1
    slot = append(join.store, number, new.sent_at, new.size)
    join.store.events.heads[slot].time = new.time
    row = join.rows[_add_row(join, slot, new.position)]
    row.now, row.time, row.is_repeat, row.is_preview = number, new.time, False, is_preview
    row.first_slot = new.known if is_again else NONE
    row.abstains = not join.rules.holds_labels and has_one_class(join.supply, join.sampler, number)
    return slot


@inlined
def has_event(join: Join, known: int) -> bool:
    return known != NONE and _state(join, known) != EARLY


@inlined
def take_label(join: Join, late: Arrival) -> None:
    """Give a label to its event, which may hold it."""
    head, label, now = join.store.events.heads[late.known], late.label, join.progress.events
    before, is_waiting = head.label, head.state == WAITING
    if label == NO_OUTCOME:
        if head.is_unknown or before != NONE or not is_waiting:  # an outcome that is known stands
            join.outcomes[DUPLICATE] += 1
            return
        head.is_unknown = True
        if not join.rules.holds_labels:
            _settle(join, late.known, late.position)
        return
    if is_waiting and before == NONE:
        join.outcomes[JOINED] += 1
        if late.sent_at > head.sent_at > 0:  # -1 and 0 stand for no time
            room = 2**63 - 1 - join.progress.delay_ms
            join.progress.delay_ms += min(late.sent_at - head.sent_at, room)
        note_delay(join.sampler, head.number, now)
    elif int(before) in (int(label), NONE):  # with NONE, it is too late to correct it
        join.outcomes[DUPLICATE] += 1
        if not is_waiting:
            return
    else:
        join.outcomes[CORRECTED] += 1
    note_label(join.supply, label, now)
    join.supply.late += 1
    head.label = label
    if not (is_waiting and join.rules.holds_labels):
        _teach(join, late.known, NONE if is_waiting else before, late.position)
    elif not join.progress.is_paused:
        row = join.rows[_add_row(join, late.known, late.position)]
        row.heard, row.unheard, head.taught = label, head.taught, label
        head.taught_at = now


@inlined
def keep_early(join: Join, late: Arrival, code: int) -> None:
    """Take a label for which there is no event. It may be of no class yet, so its code is kept."""
    store, slot, progress, rules = join.store, late.known, join.progress, join.rules
    _drop_orphans(join)
    if slot != NONE and _state(join, slot) == EARLY:
        join.outcomes[DUPLICATE if store.events.heads[slot].sent_at == code else CORRECTED] += 1
        store.events.heads[slot].sent_at = code
    else:
        slot = append(store, progress.events, code, 0)
        give_key(store, slot, late.key)
        set_state(store, slot, EARLY)
    join.supply.strays += 1
    review_supply(join.supply, join.sampler, progress.events, progress.ended, rules.holds_labels)


@inlined
def is_over_budget(join: Join) -> bool:
    counts = join.store.counts
    return counts.waiting > join.rules.most_events or counts.used > join.rules.most_bytes


@inlined
def _wait(join: Join, slot: int) -> None:
    """If it is in the sample."""
    waiting, number = join.store.counts.waiting, join.progress.events
    if join.sampler.rate < 1 and not admits(join.sampler, number, waiting, join.rules.wait > 0):
        join.outcomes[EXPIRED] += 1
    else:
        set_state(join.store, slot, WAITING)
    _drop_orphans(join)


@inlined
def _end_waits(join: Join, new: Arrival) -> None:
    rules, progress, counts = join.rules, join.progress, join.store.counts
    due, number, sent = progress.events - int(rules.wait), progress.events + 1, new.sent_at / 1000
    if rules.is_time:
        room = rules.most_events if rules.holds_labels else 0
        review_clock(join.clock, number, sent, rules.wait, join.sampler.longest_delay, room)
        advance(join.clock, number, new.time, sent, rules.wait)
        due = join.clock.state.due
    for _ in range(MOST_ENDED if due > progress.ended else 0):
        slot = counts.oldest = first_from(join.store, counts.oldest, WAITING)
        if slot == counts.end or join.store.events.heads[slot].number > due:
            progress.ended = due
            break
        progress.ended = join.store.events.heads[slot].number
        _end_wait(join, slot, new.position)
    if rules.holds_labels and new.known != NONE and _state(join, new.known) == WAITING:
        _end_wait(join, new.known, new.position)


@inlined
def _end_wait(join: Join, slot: int, position: int) -> None:
    rows = join.progress.rows
    _settle(join, slot, position)
    if join.progress.rows > rows:
        join.rows[rows].now += 1  # the event that ends it has been encoded


@inlined
def _settle(join: Join, slot: int, position: int) -> None:
    """Give an event the label that it has, or that its silence means, or else give it up."""
    head, rules, label = join.store.events.heads[slot], join.rules, join.rules.default
    guess = join.store.events.answers.guesses[slot, 0] if rules.reads_guesses else NONE
    label, is_silent = max(guess, NONE) if rules.accepts else label, head.label == NONE
    if is_silent and (head.is_unknown or NONE != guess == rules.blocked):
        join.outcomes[UNKNOWN] += 1
        set_state(join.store, slot, GONE)
        join.rows[_add_row(join, slot, position)].is_unknown = not join.progress.is_paused
    elif is_silent and label == NONE:
        _expire(join, slot)
    else:
        join.outcomes[DEFAULTED] += is_silent
        head.label = label if is_silent else head.label
        _teach(join, slot, NONE, position)
        join.rows[join.progress.rows - 1].is_silent = is_silent


@inlined
def _expire(join: Join, slot: int) -> None:
    join.outcomes[EXPIRED] += 1
    set_state(join.store, slot, GONE)


@inlined
def _teach(join: Join, slot: int, replaced: int, position: int) -> None:
    """Add an earlier event's row again, with its label."""
    head, row = join.store.events.heads[slot], join.rows[_add_row(join, slot, position)]
    row.label, row.replaced, unheard = head.label, replaced, head.taught
    if head.state != LEARNED:  # until now, these were about the histories
        head.taught, head.taught_at = NONE, 0
    untaught = head.taught
    if _remember(join, slot):
        row.taught, row.untaught, row.heard, row.unheard = head.label, untaught, head.label, unheard


@inlined
def _remember(join: Join, slot: int) -> bool:
    """Keep it for corrections. Returns whether the models get its label now.

    Those that never had the first label get no correction either, as those are no fair sample.
    """
    head, is_paused = join.store.events.heads[slot], join.progress.is_paused
    if head.taught_at if head.state == LEARNED else not is_paused:
        head.taught_at = join.progress.events
        head.taught = head.taught if is_paused else head.label
    set_state(join.store, slot, LEARNED)
    return bool(head.taught_at) and not is_paused


@inlined
def _add_row(join: Join, slot: int, position: int) -> int:
    row = join.rows[join.progress.rows]
    row.slot, row.position, row.number = slot, position, join.store.events.heads[slot].number
    row.first_slot, row.now, row.time = slot, join.progress.events, np.nan
    row.label, row.replaced, row.taught, row.untaught = WITHHELD, NONE, WITHHELD, NONE
    row.heard, row.unheard, row.is_unknown, row.is_silent = NONE, NONE, False, False
    row.is_repeat, row.counts, row.is_preview, row.abstains = True, False, False, False
    join.progress.rows += 1
    return join.progress.rows - 1


@inlined
def _drop_orphans(join: Join) -> None:
    counts = join.store.counts
    while counts.early:
        slot = counts.oldest_early = first_from(join.store, counts.oldest_early, EARLY)
        age = join.progress.events - join.store.events.heads[slot].number
        if age <= EARLY_LABEL_PATIENCE and counts.early < EARLY_LABEL_PATIENCE:
            return
        set_state(join.store, slot, GONE)
        join.outcomes[ORPHAN] += 1


@inlined
def _state(join: Join, slot: int) -> int:
    return int(join.store.events.heads[slot].state)
