"""What a learner with probabilities says of an event, beyond its class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from granulo.models.arrays import NONE, Ints, Records

MOST_RANKS = 10
MOST_REASONS = 3
MEMBERS = 3

# One of an event's likeliest classes. `logits` is what each member said, to judge it by later.
RANK = np.dtype([("label", "<i2"), ("logits", "<i2", (MEMBERS,)), ("probability", "<f4")])
NO_RANK = np.array((NONE, 0, 0), RANK)
REASON = np.dtype([("feature", "<i4"), ("effect", "<f4"), ("value", "<f8")])  # a number's value
NO_REASON = np.array((NONE, 0, 0), REASON)


@dataclass
class Request:
    """What the user wants of the predictions. It has no effect on what is learned."""

    label: int = NONE  # the class to predict by a threshold or a share, whichever is not 0
    threshold: float = 0.0
    share: float = 0.0
    explains_commonest: bool = False
    explains_others: bool = False


class Forecasts(NamedTuple):
    """A row for each of a batch's."""

    # NONE for a new event. For one that comes again with its label, the row whose `ranks` say what
    # was forecast at the time: an earlier one, or its own if the caller has filled that in.
    origin: Ints
    ranks: Records  # likeliest first
    reasons: Records  # largest effect first

    @classmethod
    def blank(cls, origin: Ints, classes: int) -> "Forecasts":
        ranks = _filled(len(origin), ranks_for(classes), NO_RANK)
        return cls(origin, ranks, _filled(len(origin), MOST_REASONS, NO_REASON))


def ranks_for(classes: int) -> int:
    return min(max(classes, 1), MOST_RANKS)


def _filled(rows: int, width: int, record: Records) -> Records:
    """Many times quicker than `np.full`, which sets each field by itself."""
    return np.ndarray((rows, width), record.dtype, bytearray(record.tobytes()) * (rows * width))
