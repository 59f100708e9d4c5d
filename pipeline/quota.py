"""The limit on one partition's state.

Models are counted at the size that their budgets allow, so a stream that was let in can grow. The
past events that they keep are granted a step at a time, for as long as there is room. Waiting
events have the rest. They never cause a refusal: when they fill it, some of them give way.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from granulo.models.runtime.kernel import as_record
from granulo.pipeline.errors import RefusedError, over_limit

LEAST_WAITING_SHARE = 0.1  # of the limit, so that late labels still join when models take it all
MOST_HISTORY_SHARE = 0.25  # so that old streams leave room for new ones


class Charge(NamedTuple):
    models: int = 0
    history: int = 0


NO_CHARGE = Charge()


class Usage(NamedTuple):
    """It is what some streams take of the quota, in bytes."""

    models: int = 0
    history: int = 0
    waiting: int = 0


@dataclass
class WaitingRoom:
    """The bytes of all the partition's waiting events, which its streams' kernels count."""

    used: int = 0
    limit: int = 0


class Quota:
    """It holds what each of a partition's streams is charged, and the room that this leaves."""

    def __init__(self, limit: int) -> None:
        self.room = as_record(WaitingRoom(0, min(limit, sys.maxsize)))
        self._limit = limit
        self._charges: dict[str, Charge] = {}  # by stream
        self._total = NO_CHARGE

    @property
    def usage(self) -> Usage:
        return Usage(*self._total, self.room.used)

    @usage.setter
    def usage(self, usage: Usage) -> None:
        """It may be that of streams that have yet to be unpacked."""
        self._total, self.room.used = Charge(usage.models, usage.history), usage.waiting
        self._set_room()

    def recount(self, waiting_bytes: int) -> None:
        """Call this once every stream has been charged."""
        charges = self._charges.values()
        models, history = sum(one.models for one in charges), sum(one.history for one in charges)
        self.usage = Usage(models, history, waiting_bytes)

    @property
    def is_overfull(self) -> bool:
        return self.room.used > self.room.limit

    def require(self, stream: str, charge: Charge) -> None:
        total = self._total_with(stream, charge)
        if total.models > self._total.models and sum(total) > self._limit:
            problem = "this partition has no room for more streams or features"
            raise over_limit(problem, "partition_bytes", self._limit)

    def has_room_for_history(self, stream: str, charge: Charge, allowance: tuple[int, int]) -> bool:
        """A replay goes by the `allowance` that is asked for, since it knows no other stream."""
        total = self._total_with(stream, charge)
        is_within_share = total.history <= MOST_HISTORY_SHARE * self._limit
        left = self._limit - sum(total) - self.room.used
        return is_within_share and left >= LEAST_WAITING_SHARE * self._limit

    def charge(self, stream: str, charge: Charge) -> None:
        self._total, self._charges[stream] = self._total_with(stream, charge), charge
        self._set_room()

    def release(self, stream: str, waiting_bytes: int) -> None:
        self.charge(stream, NO_CHARGE)
        del self._charges[stream]
        self.room.used -= waiting_bytes

    @contextmanager
    def on_trial(self, stream: str) -> Iterator[None]:
        """Give back all that a stream has been charged meanwhile, if it is refused after all."""
        charge, used = self._charges.get(stream), self.room.used
        try:
            yield
        except RefusedError:
            self.release(stream, self.room.used - used)
            if charge:
                self.charge(stream, charge)
            raise

    def _set_room(self) -> None:
        least = int(LEAST_WAITING_SHARE * self._limit)
        self.room.limit = min(max(self._limit - sum(self._total), least), sys.maxsize)

    def _total_with(self, stream: str, charge: Charge) -> Charge:
        total, old = self._total, self._charges.get(stream, NO_CHARGE)
        models = total.models - old.models + charge.models
        return Charge(models, total.history - old.history + charge.history)
