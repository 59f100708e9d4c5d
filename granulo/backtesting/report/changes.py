"""How each model met the changes that are known to be in the source."""

from typing import NamedTuple

import numpy as np

from granulo.models.arrays import Flags

LEVEL_EVENTS = 500  # before a change, whose accuracy is the level to regain
RECOVERY_WINDOW = 100  # scored events
TOLERANCE = 0.05  # of accuracy
DETECTION_EVENTS = 1_000  # a later alarm is a false one


class Response(NamedTuple):
    change: int  # the first event after it, from 1
    detected_after: int | None
    recovered_after: int | None


def responses(
    changes: list[int], alarms: list[int], scored: Flags, right: Flags
) -> tuple[list[Response], int]:
    """A response to each change, and the number of false alarms."""
    result = []
    for change, end in zip(changes, [*changes[1:], len(scored) + 1], strict=False):
        timely = [at for at in alarms if change <= at < min(end, change + DETECTION_EVENTS)]
        delay = timely[0] - change + 1 if timely else None
        result.append(Response(change, delay, _recovery(scored, right, change - 1, end - 1)))
    return result, sum(not any(0 <= at - c < DETECTION_EVENTS for c in changes) for at in alarms)


def _recovery(scored: Flags, right: Flags, start: int, end: int) -> int | None:
    """Events until a window begins whose accuracy is about as before, once it has fallen."""
    before = slice(max(start - LEVEL_EVENTS, 0), start)
    after = np.flatnonzero(scored[start:end])
    if not scored[before].any() or len(after) < RECOVERY_WINDOW:
        return None
    level = right[before].sum() / scored[before].sum() - TOLERANCE
    hits = np.concatenate([[0], right[start:end][after].cumsum()])
    is_good = hits[RECOVERY_WINDOW:] - hits[:-RECOVERY_WINDOW] >= level * RECOVERY_WINDOW
    falls = np.flatnonzero(~is_good[after[: len(is_good)] < DETECTION_EVENTS])
    if not len(falls):
        return 0
    regained = np.flatnonzero(is_good[falls[0] :])
    return int(after[falls[0] + regained[0]]) if len(regained) else None
