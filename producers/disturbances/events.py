"""Reading and changing events, for the disturbances."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from granulo.pipeline.decoding.events import Event, Label
from granulo.pipeline.decoding.shapes import decoder_for
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.labels.label_records import UsualFields
from granulo.pipeline.settings import Fields, Limits
from granulo.producers.source import Row, Rows

Item = TypeVar("Item", bound=Event | Label)

REMEMBERED_IDS = 1_000_000
WIDEST = Limits(record_bytes=2**31, text_length=10_000, features=2**20)  # the processor has its own


def decoded(rows: Rows, fields: Fields | None) -> Rows:
    """With classes and labels as the processor would find them. A bad record stays as it is."""
    decoder, has_paths = decoder_for(WIDEST, fields), bool(fields and fields.has_paths)
    finders: defaultdict[bytes | None, _LabelFinder] = defaultdict(_LabelFinder)  # by key
    for row in rows:
        if isinstance(row, Row):
            with suppress(RefusedError):
                item = decoder.decode(row.event)
                if has_paths and isinstance(item, Event):
                    item = finders[row.origin.key if row.origin else None].sort(item)
                row = Row(row.line, item, *row[2:])
        yield row


class _LabelFinder:
    def __init__(self) -> None:
        self._usual, self._unlabelled = UsualFields(), OrderedDict[str, None]()

    def sort(self, event: Event) -> Event | Label:
        if event.id is None:
            return event
        if event.label is None:
            self._unlabelled[f"{event.id}"] = None
            if len(self._unlabelled) > REMEMBERED_IDS:
                self._unlabelled.popitem(last=False)
        elif f"{event.id}" in self._unlabelled or self._usual.is_label(event):
            return Label(event.id, event.label)
        self._usual.note_event(event)
        return event


def each(rows: Rows, kinds: tuple[type[Item], ...], step: Callable[[Row, Item], list[Row]]) -> Rows:
    """`step` says what becomes of each row of these kinds."""
    for row in rows:
        if isinstance(row, Row) and isinstance(row.event, kinds):
            yield from step(row, row.event)
        else:
            yield row
