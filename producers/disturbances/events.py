"""Reading and changing events, for the disturbances."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from granulo.pipeline.decoding.events import Event, Label
from granulo.pipeline.decoding.shapes import ShapeDecoder
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.settings import Limits
from granulo.producers.source import Row, Rows

Item = TypeVar("Item", bound=Event | Label)

WIDEST = Limits(record_bytes=2**31, text_length=10_000, features=2**20)  # the processor has its own


def decoded(rows: Rows) -> Rows:
    """With classes named as the processor names them. A bad record stays as it is."""
    decoder = ShapeDecoder(WIDEST)
    for row in rows:
        if isinstance(row, Row):
            with suppress(RefusedError):
                row = Row(row.line, decoder.decode(row.event), *row[2:])
        yield row


def each(rows: Rows, kinds: tuple[type[Item], ...], step: Callable[[Row, Item], list[Row]]) -> Rows:
    """`step` says what becomes of each row of these kinds."""
    for row in rows:
        if isinstance(row, Row) and isinstance(row.event, kinds):
            yield from step(row, row.event)
        else:
            yield row
