"""Whether a stream's times such as 20260301 are dates, or seconds that count from its start."""

from contextlib import suppress
from datetime import date
from typing import Literal

from granulo.pipeline.decoding.times import parse_time

FIRST_DATE, LAST_DATE = 19700101, 21001231
LEAST_COUNT = 100_000  # a smaller number may well stand for a time that is missing
READ_AS_DATES = (
    "Times such as {:.0f} are read as dates, since as seconds they would be in 1970. To be sure of "
    "how they are read, send ISO 8601."
)

SmallTimes = Literal["unknown", "dates", "seconds"]


def read_time(ts: object, so_far: SmallTimes) -> tuple[float | None, SmallTimes]:
    """Seconds pass through smaller numbers before they can look like a date."""
    time = parse_time(ts)
    if time is None or not LEAST_COUNT <= time <= LAST_DATE or so_far == "seconds":
        return time, so_far
    if time < FIRST_DATE:
        return time, "seconds" if so_far == "unknown" else so_far
    if time % 1 == 0:
        with suppress(ValueError):
            return parse_time(date.fromisoformat(f"{time:.0f}").isoformat()), "dates"
    return time, so_far
