"""What a stream holds to join events with their labels. `joining.py` has the kernels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, WITHHELD, Ints, Records
from granulo.pipeline.labels.clock import Clock
from granulo.pipeline.labels.sampling import Sampler
from granulo.pipeline.labels.store import (
    Store,
)
from granulo.pipeline.labels.supply import (
    LabelSupply,
)
from granulo.pipeline.labels.tickets import Tickets

OUTCOMES = "joined", "defaulted", "corrected", "duplicate", "orphan", "expired", "unknown"
JOINED, DEFAULTED, CORRECTED, DUPLICATE, ORPHAN, EXPIRED, UNKNOWN = range(len(OUTCOMES))
NO_OUTCOME = -3  # in place of a class: a label that says that none will be known
EARLY_LABEL_PATIENCE = 1_000  # events that a label waits for its own; also the most that wait
MOST_ENDED = 256  # waits, by one event, so that no record takes long
# A row of the batch that is being gathered: a new event, or a repeat of one that has got a label.
ROW = np.dtype(
    [
        ("slot", "<i4"),
        ("first_slot", "<i4"),  # of the event that it is, or that it is a retry of; else NONE
        ("position", "<i4"),  # of the record that brought it, or that ended its wait
        ("number", "<i8"),  # of its event
        ("now", "<i8"),  # the stream's events by then
        ("time", "<f8"),
        ("label", "<i2"),  # these two are for the scores: its label, and the one that it corrects
        ("replaced", "<i2"),
        ("taught", "<i2"),  # the same for the models, which get fewer
        ("untaught", "<i2"),
        ("heard", "<i2"),  # the same for the entities' histories, which get a held label at once
        ("unheard", "<i2"),
        ("is_repeat", "?"),
        ("counts", "?"),  # it is a new event, and neither a preview nor a retry
        ("is_preview", "?"),  # it is only predicted, and changes nothing
        ("is_unknown", "?"),  # its outcome will never be known
        ("is_silent", "?"),  # its wait has ended with no label
        ("abstains", "?"),  # what has been learned can't be trusted
    ],
    align=True,
)


@dataclass
class Rules:
    wait: float = 0.0  # 0 for none
    is_time: bool = False
    holds_labels: bool = False
    accepts: bool = False  # the prediction, in place of a default
    reads_guesses: bool = False  # at the end of a wait, so the models must have had the event
    default: int = NONE  # that class, once the stream has it
    blocked: int = NONE  # likewise, the prediction that hides an outcome
    most_events: int = 0
    most_bytes: int = 0


@dataclass
class Progress:
    events: int = 0
    ended: int = 0  # every event up to this number has had its whole wait
    delay_ms: int = 0  # from events to their labels, summed over those joined
    longest_id: int = 0  # since no event was waiting
    is_paused: bool = False  # then labels are scored, but not learned
    rows: int = 0


class Join(NamedTuple):
    """It holds a stream's events, all that decides their waits, and the next batch's rows."""

    rules: Rules
    progress: Progress
    outcomes: Ints
    store: Store
    sampler: Sampler
    supply: LabelSupply
    clock: Clock
    tickets: Tickets
    rows: Records

    def corrections(self, slots: Ints) -> Records:
        """The rows that teach these events' labels, which were corrected and scored in a pause."""
        heads, rows = self.store.heads, np.zeros(len(slots), ROW)
        rows[["label", "replaced", "is_repeat"]] = WITHHELD, NONE, True
        rows["first_slot"] = slots
        rows["slot"], rows["now"], self.progress.rows = slots, self.progress.events, len(slots)
        rows[["number", "taught", "untaught"]] = heads[["number", "label", "taught"]][slots]
        heads["taught"][slots] = rows["heard"] = rows["taught"]
        rows["unheard"] = rows["untaught"]
        return rows
