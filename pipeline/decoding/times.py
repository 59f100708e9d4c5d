"""Times as sources write them, where that can be done without a guess."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime

LATEST_EPOCH = 1e11  # a larger number counts in thousandths, or less
# Near enough to ISO 8601: other separators, no leading zeros, a date with a Z, or a time alone.
LOOSE_TIME = re.compile(
    r"(?:(\d{4})[-/.](\d\d?)[-/.](\d\d?))?[ TZ]?(?:(\d\d?)(:\d\d.*))?", re.ASCII
)


def seconds_of(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def parse_time(value: object) -> float | None:
    """Seconds since 1970, from ISO 8601 or a count since then. 01/02/2026 is ambiguous: None."""
    if type(value) is float and 0 <= value <= LATEST_EPOCH:
        return value
    if not isinstance(value, (str, int, float)):
        return None
    if isinstance(value, str) and (len(value) == 8 or not value.replace(".", "").isdecimal()):
        try:  # `suppress` takes longer than the parsing
            return seconds_of(datetime.fromisoformat(value))
        except ValueError:
            pass
    try:
        seconds = float(value)
    except OverflowError:
        return None
    except ValueError:
        return _parse_loosely(str(value).strip())
    while math.inf > seconds > LATEST_EPOCH:
        seconds /= 1000
    return seconds if math.isfinite(seconds) else None


def _parse_loosely(text: str) -> float | None:
    if (match := LOOSE_TIME.fullmatch(text)) and match.lastindex:
        year, month, day = match.group(1, 2, 3) if match[1] else (1970, 1, 1)
        hour, rest = match.group(4, 5) if match[4] else (0, ":00")
        with suppress(ValueError):
            return seconds_of(
                datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")
            )
    return None
