"""The two ways in which the pipeline says no."""

from collections.abc import Collection
from enum import StrEnum
from itertools import islice

LISTED_NAMES = 10


class PipelineError(Exception):
    """Work can't go on. The message gives the cause and the fix, and is shown as it is."""


class Cause(StrEnum):
    """Why a record was refused, in few enough kinds to be a metric's label."""

    MALFORMED = "malformed"
    BAD_FIELD = "bad_field"
    OVER_LIMIT = "over_limit"


class RefusedError(Exception):
    """One record can't be taken. Nothing has changed, and the record becomes a dead letter."""

    position = 0  # of the record, among those that one stream was given

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause

    def copy(self) -> "RefusedError":
        """Keep and raise only copies. One that was raised holds its frames, and so its batch."""
        return RefusedError(self.cause, str(self))


def over_limit(problem: str, setting: str, limit: float) -> RefusedError:
    return RefusedError(Cause.OVER_LIMIT, f"{problem} (limits.{setting} is {limit})")


def too_long(what: str, limit: int) -> RefusedError:
    return over_limit(f"{what} is too long", "text_length", limit)


def too_many_bytes(size: int, limit: int) -> RefusedError:
    return over_limit(f"the record has {size} bytes", "record_bytes", limit)


def too_large(feature: str, number: float, limit: float) -> RefusedError:
    return over_limit(f"feature {quoted(feature)} is {quoted(number)}", "magnitude", limit)


def quoted(value: object) -> str:
    """A user's value for a message: escaped, and cut short."""
    text = repr(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 60 else f"{text[:59]}…"


def listed(names: Collection[str]) -> str:
    """Returns a user's names for a message: the first few, and how many more there are."""
    more = f" and {len(names) - LISTED_NAMES:,} more" if len(names) > LISTED_NAMES else ""
    return ", ".join(map(quoted, islice(names, LISTED_NAMES))) + more
