"""Reading and changing events, for the disturbances."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from granulo.pipeline.decoding.records import RecordDecoder
from granulo.pipeline.errors import RefusedError
from granulo.pipeline.formats.readers import Readers
from granulo.pipeline.inputs.events import Event, Label
from granulo.pipeline.labels.label_records import UsualFields
from granulo.pipeline.settings import Limits, ProcessorSettings
from granulo.producers.source import Row, Rows

Item = TypeVar("Item", bound=Event | Label)

REMEMBERED_IDS = 1_000_000
WIDEST = Limits(record_bytes=2**31, text_length=10_000, features=2**20)  # the processor has its own


def decoded(rows: Rows, settings: ProcessorSettings, readers: Readers | None) -> Rows:
    """With classes and labels as the processor would find them. A bad record stays as it is."""
    decoder, has_paths = (
        RecordDecoder(settings.model_copy(update={"limits": WIDEST}), readers),
        bool(settings.paths),
    )
    finders: defaultdict[object, _LabelFinder] = defaultdict(_LabelFinder)  # by stream
    for row in rows:
        if isinstance(row, Row):
            record = row.record(0, b"")
            with suppress(RefusedError):
                if (item := decoder.decode(record)) is None:
                    continue
                if has_paths and isinstance(item, Event):
                    item = finders[item.stream or (row.origin and row.origin.key)].sort(item)
                row = Row(row.line, item, *row[2:])
        yield row


class _LabelFinder:
    def __init__(self) -> None:
        self._usual, self._came_labelled = UsualFields(), OrderedDict[str, bool]()  # by id

    def sort(self, event: Event) -> Event | Label:
        if event.id is None:
            return event
        if event.label and self._usual.is_label(event, self._came_labelled.get(f"{event.id}")):
            return Label(event.id, event.label, event.stream)
        self._usual.note_event(event)
        self._came_labelled[f"{event.id}"] = event.label is not None
        if len(self._came_labelled) > REMEMBERED_IDS:
            self._came_labelled.popitem(last=False)
        return event


def each(rows: Rows, kinds: tuple[type[Item], ...], step: Callable[[Row, Item], list[Row]]) -> Rows:
    """`step` says what becomes of each row of these kinds."""
    for row in rows:
        if isinstance(row, Row) and isinstance(row.event, kinds):
            yield from step(row, row.event)
        else:
            yield row
