"""A join as plain data, without its events, and a join that is made from that."""

import dataclasses
import sys
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import replace

from granulo.models.runtime.kernel import as_record
from granulo.models.state import padded
from granulo.pipeline.features.fields import Fields
from granulo.pipeline.inputs.spans import Span
from granulo.pipeline.labels.clock import MARK, MOST_MARKS, VOTERS, Clock, ClockState, Moment
from granulo.pipeline.labels.join import OUTCOMES, ROW, Join, Progress, Rules
from granulo.pipeline.labels.label_records import UsualFields, Vote
from granulo.pipeline.labels.sampling import Sampler
from granulo.pipeline.labels.store import Store
from granulo.pipeline.labels.supply import SEVERAL, LabelSupply
from granulo.pipeline.labels.tickets import TICKET, TicketRules, Tickets
from granulo.pipeline.settings import ProcessorSettings

Kind = TypeVar("Kind")


class StoredClock(msgspec.Struct):
    state: ClockState = msgspec.field(default_factory=ClockState)
    moments: tuple[Moment, Moment, Moment] = (Moment(), Moment(), Moment())
    times: list[float] = []
    numbers: list[int] = []
    marks: list[tuple[int, float]] = []


class StoredVote(msgspec.Struct):
    names: list[str] = []
    lead: int = 0


class JoinState(msgspec.Struct):
    progress: Progress
    supply: LabelSupply
    outcomes: dict[str, int] = {}
    sampler: Sampler = msgspec.field(default_factory=Sampler)
    clock: StoredClock = msgspec.field(default_factory=StoredClock)
    usual_fields: dict[str, StoredVote] = {}
    tickets: list[tuple[float, float, int]] = []

    @classmethod
    def after(cls, events: int, classes: int) -> "JoinState":
        """That of a stream which has been in no topic yet."""
        return cls(Progress(events), LabelSupply.after(events, classes))

    def moved(self) -> "JoinState":
        """Return it for another topic, with no pause and with its counters at 0.

        The records of a backtest and of Python have 0 for a timestamp. A worker's would be decades
        later, and the clock would take that for time that has passed.
        """
        clock, supply = self.clock, self.supply
        first, second, third = (
            Moment(one.number, one.time, one.sent if one.sent > 0 else np.nan)
            for one in clock.moments
        )
        has_times = clock.state.stated_at or any(time > 0 for time in clock.times)
        if self.outcomes.get("defaulted"):  # or it would abstain where the default is not given
            supply = dataclasses.replace(supply, only_class=SEVERAL)
        return replace(
            self,
            progress=dataclasses.replace(self.progress, delay_ms=0, is_paused=False),
            supply=supply,
            outcomes={},
            clock=replace(clock, moments=(first, second, third)) if has_times else StoredClock(),
        )


def join_of(state: JoinState, store: Store, settings: ProcessorSettings) -> Join:
    labels, budgets, holds_labels = (
        settings.labels,
        settings.budgets,
        settings.labels.settle_silence,
    )
    wait = labels.wait or (holds_labels and labels.horizon)
    wait = wait or Span(max(budgets.waiting_events - 1, 1e-9) * holds_labels)
    accepts, blocks = (
        labels.accept_predictions,
        bool(settings.decision and settings.decision.blocks),
    )
    most = (min(budget, sys.maxsize) for budget in (budgets.waiting_events, budgets.waiting_bytes))
    rules = as_record(
        Rules(
            float(wait.length),
            wait.is_time,
            holds_labels,
            accepts,
            accepts or blocks,
            -1,
            -1,
            *most,
        )
    )
    kept, horizon = np.array(state.tickets, TICKET), labels.horizon.length if labels.horizon else 0
    latest = float(kept["time"].max(initial=-np.inf))
    tickets = Tickets(as_record(TicketRules(float(horizon), -1, latest)), kept)
    progress, supply = _record(state.progress), _record(state.supply)
    sampler = _record(state.sampler)
    outcomes = np.array([state.outcomes.get(outcome, 0) for outcome in OUTCOMES], np.int64)
    clock, progress.rows = _clock_of(state.clock, wait.is_time), 0
    return Join(rules, progress, outcomes, store, sampler, supply, clock, tickets, np.zeros(0, ROW))


def usual_fields_of(state: JoinState, fields: Fields) -> UsualFields:
    """It marks the fields."""
    votes = []
    for part in UsualFields._fields:
        stored = state.usual_fields.get(part, StoredVote())
        rows = [fields.rows[name] for name in stored.names if name in fields.rows]
        fields.table[part], fields.table[part][rows] = 0, 1
        votes.append(as_record(Vote(1, len(rows), stored.lead)))
    return UsualFields(*votes)


def state_of(join: Join, usual: UsualFields, fields: Fields) -> JoinState:
    clock, votes = join.clock, {}
    for part, vote in usual._asdict().items():
        is_usual = (fields.table[part] == vote.mark).tolist()
        names = sorted(name for name, row in fields.rows.items() if is_usual[row])
        votes[part] = StoredVote(names, int(vote.lead))
    moved, paced, ended = (_plain(Moment, moment) for moment in clock[1:4])
    times, numbers = (own[: clock.state.voters].tolist() for own in (clock.times, clock.numbers))
    marks = clock.marks[: clock.state.marks].tolist()
    return JoinState(
        _plain(Progress, join.progress),
        _plain(LabelSupply, join.supply),
        dict(zip(OUTCOMES, join.outcomes.tolist(), strict=True)),
        _plain(Sampler, join.sampler),
        StoredClock(_plain(ClockState, clock.state), (moved, paced, ended), times, numbers, marks),
        votes,
        join.tickets.kept.tolist(),
    )


def _clock_of(stored: StoredClock, is_needed: bool) -> Clock:
    if not len(stored.times) == len(stored.numbers) < VOTERS:
        raise ValueError("its clock has too many times")
    state = _record(stored.state)
    state.voters, state.marks = len(stored.times), len(stored.marks)
    times, numbers = np.array(stored.times, float), np.array(stored.numbers, np.int64)
    marks = padded(np.array(stored.marks, MARK), MOST_MARKS * is_needed)
    moved, paced, ended = map(_record, stored.moments)
    return Clock(state, moved, paced, ended, padded(times, VOTERS), padded(numbers, VOTERS), marks)


def _record(decoded: Any) -> Any:
    """msgspec sets only the fields that were stored, in their order, and kernels go by position."""
    return as_record(dataclasses.replace(decoded))


def _plain(kind: type[Kind], record: Any) -> Kind:
    return kind(*record)
