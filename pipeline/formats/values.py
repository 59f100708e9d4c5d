"""Times, decimals and raw bytes, as schemas declare them, turned into what JSON would have."""

from collections.abc import Callable, Set
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from granulo.pipeline.formats.schema import CONTENT_ERRORS

Convert = Callable[[Any], Any]

# Longer ones take quadratic time. An Oracle NUMBER, with 38 digits and scale 127, takes 69 bytes.
MOST_DECIMAL_BYTES, MOST_SCALE = 128, 400
UUID_BYTES = 16
EPOCH, LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
UNITS = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}  # in a second
CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."


def scaled(whole: bytes, scale: int) -> float | None:
    """A decimal, from a whole number's bytes. One with no fraction is exact, as it may be an id."""
    if len(whole) > MOST_DECIMAL_BYTES or abs(scale) > MOST_SCALE:
        return None
    number: int = int.from_bytes(whole, signed=True) * 10 ** max(-scale, 0)
    divisor: int = 10 ** max(scale, 0)
    return number / divisor if number % divisor else number // divisor


def unless_raw(value: Any, field: str, name_fields: Set[str]) -> Any:
    """Raw bytes mean nothing to a model, so they are missing unless they name something."""
    if type(value) is not bytes:
        return value
    return bytes_as_name(value) if field in name_fields else None


def bytes_as_name(raw: bytes) -> str:
    """Text if that is what they hold, a UUID if there are 16, and otherwise hexadecimal."""
    with suppress(UnicodeError):
        if (text := raw.decode()).isprintable():
            return text
    return str(UUID(bytes=raw)) if len(raw) == UUID_BYTES else raw.hex()


def day(days: int) -> str:
    return (date(1970, 1, 1) + timedelta(days)).isoformat()


def moment(epoch: datetime, per_second: int, count: int) -> str:
    return (epoch + timedelta(microseconds=count * 10**6 // per_second)).isoformat()


def _time_of_day(per_second: int, count: int) -> str | None:
    is_within_day = 0 <= count < 86_400 * per_second
    return moment(LOCAL_EPOCH, per_second, count).partition("T")[2] if is_within_day else None


def _uuid(value: str | bytes) -> str:
    return str(UUID(value) if isinstance(value, str) else UUID(bytes=value))


# By name, the type that carries each and its conversion. These are Avro's own.
LOGICAL: dict[str, tuple[Any, Convert]] = {
    "date": (int, day),
    "uuid": (str | bytes, _uuid),
    **{f"time-{unit}": (int, partial(_time_of_day, n)) for unit, n in UNITS.items()},
    **{f"timestamp-{unit}": (int, partial(moment, EPOCH, n)) for unit, n in UNITS.items()},
    **{f"local-timestamp-{u}": (int, partial(moment, LOCAL_EPOCH, n)) for u, n in UNITS.items()},
}
# The zoned and ISO kinds are ISO 8601 already, and years and durations are plain numbers.
LOGICAL |= {
    **{f"{owner}Date": LOGICAL["date"] for owner in (CONNECT, DEBEZIUM)},
    **{
        f"{start}{kind}": LOGICAL[f"{kind.lower()}-{unit}"]
        for kind in ("Time", "Timestamp")
        for start, unit in (
            (CONNECT, "millis"),
            (DEBEZIUM, "millis"),
            (f"{DEBEZIUM}Micro", "micros"),
            (f"{DEBEZIUM}Nano", "nanos"),
        )
    },
    f"{DEBEZIUM}IsoDate": (str, lambda text: text.removesuffix("Z")),
}


def converter(name: Any, scale: Any = 0) -> Convert | None:
    """For the logical type of that name, if it is one that needs converting.

    A placeholder, such as the largest long for "never", is missing and doesn't cost the record.
    """
    if name in ("decimal", f"{CONNECT}Decimal"):
        return partial(_converted, bytes, lambda whole: scaled(whole, int(scale)))
    return partial(_converted, *LOGICAL[name]) if type(name) is str and name in LOGICAL else None


def _converted(carrier: Any, convert: Convert, value: Any) -> Any:
    try:
        return convert(value) if isinstance(value, carrier) else value
    except CONTENT_ERRORS:
        return None
