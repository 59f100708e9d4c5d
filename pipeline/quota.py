"""The limit on one partition's state.

Models are counted at the size that their budgets allow, so a stream that was let in can grow.
Waiting events have the rest. They never cause a refusal: when they fill it, some of them give way.
"""

from granulo.pipeline.errors import over_limit

LEAST_WAITING_SHARE = 0.1  # of the limit, so that late labels still join when models take it all


class Quota:
    def __init__(self, limit: int) -> None:
        self.waiting_bytes = 0
        self.waiting_limit = limit
        self._limit = limit
        self._models: dict[str, int] = {}  # by stream
        self._model_bytes = 0

    def require(self, stream: str, model_bytes: int) -> None:
        more = model_bytes - self._models.get(stream, 0)
        if more > 0 and self._model_bytes + more > self._limit:
            problem = "this partition has no room for more streams or features"
            raise over_limit(problem, "partition_bytes", self._limit)

    def charge(self, stream: str, model_bytes: int) -> None:
        self._model_bytes += model_bytes - self._models.pop(stream, 0)
        if model_bytes:
            self._models[stream] = model_bytes
        least = int(LEAST_WAITING_SHARE * self._limit)
        self.waiting_limit = max(self._limit - self._model_bytes, least)

    def release(self, stream: str, waiting_bytes: int) -> None:
        self.charge(stream, 0)
        self.waiting_bytes -= waiting_bytes
