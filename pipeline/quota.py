"""The limit on one partition's state."""

from granulo.pipeline.errors import over_limit


class Quota:
    """Counts models at the size that their budgets allow, so a stream that was let in can grow."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.used = 0

    def require(self, more: int) -> None:
        if more > 0 and self.used + more > self._limit:
            problem = "this partition has no room for more streams, features or waiting events"
            raise over_limit(problem, "partition_bytes", self._limit)
