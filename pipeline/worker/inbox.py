"""A queue of fetches for each partition, so that none waits behind another's backlog."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable

from granulo.pipeline.worker.faust_internals import Fetch

FULL = 2  # fetches, with the one that is being applied


class Inbox:
    def __init__(
        self, apply: Callable[[Fetch], Awaitable[None]], set_full: Callable[[int, bool], None]
    ) -> None:
        """`apply` must not raise. `set_full` holds a partition's next fetches back."""
        self._apply, self._set_full = apply, set_full
        self._queues: defaultdict[int, deque[Fetch]] = defaultdict(deque)
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def put(self, fetch: Fetch) -> None:
        (queue := self._queues[fetch.partition]).append(fetch)
        if len(queue) == FULL:
            self._set_full(fetch.partition, True)
        if len(queue) == 1:
            self._tasks[fetch.partition] = asyncio.create_task(self._drain(fetch.partition))

    async def _drain(self, partition: int) -> None:
        queue = self._queues[partition]
        while queue:
            await self._apply(queue[0])
            queue.popleft()
            if len(queue) == FULL - 1:
                self._set_full(partition, False)
