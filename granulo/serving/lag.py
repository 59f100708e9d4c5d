"""How far a replica is behind its partition."""

from collections import deque

SPACING_SECONDS, MOST_ENDS = 1, 3600


class Lag:
    """It holds where the log has ended at recent times, until a replica has come that far."""

    def __init__(self, as_of: float) -> None:
        self.as_of = as_of  # the replica has all that the log had then, in seconds since 1970
        self.records = 0
        self.has_caught_up = False
        self._ends = deque[tuple[int, float]](maxlen=MOST_ENDS)

    def note(self, offset: int, end: int, ended_at: float) -> None:
        """Take the replica's offset, and where a fetch has found the log to end at that time."""
        ends, self.records = self._ends, max(end - offset, 0)
        if len(ends) > 1 and ends[-1][1] - ends[-2][1] < SPACING_SECONDS:
            ends.pop()
        if end >= offset:  # or the log has been cut short, or the fetch is an old one
            ends.append((end, ended_at))
        while ends and ends[0][0] <= offset:
            self.as_of, self.has_caught_up = ends.popleft()[1], True
