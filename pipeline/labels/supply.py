"""Noticing that a stream's labels have stopped, never join, or are all of one class."""

import msgspec

from granulo.models.arrays import NONE
from granulo.pipeline.labels.sampling import FORGETTING, PATIENCE, Sampler

LABEL_PROBLEMS = "one_class", "no_labels", "no_ids", "clock", "long_wait"
SEVERAL = -2  # in place of the only class
LEAST_UNLABELLED = 20  # more than there are labelled events, before predictions are withheld
TELLING_LABELS = 10  # before an alert about them
LOPSIDED_LEAD, LEAST_LEAD = 0.8, 50  # of one class's labels over all the others
TELLING_NAMELESS = 200
LEAST_SILENCE = 1_000  # events
SILENT_GAPS = 4  # times the longest recent gap between two labels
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
    "as their events, and that they come within labels.wait."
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

Review = tuple[bool, list[tuple[str, str]]]  # whether to abstain, and new problems with messages


class LabelSupply(msgspec.Struct):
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

    @classmethod
    def after(cls, events: int, classes: int) -> "LabelSupply":
        """For a stream that has learned from labels which this didn't see."""
        return cls(events, 0, SEVERAL if classes > 1 else NONE, events)

    def note_label(self, label: int, now: int) -> None:
        gap = now - self.latest_at if self.labels else 0
        longest = self.longest_gap - FORGETTING * gap
        self.longest_gap, self.latest_at = longest if longest > gap else gap, now
        self.labels += 1
        self.strays, self.has_told_of_silence = 0, False
        self.commonest = self.commonest if self.lead else label
        self.lead += 1 if label == self.commonest else -1
        if label != self.only_class:
            self.only_class = label if self.only_class == NONE else SEVERAL

    @property
    def needs_ids(self) -> bool:
        return self.late >= TELLING_LABELS and 2 * self.late > self.labels

    def note_nameless(self) -> bool:
        """Returns whether an alert is due."""
        self.nameless += 1
        return self.nameless == TELLING_NAMELESS and self.needs_ids

    def review(self, now: int, sampler: Sampler, waited_out: int, has_default: bool) -> Review:
        """`waited_out` counts the events whose wait has ended."""
        problems = []
        has_one_class = self.has_one_class(now, sampler, has_default)
        if not self.has_told_of_one_class and (
            message := self._why_lopsided(now, sampler, has_default)
        ):
            self.has_told_of_one_class = True
            problems.append(("one_class", message))
        silence = now - self.latest_at
        is_long = silence >= LEAST_SILENCE or self.strays >= LEAST_SILENCE
        if is_long and (message := self._why_silent(silence, sampler.rate, waited_out)):
            self.has_told_of_silence = True
            problems.append(("no_labels", message))
        return has_one_class, problems

    def has_one_class(self, now: int, sampler: Sampler, has_default: bool) -> bool:
        """While most of the events that have had the time for a label have none."""
        return self.only_class >= 0 and not has_default and self._are_few(now, sampler)

    def _why_lopsided(self, now: int, sampler: Sampler, has_default: bool) -> str | None:
        if has_default or self.labels < TELLING_LABELS or not self._are_few(now, sampler):
            return None
        if self.only_class >= 0:
            return ONE_CLASS.format(self.labels)
        is_lopsided = self.lead >= max(LOPSIDED_LEAD * self.labels, LEAST_LEAD)
        are_steady = now - self.latest_at <= self.longest_gap < LEAST_SILENCE  # so it is no outage
        return NEARLY_ONE_CLASS.format(self.labels) if is_lopsided and are_steady else None

    def _are_few(self, now: int, sampler: Sampler) -> bool:
        settled = now - self.since - sampler.thinned - PATIENCE * sampler.longest_delay
        return settled >= 2 * self.labels + LEAST_UNLABELLED

    def _why_silent(self, silence: int, sampled: float, waited_out: int) -> str | None:
        if self.has_told_of_silence or silence + self.strays <= SILENT_GAPS * self.longest_gap:
            return None
        if self.strays * sampled >= LEAST_STRAYS:
            return NEVER_JOIN.format(self.strays)
        if self.strays >= LEAST_STRAYS:
            return NO_ROOM.format(self.strays, sampled)
        is_expected = self.labels >= TELLING_LABELS or waited_out >= LEAST_SILENCE
        return STOPPED.format(silence) if is_expected else None
