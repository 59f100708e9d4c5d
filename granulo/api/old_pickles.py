"""The names that a pickle of release 0.2.0 asks for. This module is frozen."""

import sys
from enum import Enum
from typing import Any

MOVED = "pipeline.decoding.times", "producers.cells", "producers.columns", "producers.dates"
FORMS = {"%d": "day_first", "%m": "month_first"}

Role = Enum("Role", "NUMBER")  # no other was pickled
parse_time = is_missing = _read = print  # never called; `_read` is in a `partial` with a format


class Column:
    """Pickle fills in its attributes."""


class Reading:
    """Pickle fills in its attributes."""


def as_plain_reading(reading: Any) -> dict[str, Any]:
    date_format, *_ = getattr(reading.read_time, "args", [""])
    return {
        "time": reading.time,
        "time_form": FORMS.get(date_format[:2], "year_first" if date_format else "unknown"),
        "skipped": tuple(sorted(reading.skipped)),
        "numbers": {name: (own.decimal, own.unit) for name, own in reading.numbers.items()},
    }


sys.modules.update({f"granulo.{name}": sys.modules[__name__] for name in MOVED})
