"""Times as sources write them, where that can be done without a guess."""

import math
from contextlib import suppress
from datetime import UTC, datetime

LATEST_EPOCH = 1e11  # a larger number counts in thousandths, or less


def seconds_of(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_time(value: object) -> float | None:
    """Seconds since 1970, from ISO 8601 or a count since then. 01/02/2026 is ambiguous: None."""
    if not isinstance(value, str | int | float):
        return None
    if isinstance(value, str) and (len(value) == 8 or not value.replace(".", "").isdecimal()):
        with suppress(ValueError):
            return seconds_of(datetime.fromisoformat(value))
    try:
        seconds = float(value)
    except ValueError:
        return None
    while math.inf > seconds > LATEST_EPOCH:
        seconds /= 1000
    return seconds if math.isfinite(seconds) else None
