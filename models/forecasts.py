"""What a learner with probabilities says of an event, beyond its class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Flags, Ints, Records

MOST_RANKS = 10
MOST_REASONS = 3
MEMBERS = 3  # that share the mix's weight
WORDS, VOICES = MEMBERS, MEMBERS + 1  # the words have a weight of their own
LOGIT_STEPS = 256  # in 1, as a rank stores them

# One of an event's likeliest classes. To judge them by later, `logits` is what each member said,
# and `lead` is the log of its probability by the members' mix over that by the incumbent.
RANK = np.dtype(
    [
        ("label", "<i2"),
        ("logits", "<i2", (VOICES,)),
        ("lead", "<i2"),
        ("probability", "<f4"),
    ]
)
NO_RANK = np.array((NONE, 0, 0, 0), RANK)
REASON = np.dtype([("feature", "<i4"), ("effect", "<f4"), ("value", "<f8")])  # a number's value
NO_REASON = np.array((NONE, 0, 0), REASON)


@dataclass
class Request:
    """What the user wants of the predictions."""

    label: int = NONE  # the class to predict by a threshold or a share, whichever is not 0
    threshold: float = 0.0
    share: float = 0.0
    explains_commonest: bool = False
    explains_others: bool = False
    is_preview: bool = False  # the events don't count towards the share


class Forecasts(NamedTuple):
    """A row for each of a batch's. The first six are given to the learner."""

    # NONE for a new event. For one that comes again with its label, the row whose `ranks` say what
    # was forecast at the time: an earlier one, or its own if the caller has filled that in.
    origin: Ints
    # Of a repeat, its event's number in the stream. Of a correction, the latest event's.
    number: Ints
    is_empty: Flags  # none of its features has a value
    is_unknown: Flags  # its outcome will never be known
    abstains: Flags  # what has been learned can't be trusted
    incumbent: Records  # ranks of the classes that it named. A class alone has NaN for probability
    ranks: Records  # likeliest first
    reasons: Records  # largest effect first

    @classmethod
    def blank(cls, origin: Ints, is_empty: Flags, incumbent: Records, classes: int) -> "Forecasts":
        ranks = no_ranks(len(origin), ranks_for(classes))
        reasons = filled(len(origin), MOST_REASONS, NO_REASON)
        return cls(
            origin,
            np.zeros_like(origin),
            is_empty,
            np.zeros_like(is_empty),
            np.zeros_like(is_empty),
            incumbent,
            ranks,
            reasons,
        )


def ranks_for(classes: int) -> int:
    return min(max(classes, 1), MOST_RANKS)


def no_ranks(rows: int, width: int) -> Records:
    return filled(rows, width, NO_RANK)


def filled(rows: int, width: int, record: Records) -> Records:
    """Many times quicker than `np.full`, which sets each field by itself."""
    return np.ndarray((rows, width), record.dtype, bytearray(record.tobytes()) * (rows * width))
