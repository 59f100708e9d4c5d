"""Noticing that a stream's labels have stopped, never join, or are all of one class."""

from collections.abc import Iterator
from dataclasses import dataclass

from granulo.models.arrays import NONE
from granulo.models.runtime.kernel import inlined
from granulo.pipeline.labels.sampling import FORGETTING, PATIENCE, Sampler

LABEL_PROBLEMS = "one_class", "no_labels", "no_ids", "clock", "long_wait", "only_errors", "blocked"
SEVERAL = -2  # in place of the only class
LEAST_UNLABELLED = 20  # more than there are labelled events, before predictions are withheld
TELLING_LABELS = 10  # before an alert about them
LOPSIDED_LEAD, LEAST_LEAD = 0.8, 50  # of one class's labels over all the others
TELLING_NAMELESS = 200
LEAST_SILENCE = 1_000  # events
SILENT_GAPS = 4  # times the longest recent gap between two labels
RARE_GAPS, FIRST_GAP = 16, 2_000  # times the mean gap, which starts at the second
LEAST_STRAYS = 20  # labels that should have found their event

ONE_CLASS = (
    "All {:,} labels have been of one class, and most events get none, so the models withhold "
    "their predictions. If no label means another class, name it in labels.default, and set "
    "labels.wait."
)
NEARLY_ONE_CLASS = (
    "Nine in ten of the {:,} labels have been of one class, and most events get none, so the "
    "models take that class for the usual one. If no label means another class, name it in "
    "labels.default, and set labels.wait."
)
NEVER_JOIN = (
    "None of the last {:,} labels has found its event. Check that labels have the same key and id "
    "as their events, or else name their entity alike, and that they come within labels.wait."
)
NO_IDS = (
    "The last {:,} events have had no id, so their labels can't find them, and they are not "
    "learned. Check what sends them, and fields.id."
)
NO_ROOM = (
    "None of the last {:,} labels has found its event, since only {:.2%} of the events have room "
    "to wait. Raise budgets.waiting_events and budgets.waiting_bytes, or set labels.wait."
)
STOPPED = (
    "No new label has come in the last {:,} events. Check what sends them, their keys, and the "
    "dead letters."
)
IS_LOPSIDED, IS_SILENT, IS_NAMELESS = 1, 2, 4  # the bits of its news


@dataclass
class LabelSupply:
    """Times are counts of events."""

    since: int = 0
    labels: int = 0
    only_class: int = NONE
    latest_at: int = 0
    longest_gap: float = 0.0
    strays: int = 0  # labels that found no event, since the latest that did
    has_told_of_one_class: bool = False
    has_told_of_silence: bool = False
    commonest: int = NONE  # these two are Boyer and Moore's running vote
    lead: int = 0
    late: int = 0  # of the labels, those that found their event by its id
    nameless: int = 0  # events in a row that had neither an id nor a label
    news: int = 0
    confirmed: int = 0  # these four are for `scoring/outcomes.py`
    unconfirmed: float = 0.0
    has_told_of_blocks: bool = False
    has_told_of_errors: bool = False

    @classmethod
    def after(cls, events: int, classes: int) -> "LabelSupply":
        """For a stream that has learned from labels which this didn't see."""
        return cls(events, 0, SEVERAL if classes > 1 else NONE, events)


def supply_news(supply: LabelSupply, sampler: Sampler, now: int) -> Iterator[tuple[str, str]]:
    """The problems that have just been found, each with its message."""
    news, supply.news = supply.news, 0
    if news & IS_NAMELESS:
        yield "no_ids", NO_IDS.format(supply.nameless)
    if news & IS_LOPSIDED:
        message = ONE_CLASS if supply.only_class >= 0 else NEARLY_ONE_CLASS
        yield "one_class", message.format(supply.labels)
    if news & IS_SILENT and supply.strays < LEAST_STRAYS:
        yield "no_labels", STOPPED.format(now - supply.latest_at)
    elif news & IS_SILENT:
        message = NEVER_JOIN if supply.strays * sampler.rate >= LEAST_STRAYS else NO_ROOM
        yield "no_labels", message.format(supply.strays, sampler.rate)


@inlined
def note_label(supply: LabelSupply, label: int, now: int) -> None:
    gap = now - supply.latest_at if supply.labels else 0
    supply.longest_gap, supply.latest_at = max(supply.longest_gap - FORGETTING * gap, gap), now
    supply.labels += 1
    supply.strays, supply.has_told_of_silence = 0, False
    supply.commonest = supply.commonest if supply.lead else label
    supply.lead += 1 if label == supply.commonest else -1
    if label != supply.only_class:
        supply.only_class = label if supply.only_class == NONE else SEVERAL


@inlined
def needs_ids(supply: LabelSupply) -> bool:
    return supply.late >= TELLING_LABELS and 2 * supply.late > supply.labels


@inlined
def note_event(supply: LabelSupply, is_nameless: bool) -> None:
    supply.nameless = supply.nameless + 1 if is_nameless else 0
    if supply.nameless == TELLING_NAMELESS and needs_ids(supply):
        supply.news |= IS_NAMELESS


@inlined
def review_supply(
    supply: LabelSupply, sampler: Sampler, now: int, waited_out: int, has_default: bool
) -> None:
    """`waited_out` counts the events whose wait has ended."""
    silence = now - supply.latest_at
    if not (supply.has_told_of_one_class or has_default) and supply.labels >= TELLING_LABELS:
        is_lopsided = supply.lead >= max(LOPSIDED_LEAD * supply.labels, LEAST_LEAD)
        are_steady = silence <= supply.longest_gap < LEAST_SILENCE  # so it is no outage
        is_one = supply.only_class >= 0 or (is_lopsided and are_steady)
        if is_one and _are_few(supply, sampler, now):
            supply.has_told_of_one_class, supply.news = True, supply.news | IS_LOPSIDED
    if not supply.has_told_of_silence and max(silence, supply.strays) >= LEAST_SILENCE:
        is_expected = supply.labels >= TELLING_LABELS or waited_out >= LEAST_SILENCE
        is_long = silence + supply.strays > SILENT_GAPS * supply.longest_gap
        if has_default and supply.strays < LEAST_STRAYS:  # it may be rare, and come in bursts
            usual = (supply.latest_at - supply.since + FIRST_GAP) / (supply.labels + 1)
            is_long &= silence > max(RARE_GAPS * usual, 2 * SILENT_GAPS * supply.longest_gap)
        if is_long and (is_expected or supply.strays >= LEAST_STRAYS):
            supply.has_told_of_silence, supply.news = True, supply.news | IS_SILENT


@inlined
def has_one_class(supply: LabelSupply, sampler: Sampler, now: int) -> bool:
    """While most of the events that have had the time for a label have none."""
    return supply.only_class >= 0 and _are_few(supply, sampler, now)


@inlined
def _are_few(supply: LabelSupply, sampler: Sampler, now: int) -> bool:
    settled = now - supply.since - sampler.thinned - PATIENCE * sampler.longest_delay
    return settled >= 2 * supply.labels + LEAST_UNLABELLED
