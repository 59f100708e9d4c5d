"""The names that a pickle of release 0.2.0 asks for. This module is frozen."""

import sys

from granulo.pipeline.inputs.meanings import parse_time


def _read(date_format: str, cell: str) -> float | None:
    first = date_format[1]
    return parse_time(cell, {"d": "day_first", "m": "month_first"}.get(first, "year_first"))


for name in ("granulo.pipeline.decoding.times", "granulo.producers.dates"):
    sys.modules[name] = sys.modules[__name__]
